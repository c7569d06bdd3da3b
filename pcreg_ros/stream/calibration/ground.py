"""How a sensor stands above the ground."""

from dataclasses import dataclass

import numpy as np

from pcreg_ros.geometry.arrays import Floats
from pcreg_ros.geometry.voxels import spread_indices
from pcreg_ros.registration.cloud import Cloud

MAX_TILT_COSINE = 0.75  # 41 degrees from where up should be, so that no wall counts
NEAR_RANGE = 0.6  # the quantile of ranges beyond which a road has bent
SAMPLES, CANDIDATES = 3000, 200
TOLERANCES = (0.15, 0.08, 0.04)  # in scales
MIN_SHARE = 0.1  # of the samples lie on it
MAX_BELOW, BELOW = 0.05, 0.5  # a table has a floor under it: as a share, and in scales


@dataclass(frozen=True)
class Ground:
    up: Floats  # in the sensor's frame
    height_m: float

    @property
    def roll_pitch_deg(self) -> tuple[float, float]:
        """Of the sensor, as in a URDF whose parent is level."""
        x, y, z = self.up
        return float(np.degrees(np.arctan2(y, z))), float(np.degrees(np.arctan2(-x, np.hypot(y, z))))


def find_ground(cloud: Cloud, rough_up: Floats) -> Ground | None:
    """The largest plane that faces up and has next to nothing under it."""
    surface = cloud.surfaces(cloud.scale_m).fine
    near = np.flatnonzero(
        np.linalg.norm(surface.points + cloud.centre_m, axis=1)
        <= max(cloud.range_m(NEAR_RANGE), cloud.radius_m / 3)
    )
    chosen = near[spread_indices(len(near), SAMPLES)]
    points, normals = surface.points[chosen] + cloud.centre_m, surface.planes(chosen).normals
    normals = normals * np.sign(normals @ rough_up)[:, None]
    level = np.flatnonzero((normals @ rough_up > MAX_TILT_COSINE) & ((normals * points).sum(1) < 0))
    level = level[spread_indices(len(level), CANDIDATES)]
    heights = (normals[level] @ points.T - (normals[level] * points[level]).sum(1)[:, None]) / cloud.scale_m
    on_plane = np.abs(heights) < TOLERANCES[0]
    support = (
        np.where((heights < -BELOW).mean(1) < MAX_BELOW, on_plane.mean(1), 0) if len(level) else np.zeros(1)
    )
    if support.max() < MIN_SHARE:
        return None
    members = points[on_plane[support.argmax()]]
    for tolerance in TOLERANCES:
        middle, up = members.mean(0), np.linalg.eigh(np.cov(members.T))[1][:, 0]
        close = np.abs((points - middle) @ up) < tolerance * cloud.scale_m
        members = points[close] if close.mean() >= MIN_SHARE / 2 else members
    up *= np.sign(up @ rough_up)
    return Ground(up, float(-members.mean(0) @ up))
