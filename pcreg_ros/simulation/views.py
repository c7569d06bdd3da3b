"""A cloud with the pose that it was seen from."""

from dataclasses import dataclass

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Points, Transform
from pcreg_ros.geometry.transforms import apply, from_rpy, invert
from pcreg_ros.geometry.voxels import voxelise
from pcreg_ros.simulation import scenes, sensors
from pcreg_ros.simulation.mesh import Mesh, Rng


@dataclass(frozen=True)
class View:
    points: Points
    T_world_sensor: Transform

    def in_frame(self, T_new_sensor: Transform) -> "View":
        return View(apply(T_new_sensor, self.points), self.T_world_sensor @ invert(T_new_sensor))


def scan(
    rng: Rng, sensor: sensors.Sensor, mesh: Mesh, T_world_sensor: Transform, visitor_m: float = 0
) -> View:
    visitors = scenes.visitor(rng, T_world_sensor, visitor_m) if visitor_m else []
    return View(sensor.scan(rng, [mesh, *visitors], T_world_sensor), T_world_sensor)


def look_at(rng: Rng, eye: Floats, spot: Floats) -> Transform:
    x, y, z = spot - eye
    return from_rpy((rng.normal(0, 0.1), -np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)), eye)


def fuse(views: list[View], voxel_m: float) -> View:
    T_first_world = invert(views[0].T_world_sensor)
    points = np.concatenate([apply(T_first_world @ v.T_world_sensor, v.points) for v in views])
    return View(voxelise(points, voxel_m), views[0].T_world_sensor)
