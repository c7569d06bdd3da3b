"""A pose that near things have dragged off, because they move too.

After a short step, a trailer and the world are both within the reach of ICP, which settles between them.
"""

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Indices, Transform
from pcreg_ros.geometry.transforms import apply, invert, pose_error
from pcreg_ros.geometry.voxels import spread_indices
from pcreg_ros.registration.cloud import Cloud
from pcreg_ros.registration.codes import Code
from pcreg_ros.registration.icp import Schedule, icp_of_samples
from pcreg_ros.registration.pair import Pair
from pcreg_ros.registration.verify.convoy import follows_convoy
from pcreg_ros.registration.verify.escort import raised_points
from pcreg_ros.registration.verify.verdict import Verdict

# In scales.
MAX_STEP = 2.5  # after a longer one, what keeps pace is out of reach
MIN_DRAG = 0.1  # what is far holds a right pose no better than this
MAX_GAP = 0.5  # a point further from the other cloud has no partner
MIN_DRAG_SHARE = 0.2  # of the step; the skew of a fast sweep can part near from far by less
FAR_ALONE = Schedule(samples=250, rounds=12, reach=5.0, first_width=3.0, settled=0.08, spreads=12.0)
GROUND_SAMPLES = 100  # hold the height and the tilt
CLEARING = 1.3  # a jump in range by this factor parts a vehicle from the world
CLEARING_QUANTILES = (1 / 8, 15 / 16)  # either side of it needs some of the points
MAX_MISFIT_RATIO = 0.9


def check_drag(pair: Pair, verdict: Verdict, T: Transform) -> Verdict:
    """The verdict, or a rejection if what is far fits clearly better at a pose close to the polished T."""
    if not verdict.accepted or pair.planar or not all(cloud.viewpoint for cloud in pair.clouds):
        return verdict
    if np.linalg.norm(pair.uncentred(T)[:3, 3]) > MAX_STEP * pair.scale_m:
        return verdict
    if follows_convoy(pair, T):
        reason = "ambiguous: what is near moved, but what is far stood still; traffic may be passing"
        return verdict.overruled(Code.AMBIGUOUS, reason)
    if drag_m := _drag_m(pair, T):
        reason = (
            f"ambiguous: what is far fits better {drag_m:.2g} m away; what is near may move with the sensor"
        )
        return verdict.overruled(Code.AMBIGUOUS, reason)
    return verdict


def _drag_m(pair: Pair, T: Transform) -> float | None:
    """How far from T the far points alone put the sensor, if they fit clearly better there."""
    raised, ranges_m = raised_points(pair.source, pair.scale_m)
    if not len(raised):
        return None
    near_m = _near_range_m(ranges_m)
    T_far = _fitted_to(pair, raised[ranges_m > near_m], T)
    _, drag_m = pose_error(pair.uncentred(T_far), pair.uncentred(T))
    step_m = float(np.linalg.norm(pair.uncentred(T_far)[:3, 3]))
    if drag_m < max(MIN_DRAG * pair.scale_m, MIN_DRAG_SHARE * step_m):
        return None
    is_better = _far_misfit_m(pair, T_far, near_m) < MAX_MISFIT_RATIO * _far_misfit_m(pair, T, near_m)
    return drag_m if is_better else None


def _near_range_m(ranges_m: Floats) -> float:
    """Up to the first clearing, or else the nearer half."""
    first, last = (int(quantile * len(ranges_m)) for quantile in CLEARING_QUANTILES)
    middle_m = np.sort(ranges_m)[first:last]
    before_clearings_m = middle_m[:-1][middle_m[1:] > CLEARING * middle_m[:-1]]
    return float(before_clearings_m[0] if len(before_clearings_m) else np.median(ranges_m))


def _fitted_to(pair: Pair, far: Indices, T: Transform) -> Transform:
    source, target = pair.fine
    ground = np.flatnonzero(source.on_main_plane)
    chosen = np.concatenate(
        [
            far[spread_indices(len(far), FAR_ALONE.samples)],
            ground[spread_indices(len(ground), GROUND_SAMPLES)],
        ]
    )
    return icp_of_samples(source, chosen, target, T, FAR_ALONE, "gicp").T_target_source


def _far_misfit_m(pair: Pair, T: Transform, near_m: float) -> float:
    """The sum of the distances from each cloud's far points to the other cloud."""

    def one_way(own: Cloud, other: Cloud, T_other_own: Transform) -> float:
        raised, ranges_m = raised_points(own, pair.scale_m)
        far = own.surfaces(pair.scale_m).fine.points.take(raised[ranges_m > near_m], 0)
        _, gaps_m = other.surfaces(pair.scale_m).fine.tree.query(apply(T_other_own, far))
        return float(np.minimum(gaps_m, MAX_GAP * pair.scale_m).sum())

    return one_way(pair.source, pair.target, T) + one_way(pair.target, pair.source, invert(T))
