"""A sensor that seems to stand still, because all that is near it keeps pace."""

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Indices, Transform
from pcreg_ros.geometry.neighbours import KdTree
from pcreg_ros.geometry.transforms import apply, invert
from pcreg_ros.geometry.voxels import thin
from pcreg_ros.registration.cloud import Cloud
from pcreg_ros.registration.hypotheses import Hypothesis
from pcreg_ros.registration.pair import Pair

STILL = 0.5  # of the feature same_place: the sensors are within a quarter of a scale
MIN_OVERLAP = 0.8  # with less, the far points of one cloud may just be out of the other's view
EXPLAINED = 0.25  # in scales: a little over a fine voxel
EXPLAINED_SPACINGS = 1.5  # of a point's own neighbours, where those are further apart
FAR_SAMPLES = 500  # the farthest points off the main plane
MIN_STRAYS = 6  # fewer come from noise at the limit of the range
ANCHORS, PARTNERS, VOTERS = 8, 24, 32  # strays whose pairs propose shifts, and those that vote on them
FINALISTS = 3
BREAKAGE = 2  # a point that a shift breaks weighs as much as this many that it mends


def says_still(hypothesis: Hypothesis) -> bool:
    return hypothesis.evidence.sight.features.same_place >= STILL


def escorted_shift_m(pair: Pair, leader: Hypothesis) -> float | None:
    """A short ICP can turn a pose to half explain a few far things, so the polished one is tried too."""
    if not says_still(leader) or leader.evidence.overlap < MIN_OVERLAP:
        return None
    return far_shift_m(pair, leader.T_settled) or far_shift_m(pair, leader.polish().T_target_source)


def raised_points(cloud: Cloud, scale_m: float) -> tuple[Indices, Floats]:
    """The fine points off the main plane, and their ranges."""
    fine = cloud.surfaces(scale_m).fine
    raised = np.flatnonzero(~fine.on_main_plane)
    return raised, np.linalg.norm(fine.points.take(raised, 0) + cloud.centre_m, axis=1)


class FarField:
    """The distant points of one cloud, the farthest first, moved into the other's frame."""

    def __init__(self, own: Cloud, other: Cloud, T_other_own: Transform, scale_m: float) -> None:
        fine = own.surfaces(scale_m).fine
        raised, ranges_m = raised_points(own, scale_m)
        far = fine.points[raised[np.argsort(-ranges_m)[: min(FAR_SAMPLES, len(raised) // 2)]]]
        _, spacings_m = fine.tree.query(far, 2)
        self._points, self._tree = apply(T_other_own, far), other.surfaces(scale_m).fine.tree
        self._reach_m = np.maximum(EXPLAINED * scale_m, EXPLAINED_SPACINGS * spacings_m[:, 1])
        self._is_stray = self._tree.query(self._points)[1][:, 0] > self._reach_m
        self.strays = self._points[self._is_stray]

    def gain(self, shift_m: Floats) -> int:
        """The points that a shift mends less those that it breaks, beyond the range where that is most."""
        is_stray = self._tree.query(self._points + shift_m)[1][:, 0] > self._reach_m
        mended, broken = self._is_stray & ~is_stray, is_stray & ~self._is_stray
        return int(np.cumsum(mended - BREAKAGE * broken).max())

    def misfits_m(self, shifts_m: Floats) -> Floats:
        """For each shift, how far some of the strays then are from the other cloud."""
        voters = thin(self.strays, VOTERS)
        reach_m = float(np.median(self._reach_m[self._is_stray]))
        _, gaps_m = self._tree.query((voters + shifts_m[:, None]).reshape(-1, 3), 1, 2 * reach_m)
        misfits_m: Floats = gaps_m.reshape(len(shifts_m), -1).mean(1)
        return misfits_m


def far_shift_m(pair: Pair, T: Transform) -> float | None:
    """The length of a shift that explains what is far clearly better than standing still does.

    Traffic that passes a still sensor gives none: a shift that follows it breaks the rest of the far field.
    """
    source = FarField(pair.source, pair.target, T, pair.scale_m)
    if len(source.strays) < MIN_STRAYS:
        return None
    target = FarField(pair.target, pair.source, invert(T), pair.scale_m)
    if len(target.strays) < MIN_STRAYS:
        return None
    anchors, ends = thin(source.strays, ANCHORS), apply(T, target.strays)
    partners, _ = KdTree(ends).query(anchors, min(PARTNERS, len(ends)))
    shifts_m = (ends[partners] - anchors[:, None]).reshape(-1, 3)
    for shift_m in shifts_m[np.argsort(source.misfits_m(shifts_m))[:FINALISTS]]:
        if min(source.gain(shift_m), target.gain(-shift_m @ T[:3, :3])) >= MIN_STRAYS:
            return float(np.linalg.norm(shift_m))
    return None


def escorted_reason(shift_m: float) -> str:
    return f"ambiguous: what is near stood still, but what is far moved by {shift_m:.2g} m"
