"""A parked sensor that seems to move, because the traffic passes it at one speed."""

import numpy as np

from pcreg_ros.geometry.arrays import Transform, dots
from pcreg_ros.geometry.statistics import count
from pcreg_ros.geometry.transforms import apply
from pcreg_ros.geometry.voxels import spread_indices
from pcreg_ros.registration.pair import Pair
from pcreg_ros.registration.samples import trusted_planes
from pcreg_ros.registration.verify.escort import raised_points

MIN_MOTION, MAX_MOTION = 0.05, 2.5  # in scales
SAMPLES = 1500
FACING = 0.5  # of a point's motion goes across its surface; any other fits both ways
FITS, MISSES = 0.2, 0.5  # of a point's motion: its distance from the other cloud
# Fewer are scan lines that fall on each other.
MIN_STILL, MIN_STILL_RATIO = 15, 0.15  # the ratio is to the points that moved
REACH_QUANTILE = 0.95  # of the ranges: the world reaches further than the traffic


def follows_convoy(pair: Pair, T: Transform) -> bool:
    """Whether the points that only standing still explains reach further out than those that only T does."""
    T_still = pair.centred(np.eye(4))
    if not MIN_MOTION < pair.distance(T, T_still) < MAX_MOTION:
        return False
    source, target = pair.fine
    raised, ranges_m = raised_points(pair.source, pair.scale_m)
    if len(raised) < MIN_STILL:
        return False
    some = spread_indices(len(raised), SAMPLES)
    points, planes, ranges_m = (
        source.points.take(raised[some], 0),
        source.planes(raised[some]),
        ranges_m[some],
    )
    unmoved, moved = apply(T_still, points), apply(T, points)
    motions_m = np.linalg.norm(moved - unmoved, axis=1)
    telling = np.abs(dots(moved - unmoved, planes.normals)) > FACING * motions_m
    telling &= trusted_planes(points, planes, pair.source.viewpoint, 2 * source.voxel_m)
    unmoved_gaps_m, moved_gaps_m = (target.tree.query(placed)[1][:, 0] for placed in (unmoved, moved))
    still = telling & (unmoved_gaps_m < FITS * motions_m) & (moved_gaps_m > MISSES * motions_m)
    moving = telling & (moved_gaps_m < FITS * motions_m) & (unmoved_gaps_m > MISSES * motions_m)
    if count(still) < max(MIN_STILL, MIN_STILL_RATIO * count(moving)):
        return False
    moving_reach_m = np.quantile(ranges_m[moving], REACH_QUANTILE) if moving.any() else 0
    return bool(np.quantile(ranges_m[still], REACH_QUANTILE) > moving_reach_m)
