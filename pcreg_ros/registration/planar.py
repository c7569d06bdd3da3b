"""Planar laser scans. Their outlines are raised into walls, and aligned like any other cloud."""

from dataclasses import dataclass

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Transform
from pcreg_ros.geometry.transforms import perturb
from pcreg_ros.geometry.voxels import thin, voxelise
from pcreg_ros.registration.cloud import Cloud

# Lengths are in radii of the cloud.
EXACT_THICKNESS = 1e-5  # rounding alone: no sensor sees a real plane so flat
MAX_THICKNESS = 2e-3  # if the origin lies in the plane too, as a scanner does
MAX_ORIGIN_HEIGHT = 0.005
OUTLINE_CELL = 0.05  # wider than the gaps between a scanner's rays
MAX_OUTLINE_FILLING = 2.8  # halving the cells doubles their number along a line, and quadruples it on an area
WALL_HEIGHT = 0.25  # several scales, so that the network sees walls and not lines
WALL_LAYERS = 25  # about a fine voxel apart


@dataclass(frozen=True)
class ScanPlanes:
    """The unit normals of two scan planes, each of which passes through its cloud's centre."""

    source_normal: Floats
    target_normal: Floats

    @property
    def freedoms(self) -> Floats:
        """Rows: the two shifts within the plane, and the turn about its normal."""
        motions = np.zeros((3, 6))
        motions[:2, :3], motions[2, 3:] = self._in_plane, self.target_normal
        return motions

    @property
    def unmeasured(self) -> Floats:
        """The other three. Scanners at different heights see the same walls."""
        return np.roll(self.freedoms, 3, axis=1)

    @property
    def _in_plane(self) -> Floats:
        in_plane: Floats = np.linalg.svd(self.target_normal[None])[2][1:]
        return in_plane

    def constrain(self, T: Transform) -> Transform:
        """The nearest pose that lays one plane on the other, either way up."""
        normal = T[:3, :3] @ self.source_normal
        wanted = self.target_normal * np.copysign(1, normal @ self.target_normal)
        axis = np.cross(normal, wanted)
        angle_rad = np.arctan2(np.linalg.norm(axis), normal @ wanted)
        shift_m = -(T[:3, 3] @ wanted) * wanted
        return perturb(T, np.concatenate([shift_m, axis / np.sinc(angle_rad / np.pi)]))


def raise_outlines(source: Cloud, target: Cloud) -> tuple[Cloud, Cloud, ScanPlanes | None]:
    """Walls of one height if both clouds are planar scans, and otherwise the clouds as they are."""
    source_normal = scan_normal(source)
    target_normal = None if source_normal is None else scan_normal(target)
    if source_normal is None or target_normal is None:
        return source, target, None
    height_m = WALL_HEIGHT * min(source.radius_m, target.radius_m)
    planes = ScanPlanes(source_normal, target_normal)
    return _walls(source, source_normal, height_m), _walls(target, target_normal, height_m), planes


def scan_normal(cloud: Cloud) -> Floats | None:
    some = thin(cloud.points, 256).astype(float)
    variances, axes = np.linalg.eigh(np.cov(some.T))
    normal, thickness = axes[:, 0], np.sqrt(abs(variances[0])) / cloud.radius_m
    origin_height = abs((some.mean(0) + cloud.centre_m) @ normal) / cloud.radius_m
    if thickness > (MAX_THICKNESS if origin_height < MAX_ORIGIN_HEIGHT else EXACT_THICKNESS):
        return None
    fine, coarse = (len(voxelise(cloud.points, size * OUTLINE_CELL * cloud.radius_m)) for size in (1, 2))
    return normal if fine < MAX_OUTLINE_FILLING * coarse else None


def _walls(cloud: Cloud, normal: Floats, height_m: float) -> Cloud:
    outline = voxelise(cloud.points, height_m / WALL_LAYERS / 2)
    heights_m = outline @ normal
    layers = np.linspace(-0.5, 0.5, WALL_LAYERS)[:, None, None] * height_m * normal
    walls = outline - np.outer(heights_m, normal) + layers
    return Cloud(walls.reshape(-1, 3).astype(np.float32), cloud.centre_m + heights_m.mean() * normal)
