"""Stream two simulated LiDARs to the real node over DDS, and check its /tf: python -m tools.demo PICTURE"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from pcreg_ros.cli.common import pose_text
from pcreg_ros.geometry.transforms import pose_error
from pcreg_ros.io.messages import CLOUD_TYPE, POSE_TYPE, read_cloud, stamp_ns
from pcreg_ros.io.registration_plot import plot_registration
from pcreg_ros.registration.cloud import Cloud
from pcreg_ros.registration.codes import Code
from pcreg_ros.registration.result import Registration
from tools.harness import LARGE_CLOUDS, NODE, PCREG, NodeProcess, Peer, Process, wait_for

LIMIT_DEG, LIMIT_M = 0.5, 0.05


def main(picture: str) -> int:
    with ExitStack() as stack:
        bag = Path(stack.enter_context(tempfile.TemporaryDirectory()), "bag")
        print(
            "Starting the node, and simulating a roof LiDAR and a tilted side LiDAR in a street", flush=True
        )
        node = stack.enter_context(NodeProcess(NODE))
        truth = json.loads(
            subprocess.run([*PCREG, "simulate", bag, "--json"], check=True, stdout=subprocess.PIPE).stdout
        )
        node.wait_until_ready()
        peer = stack.enter_context(Peer())
        peer.listen_to_tf()
        for topic, kind in (("/source", CLOUD_TYPE), ("/target", CLOUD_TYPE), ("/pcreg/pose", POSE_TYPE)):
            peer.listen(topic, kind, lambda message: (time.monotonic(), message))
        wait_for(lambda: peer.node.count_publishers("/pcreg/pose"), "discovery of the node")
        stack.enter_context(Process([*PCREG, "play", bag], LARGE_CLOUDS)).child.wait()
        try:
            edges = wait_for(peer.edges, "a transform")
        except TimeoutError:
            print(f"FAILED: the node published no transform. Its log:\n{node.output}")
            return 1

    error_deg, error_m = np.max(
        [pose_error(edge.T_parent_child, np.array(truth["T_target_source"])) for edge in edges], 0
    )
    sent_s = {stamp_ns(cloud.header): at_s for at_s, cloud in peer.heard["/source"]}
    latencies_s = [
        at_s - sent_s[stamp]
        for at_s, pose in peer.heard["/pcreg/pose"]
        if (stamp := stamp_ns(pose.header)) in sent_s
    ]
    right = error_deg < LIMIT_DEG and error_m < LIMIT_M
    errors = f"{error_deg:.3f} deg and {1e3 * error_m:.1f} mm"
    source, target = (
        Cloud.clean(read_cloud(peer.heard[topic][-1][1]).xyz) for topic in ("/source", "/target")
    )
    covariance = np.reshape(peer.heard["/pcreg/pose"][-1][1].pose.covariance, (6, 6))
    reason = f"within {errors} of the truth"
    result = Registration(edges[-1].T_parent_child, right, Code.ALIGNED, reason, covariance=covariance)
    plot_registration(source, target, result, Path(picture))
    print(f"/tf      {edges[-1].parent} -> {edges[-1].child}: {pose_text(edges[-1].T_parent_child)}")
    print(f"error    at most {errors}, over {len(edges)} transforms")
    print(f"latency  {1e3 * statistics.median(latencies_s):.0f} ms from cloud to pose, as a median")
    print(f"picture  {picture}")
    print("OK" if right else f"FAILED: the limits are {LIMIT_DEG} deg and {LIMIT_M} m")
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
