"""What a pose leaves unexplained: between the surfaces, and between matched keypoints."""

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Points, Transform, dots
from pcreg_ros.geometry.neighbours import KdTree
from pcreg_ros.geometry.surface import Surface
from pcreg_ros.geometry.transforms import apply
from pcreg_ros.geometry.voxels import thin, voxelise
from pcreg_ros.registration.cloud import FINE_VOXEL, Cloud
from pcreg_ros.registration.result import Registration

REACH, MIN_REACH_M = 0.5, 0.15  # in scales, and enough to measure 10 cm in a room
SURFACE_POINTS = 300_000  # plenty for its voxels
MAX_ROUGHNESS = 0.15  # above this lie foliage and corners, which have no surface to be off
MISFIT_M = 0.05  # beyond a LiDAR's noise, and within an error of 10 cm that meets a wall at a slant
MISFIT_PROBES = 4000
MISFIT_NEIGHBOURS = 8
MISFIT_SHARE = 0.7  # of the neighbours: a wrong pose shifts whole surfaces, and noise single points


def residuals_m(points_m: Points, target: Cloud, scale_m: float) -> Floats:
    """Of points in the target's frame, along its normals. NaN where it has no flat surface within reach."""
    surface = Surface(thin(target.points, SURFACE_POINTS), FINE_VOXEL * scale_m)
    points = points_m - target.centre_m
    residuals = np.full(len(points), np.nan)
    partners = surface.tree.nearest(points, max(REACH * scale_m, MIN_REACH_M))
    near = np.flatnonzero(partners >= 0)
    planes, offsets_m = surface.planes(partners[near]), points[near] - surface.points[partners[near]]
    flat = planes.is_wide & (planes.roughness < MAX_ROUGHNESS) & planes.covers(offsets_m)
    residuals[near[flat]] = np.abs(dots(offsets_m, planes.normals))[flat]
    return residuals


def misfits(source: Cloud, target: Cloud, T_target_source: Transform) -> Points:
    """Patches of the source that lie beside the target's surface and not on it, in the target's frame."""
    if not (source.usable and target.usable):
        return np.zeros((0, 3))
    scale_m = min(source.scale_m, target.scale_m)
    probes = thin(voxelise(source.points, FINE_VOXEL * scale_m), MISFIT_PROBES)
    probes_m = apply(T_target_source, probes + source.centre_m)
    gaps_m = residuals_m(probes_m, target, scale_m)
    measured = np.isfinite(gaps_m)
    if measured.sum() < MISFIT_NEIGHBOURS:
        return np.zeros((0, 3))
    is_off = gaps_m[measured] > MISFIT_M
    neighbours, _ = KdTree(probes[measured]).query(probes[measured], MISFIT_NEIGHBOURS)
    patches: Points = probes_m[measured][is_off & (is_off[neighbours].mean(1) > MISFIT_SHARE)]
    return patches


def placed_matches(result: Registration, most: int) -> Floats:
    """(N, 2, 3): the surest matches, with both ends in the target's frame."""
    ends = result.matches[:most].copy()
    ends[:, 0] = apply(result.T_target_source, ends[:, 0])
    return ends
