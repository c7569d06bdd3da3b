"""The live localiser in a changed warehouse, with kidnaps and dropouts. Give the minutes to run."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.maps import CHANGED, map_of
from benchmarks.report import table
from pcreg_ros.geometry.arrays import Transform
from pcreg_ros.geometry.transforms import invert, pose_error, screw, twist_of
from pcreg_ros.io import messages
from pcreg_ros.io.files import write_file
from pcreg_ros.io.messages import CLOUD_TYPE, NS, POSE_TYPE, TF_TYPE, Edge
from pcreg_ros.io.point_cloud import PointCloud
from pcreg_ros.ros.convert import build
from pcreg_ros.simulation import drives, places
from pcreg_ros.simulation.drives import survey
from tools.harness import NodeProcess, Peer, node_command

SEED = 20
PERIOD_NS = NS // 10
LEG = 250  # scans from one kidnap to the next
DROPOUT = range(150, 180)  # of a leg's scans
SLIP = 1.01  # of the odometry
WRONG_DEG, WRONG_M = 2.0, 0.3


def soak(minutes: float) -> bool:
    drive, rng = drives.warehouse(SEED, CHANGED), np.random.default_rng(0)
    sweeps, poses = list(drive.sweeps(rng)), drive.route(drive.stamps_s)
    place = places.warehouse(SEED)
    points = np.concatenate([map_of(place), survey(place.mesh, poses[::10, :3, 3], 0.12)])
    truth: dict[int, Transform] = {}
    kidnaps_ns, memory_mb, T_odom_base = [], [], np.eye(4)
    with tempfile.TemporaryDirectory() as folder, Peer() as peer:
        write_file(PointCloud.from_xyz(points), Path(folder, "map.pcd"))
        with NodeProcess(node_command(mode="track", target_file=f"{folder}/map.pcd")) as node:
            node.wait_until_ready()
            peer.listen("/pcreg/base_pose", POSE_TYPE)
            clouds, tf = peer.publisher("/source", CLOUD_TYPE), peer.publisher("/tf", TF_TYPE)
            stamp_ns = time.time_ns()
            for _ in range(round(60 * minutes * NS / (LEG * PERIOD_NS))):
                first = int(rng.integers(len(sweeps) - LEG - 1))
                kidnaps_ns.append(stamp_ns)
                for number in range(first, first + LEG):
                    truth[stamp_ns] = poses[number]
                    T_odom_base = T_odom_base @ screw(
                        SLIP * twist_of(invert(poses[number]) @ poses[number + 1])
                    )
                    time.sleep(max(stamp_ns + PERIOD_NS - time.time_ns(), 0) / NS)
                    tf.publish(build.tf([Edge("odom", "base_link", T_odom_base, stamp_ns + PERIOD_NS)]))
                    if number - first not in DROPOUT:
                        clouds.publish(build.cloud(sweeps[number], "base_link", stamp_ns))
                    stamp_ns += PERIOD_NS
                memory_mb.append(psutil.Process(node.child.pid).memory_info().rss / 1e6)
            errors = node.output.count("ERROR") + (node.child.poll() is not None)
        heard = {
            messages.stamp_ns(message.header): message.pose.pose for message in peer.heard["/pcreg/base_pose"]
        }
    offs = np.array(
        [
            pose_error(messages.read_pose(pose.position, pose.orientation), truth[at_ns])
            for at_ns, pose in heard.items()
        ]
    )
    wrong = np.count_nonzero((offs > (WRONG_DEG, WRONG_M)).any(1))
    found_s = [
        min((at_ns - kidnap_ns for at_ns in heard if at_ns >= kidnap_ns), default=np.inf) / NS
        for kidnap_ns in kidnaps_ns
    ]
    memory = " ".join(
        f"{part.max():.0f}" for part in np.array_split(np.array(memory_mb), min(4, len(memory_mb)))
    )
    row = (
        minutes,
        len(kidnaps_ns) * (LEG - len(DROPOUT)),
        len(heard),
        wrong,
        errors,
        len(found_s),
        float(np.median(found_s)),
        max(found_s),
        memory,
    )
    table(
        (
            "Minutes",
            "Scans",
            "Poses",
            "Wrong",
            "Errors",
            "Kidnaps",
            "Found in, median s",
            "Longest s",
            "MB, each quarter",
        ),
        [row],
    )
    return not (wrong or errors)


if __name__ == "__main__":
    sys.exit(0 if soak(float(sys.argv[1]) if sys.argv[1:] else 10.0) else 1)
