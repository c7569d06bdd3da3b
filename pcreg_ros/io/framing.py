"""Which way is up in a cloud, and which part of it is worth showing."""

from dataclasses import dataclass

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Points, dots
from pcreg_ros.geometry.neighbours import KdTree
from pcreg_ros.geometry.planes import Planes, fit_planes
from pcreg_ros.geometry.voxels import thin, voxelise
from pcreg_ros.registration.cloud import Cloud

SAMPLE_POINTS = 20_000
SHOWN_SHARE = 0.85  # of the surface; the rest is far and sparse
CAMERA_SHARE = 0.98  # of a camera's points lie in its cone
CAMERA_SLOPE = 0.4  # depth to sideways distance at the corner of a wide image
CAMERA_RANGE_M = 30.0  # what lies mostly further along z is a map, high above its origin
PLANE_NEIGHBOURS = 12
FLOOR_CANDIDATES = 200
FLOOR_COSINE = 0.99  # 8 degrees: normals of one floor
MIN_FLOOR_SHARE = 0.05
MAX_TILT_COSINE = 0.64  # 50 degrees from where up is expected
CAMERA_UP = np.array([0, -0.9, -0.436])  # cameras more often look down than up: this is by 26 degrees


@dataclass(frozen=True)
class Extent:
    """A ball that holds most of a cloud's surface."""

    middle_m: Floats
    radius_m: float

    @classmethod
    def of(cls, cloud: Cloud) -> "Extent":
        """By area and not by points, most of which lie on the ground beside a LiDAR."""
        points = _surface_sample(cloud)
        if not len(points):
            return cls(cloud.centre_m, 0.0)
        margin = (1 - SHOWN_SHARE) / 2
        middle_m = np.quantile(points, [margin, 1 - margin], axis=0).mean(0)
        radius_m = np.quantile(np.linalg.norm(points - middle_m, axis=1), SHOWN_SHARE)
        return cls(middle_m + cloud.centre_m, float(radius_m))


def is_optical(cloud: Cloud) -> bool:
    """Whether it is a camera's view along z, with x to the right and y down."""
    if not len(cloud.points):
        return False
    x, y, z = (thin(cloud.points, SAMPLE_POINTS) + cloud.centre_m).T
    return bool(np.mean(z > CAMERA_SLOPE * np.hypot(x, y)) > CAMERA_SHARE and np.median(z) < CAMERA_RANGE_M)


def upright_axes(cloud: Cloud, frame: str, *, level: bool) -> Floats:
    """(3, 3): forward, left and up as columns. To `level` is to take up from a floor or table in view."""
    optical = "optical" in frame or is_optical(cloud)
    forward, up = np.array([(0, 0, 1), (0, -1, 0)] if optical else [(1, 0, 0), (0, 0, 1)], float)
    if level and (floor := _floor_normal(cloud, CAMERA_UP if optical else up)) is not None:
        up = floor
    left = np.cross(up, forward)
    left /= np.linalg.norm(left)
    return np.column_stack([np.cross(left, up), left, up])


def _floor_normal(cloud: Cloud, expected_up: Floats) -> Floats | None:
    """The commonest of the normals that face the sensor and are roughly up."""
    if not cloud.usable:
        return None
    points = _surface_sample(cloud)
    neighbours, _ = KdTree(points).query(points, PLANE_NEIGHBOURS)
    normals = Planes(fit_planes(points, neighbours)).normals
    normals = normals * -np.sign(dots(normals, points + cloud.centre_m))[:, None]
    upward = normals[normals @ expected_up > MAX_TILT_COSINE]
    if not len(upward):
        return None
    alike = thin(upward, FLOOR_CANDIDATES) @ upward.T > FLOOR_COSINE
    floor = upward[alike[alike.sum(1).argmax()]]
    if len(floor) < MIN_FLOOR_SHARE * len(points):
        return None
    normal: Floats = np.median(floor, axis=0).astype(float)
    return normal / np.linalg.norm(normal)


def _surface_sample(cloud: Cloud) -> Points:
    points = thin(cloud.points, SAMPLE_POINTS)
    return voxelise(points, cloud.scale_m / 2) if cloud.usable else points
