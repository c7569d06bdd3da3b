"""Two sensors bolted together in a simulated scene, and a bag of them with a known answer."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from tqdm import trange

from pcreg_ros.geometry.arrays import Points, Transform
from pcreg_ros.geometry.transforms import apply, from_rpy, invert, rigid
from pcreg_ros.io.bags.writer import build, new_bag
from pcreg_ros.io.messages import NS, Edge
from pcreg_ros.simulation import scenes
from pcreg_ros.simulation.close_views import camera_poses
from pcreg_ros.simulation.drives import SWEEP_S, Drive, straight
from pcreg_ros.simulation.known_pairs import scene_rng
from pcreg_ros.simulation.mesh import Mesh, Rng
from pcreg_ros.simulation.sensors import Sensor, camera_rays, spinning_rays

SOURCE_FRAME, TARGET_FRAME = "source_sensor", "target_sensor"
TRUTH_TOPIC = "/true_transform"
START_NS = 1_700_000_000 * NS
PERIOD_NS = NS // 10
T_BODY_OPTICAL = rigid([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])


@dataclass(frozen=True)
class Rig:
    mesh: Mesh
    source: Sensor
    target: Sensor
    T_world_target: Transform
    T_target_source: Transform
    sweep_s: float = SWEEP_S  # 0 for cameras, which see all at once
    source_frame: str = SOURCE_FRAME
    target_frame: str = TARGET_FRAME

    @classmethod
    def of(cls, sensors: str, seed: int) -> "Rig":
        """`sensors` is lidar, for two LiDARs in a street, or depth, for two cameras in a room."""
        rng = scene_rng(seed, "rig", 0)
        if sensors == "lidar":
            roof, side = (Sensor(spinning_rays(beams, 1024, -22, 15), 100, 0.015, 1.0) for beams in (64, 32))
            mounting = from_rpy(
                rng.uniform((-0.2, 0.1, 1), (0.2, 0.35, 3)), rng.uniform((0.5, -1, -0.6), (2, 1, -0.2))
            )
            return cls(scenes.street(rng), side, roof, rigid(None, (0, 0, 2)), mounting)
        if sensors != "depth":
            raise ValueError(f"sensors must be lidar or depth, not {sensors!r}")
        room, camera = scenes.room(rng, 6), Sensor(camera_rays(320, 240, 87), 9, 0.001, noise_per_m2=0.001)
        mounting = from_rpy(rng.uniform((-1.5, -0.1, -0.3), (1.5, 0.1, 0.3)), rng.uniform(-0.3, 0.3, 3))
        return cls(room.mesh, camera, camera, camera_poses(rng, room, 1)[0], mounting, 0.0)

    def in_optical_frames(self) -> "Rig":
        """The same cameras as their drivers publish them: z forward, x to the right and y down."""
        T_optical_body = invert(T_BODY_OPTICAL)
        return replace(
            self,
            source=replace(self.source, rays=apply(T_optical_body, self.source.rays)),
            target=replace(self.target, rays=apply(T_optical_body, self.target.rays)),
            T_world_target=self.T_world_target @ T_BODY_OPTICAL,
            T_target_source=T_optical_body @ self.T_target_source @ T_BODY_OPTICAL,
            source_frame="source_optical_frame",
            target_frame="target_optical_frame",
        )

    def moved(self, travel_m: ArrayLike) -> "Rig":
        return replace(self, T_world_target=rigid(None, travel_m) @ self.T_world_target)

    def driven(self, speed_m_s: float) -> tuple[Drive, Drive]:
        """The source and the target, along the world's x."""
        target = Drive(self.mesh, straight(self.T_world_target, speed_m_s), np.inf, self.target)
        return target.carrying(self.source, self.T_target_source), target

    def scan_source(self, rng: Rng) -> Points:
        return self.source.scan(rng, [self.mesh], self.T_world_target @ self.T_target_source)

    def scan_target(self, rng: Rng) -> Points:
        return self.target.scan(rng, [self.mesh], self.T_world_target)


def record(rig: Rig, path: Path, *, seconds: float, speed_m_s: float, seed: int) -> None:
    """Write /source and /target at 10 Hz, and the answer on a topic of its own."""
    rng, (source, target) = np.random.default_rng(seed), rig.driven(speed_m_s)
    streams = ("/target", rig.target_frame, target), ("/source", rig.source_frame, source)
    with new_bag(path) as bag:
        truth = Edge(rig.target_frame, rig.source_frame, rig.T_target_source, START_NS)
        bag.write(TRUTH_TOPIC, START_NS, build.tf([truth]))
        for sweep in trange(max(round(seconds * NS / PERIOD_NS), 1), disable=None):
            time_ns = START_NS + sweep * PERIOD_NS
            for topic, frame, drive in streams:
                cloud = drive.sweep(rng, sweep * PERIOD_NS / NS, rig.sweep_s)
                bag.write(topic, time_ns, build.cloud(cloud, frame, time_ns))
