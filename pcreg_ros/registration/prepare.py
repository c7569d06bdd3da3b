"""From the caller's arrays to the pairs on which poses are settled and judged."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from pcreg_ros.geometry.arrays import Points, Transform
from pcreg_ros.geometry.transforms import apply, invert
from pcreg_ros.registration.cloud import MIN_POINTS, Cloud
from pcreg_ros.registration.codes import Code
from pcreg_ros.registration.limits import check_size
from pcreg_ros.registration.maps.sides import MAP_RATIO, WIDE_RATIO
from pcreg_ros.registration.pair import Pair
from pcreg_ros.registration.planar import raise_outlines
from pcreg_ros.registration.priors import Priors
from pcreg_ros.registration.settings import CloudSettings

MAX_SCALE_RATIO = 40  # the smaller cloud would fit inside one cell of the larger
MAX_COARSENING = 1.3  # of the smaller cloud, whose detail decides the pose
CROP_MARGIN = 1.1  # in radii, for the prior's error


class UnusableError(Exception):
    """Clouds that cannot be aligned. The message becomes the reason of a rejected result."""

    def __init__(self, code: Code, reason: str) -> None:
        super().__init__(reason)
        self.code = code


def clean(points: ArrayLike, side: str, settings: CloudSettings) -> Cloud:
    """Check, convert to metres and crop the source or the target."""
    return Cloud.clean(in_metres(points, side, settings.unit_m), settings.crop)


def in_metres(points: ArrayLike, side: str, unit_m: float) -> Points:
    raw = np.asarray(points)
    if raw.ndim != 2 or raw.shape[1] != 3 or raw.dtype.kind not in "fiu":
        raise ValueError(f"{side} must be an (N, 3) array of numbers, not {raw.dtype} {raw.shape}")
    check_size(len(raw), side)
    if raw.dtype != np.float32:
        raw = raw.astype(np.float64, copy=False)
    return raw if unit_m == 1 else raw * unit_m


def prepare(source: Cloud, target: Cloud, priors: Priors) -> Iterator[tuple[Pair, Priors]]:
    """The pair to search, cut down to where the prior points; then the whole, in case the prior is wrong."""
    check_points(source, "source")
    check_points(target, "target")
    near = _near_prior(source, target, priors.most_trusted)
    yield _at_one_scale(*near), priors
    small_m, large_m = sorted((source.radius_m, target.radius_m))
    if near != (source, target) and large_m < WIDE_RATIO * small_m:
        yield _at_one_scale(source, target), Priors()


def check_points(cloud: Cloud, side: str) -> None:
    count = len(cloud.points)
    if count < MIN_POINTS:
        reason = f"too few points: the {side} has {count} valid, and {MIN_POINTS} are needed"
        raise UnusableError(Code.TOO_FEW_POINTS, reason)
    if not cloud.scale_m:
        raise UnusableError(Code.TOO_FEW_POINTS, f"too few points: the {side}'s {count} are all in one place")


def _near_prior(source: Cloud, target: Cloud, T_prior: Transform | None) -> tuple[Cloud, Cloud]:
    if T_prior is not None and target.radius_m > MAP_RATIO * source.radius_m:
        return source, _around(target, source, T_prior)
    if T_prior is not None and source.radius_m > MAP_RATIO * target.radius_m:
        return _around(source, target, invert(T_prior)), target
    return source, target


def _around(large: Cloud, small: Cloud, T_large_small: Transform) -> Cloud:
    part = large.around(apply(T_large_small, small.centre_m), CROP_MARGIN * small.radius_m, small.scale_m)
    return part if part.usable else large


def _at_one_scale(source: Cloud, target: Cloud) -> Pair:
    source, target, scan_planes = raise_outlines(source, target)
    small_m, large_m = sorted((source.scale_m, target.scale_m))
    if large_m > MAX_SCALE_RATIO * small_m:
        raise UnusableError(
            Code.DIFFERENT_SIZES,
            f"very different sizes: the source is {2 * source.radius_m:.3g} m across and the target "
            f"{2 * target.radius_m:.3g} m; set source_unit_m or target_unit_m if one is not in metres",
        )
    pair = Pair.of(source, target, min((small_m * large_m) ** 0.5, MAX_COARSENING * small_m))
    return replace(pair, scan_planes=scan_planes)
