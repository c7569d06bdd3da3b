"""Two live sensors for the node's benchmarks: python -m benchmarks.sensors lidar|depth [options]"""

import argparse
import itertools
import time
from dataclasses import dataclass, replace

import numpy as np
import rclpy
from sensor_msgs.msg import PointCloud2

from pcreg_ros.geometry.arrays import Points
from pcreg_ros.io.messages import NS
from pcreg_ros.io.point_cloud import PointCloud
from pcreg_ros.ros.convert import build
from pcreg_ros.ros.qos import profile
from pcreg_ros.simulation.rig import SOURCE_FRAME, TARGET_FRAME, Rig
from pcreg_ros.simulation.sensors import camera_rays, spinning_rays


@dataclass(frozen=True)
class Device:
    rays: Points
    rows: int
    point_step: int
    rate_hz: int
    scene_seed: int


# A 128-beam Ouster, and a RealSense.
KINDS = {
    "lidar": Device(spinning_rays(128, 1024, -22, 22), rows=128, point_step=48, rate_hz=10, scene_seed=0),
    "depth": Device(camera_rays(640, 480, 87), rows=480, point_step=20, rate_hz=15, scene_seed=1),
}
SWEEPS = 4  # played in a loop, since simulating is slower than real time


def full_size_rig(kind: str) -> Rig:
    rig, rays = Rig.of(kind, KINDS[kind].scene_seed), KINDS[kind].rays
    return replace(rig, source=replace(rig.source, rays=rays), target=replace(rig.target, rays=rays))


def sweeps(kind: str) -> list[tuple[PointCloud, PointCloud]]:
    """Organised source and target clouds, in which a missed return is NaN."""
    rig, rng, device = full_size_rig(kind), np.random.default_rng(0), KINDS[kind]
    layout = np.dtype(
        {
            "names": [*"xyz", "intensity"],
            "formats": ["f4"] * 4,
            "offsets": [0, 4, 8, 16],
            "itemsize": device.point_step,
        }
    )

    def organised(points: Points) -> PointCloud:
        records = np.zeros(len(device.rays), layout)
        for axis, values in zip("xyz", points.T, strict=True):
            records[axis] = np.pad(values, (0, len(records) - len(values)), constant_values=np.nan)
        return PointCloud(records, device.rows)

    return [(organised(rig.scan_source(rng)), organised(rig.scan_target(rng))) for _ in range(SWEEPS)]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("--best-effort", action="store_true")
    parser.add_argument("--bad-every", type=int, default=0, help="Spoil every nth source message.")
    arguments = parser.parse_args()
    messages = [
        (build.cloud(a, SOURCE_FRAME, 0), build.cloud(b, TARGET_FRAME, 0)) for a, b in sweeps(arguments.kind)
    ]
    noise = PointCloud.from_xyz(np.random.default_rng(0).uniform(-20, 20, (5000, 3)))
    truncated, fieldless, noisy = (build.cloud(noise, SOURCE_FRAME, 0) for _ in range(3))
    truncated.width, fieldless.fields = 5001, []
    bad = itertools.cycle(
        [truncated, fieldless, build.cloud(PointCloud(noise.records[:3]), SOURCE_FRAME, 0), noisy]
    )
    rclpy.init(args=[])
    node = rclpy.create_node("sensors")
    publishers = [
        node.create_publisher(PointCloud2, topic, profile(5, reliable=not arguments.best_effort))
        for topic in ("source", "target")
    ]
    period_ns = NS // KINDS[arguments.kind].rate_hz
    for number, (source, target) in enumerate(itertools.cycle(messages), 1):
        time.sleep((period_ns - time.time_ns() % period_ns) / NS)
        if not rclpy.ok():
            break
        stamp = build.time(time.time_ns())
        spoilt = arguments.bad_every and number % arguments.bad_every == 0
        for publisher, message in zip(publishers, (next(bad) if spoilt else source, target), strict=True):
            message.header.stamp = stamp
            publisher.publish(message)


if __name__ == "__main__":
    main()
