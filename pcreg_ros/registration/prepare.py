"""From the caller's arrays to the pairs that are registered. All cropping is decided here."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from pcreg_ros.geometry.arrays import Transform
from pcreg_ros.geometry.transforms import apply, invert, rigid
from pcreg_ros.registration.cloud import Cloud, Crop
from pcreg_ros.registration.codes import Code
from pcreg_ros.registration.limits import check_size
from pcreg_ros.registration.pair import Pair
from pcreg_ros.registration.settings import CloudSettings

MIN_POINTS = 50
MAX_SCALE_RATIO = 40  # the smaller cloud would fit inside one cell of the larger
UNEQUAL_RATIO = 1.5
MAP_RADIUS_RATIO = 2.5
UNSEARCHABLE_RADIUS_RATIO = 4.0
CROP_MARGIN = 1.1
SHARED_VIEW_MARGIN = 4.0  # in scales


class UnusableError(Exception):
    """Clouds that cannot be aligned. The message becomes the reason of a rejected result."""

    def __init__(self, code: Code, reason: str) -> None:
        super().__init__(reason)
        self.code = code


def clean(points: ArrayLike, side: str, settings: CloudSettings) -> Cloud:
    """Check, convert to metres and crop the source or the target."""
    raw = np.asarray(points)
    if raw.ndim != 2 or raw.shape[1] != 3 or raw.dtype.kind not in "fiu":
        raise ValueError(f"{side} must be an (N, 3) array of numbers, not {raw.dtype} {raw.shape}")
    check_size(len(raw), side)
    if raw.dtype != np.float32:
        raw = raw.astype(np.float64, copy=False)
    if settings.unit_m != 1:
        raw = raw * settings.unit_m
    return Cloud.clean(raw, Crop(settings.min_range_m, settings.max_range_m or np.inf, settings.box_m))


def check_pose(pose: ArrayLike, name: str) -> Transform:
    """A rigid transform, with the rounding of printed or float32 values taken out."""
    T = np.asarray(pose)
    if T.shape != (4, 4) or T.dtype.kind not in "fiu" or not np.isfinite(T).all():
        raise ValueError(f"{name} must be a 4 x 4 matrix of finite numbers")
    u, stretch, vh = np.linalg.svd(T[:3, :3].astype(float))
    if np.abs(stretch - 1).max() > 0.02 or np.linalg.det(u @ vh) < 0 or not np.allclose(T[3], (0, 0, 0, 1)):
        raise ValueError(f"{name} must be rigid: a rotation, a translation and a last row of 0 0 0 1")
    return rigid(u @ vh, T[:3, 3])


def _usable(cloud: Cloud) -> bool:
    return len(cloud.points) >= MIN_POINTS and cloud.scale_m > 0


def prepare(source: Cloud, target: Cloud, T_prior: Transform | None) -> Pair:
    """The pair on which poses are polished and judged. A map is cut down to where the prior points."""
    for side, cloud in (("source", source), ("target", target)):
        if len(cloud.points) < MIN_POINTS:
            raise UnusableError(
                Code.TOO_FEW_POINTS,
                f"too few points: the {side} has {len(cloud.points)} valid, and {MIN_POINTS} are needed",
            )
        if not cloud.scale_m:
            raise UnusableError(
                Code.TOO_FEW_POINTS, f"too few points: the {side}'s {len(cloud.points)} are all in one place"
            )
    if T_prior is not None and target.radius_m > MAP_RADIUS_RATIO * source.radius_m:
        target = _around(target, source, T_prior)
    elif T_prior is not None and source.radius_m > MAP_RADIUS_RATIO * target.radius_m:
        source = _around(source, target, invert(T_prior))
    small_m, large_m = sorted((source.scale_m, target.scale_m))
    if large_m > MAX_SCALE_RATIO * small_m:
        raise UnusableError(
            Code.DIFFERENT_SIZES,
            f"very different sizes: the source is {2 * source.radius_m:.3g} m across and the target "
            f"{2 * target.radius_m:.3g} m; set source_unit_m or target_unit_m if one is not in metres, "
            "or give a guess if one is a map",
        )
    return Pair.of(source, target, min((small_m * large_m) ** 0.5, 1.3 * small_m))


def is_map_for(large: Cloud, small: Cloud) -> bool:
    """Whether a cloud is too large to search for the other without a prior."""
    return large.radius_m > UNSEARCHABLE_RADIUS_RATIO * small.radius_m > 0


def _around(large: Cloud, small: Cloud, T_large_small: Transform) -> Cloud:
    part = large.around(apply(T_large_small, small.centre_m), CROP_MARGIN * small.radius_m)
    return part if _usable(part) else large


def attempts(pair: Pair, T_prior: Transform | None) -> Iterator[Pair]:
    """What the network looks at, most promising first. Each is prepared only if it is reached."""
    small_m, large_m = sorted(cloud.scale_m for cloud in pair.clouds)
    if large_m > UNEQUAL_RATIO * small_m:
        if T_prior is not None and (shared := _shared_view(pair, pair.centred(T_prior))):
            yield shared
        if common := _common_range(pair, 0.95):
            yield common
    yield Pair.of(pair.source, pair.target)
    for quantile in (0.75, 0.5, 0.9):
        if near := _common_range(pair, quantile):
            yield near
    for stretch in (1.5, 0.7, 2.0):
        yield Pair.of(pair.source, pair.target, stretch * pair.scale_m)


def _common_range(pair: Pair, quantile: float) -> Pair | None:
    """Sensors that are near each other share most of what is near them both."""
    clouds = pair.clouds
    if any(np.linalg.norm(cloud.centre_m) > 4 * cloud.radius_m for cloud in clouds):
        return None  # the origin is not a sensor
    radius_m = min(cloud.range_m(quantile) for cloud in clouds)
    source, target = (cloud.within(np.zeros(3), radius_m) for cloud in clouds)
    return Pair.of(source, target) if _usable(source) and _usable(target) else None


def _shared_view(pair: Pair, T: Transform) -> Pair | None:
    """The smaller cloud, and the part of the larger that the prior puts near it."""
    larger = int(pair.target.scale_m > pair.source.scale_m)
    clouds, points = list(pair.clouds), pair.fine[larger].points
    placed = apply(invert(T) if larger else T, points)
    near = pair.support[1 - larger].tree.nearest(placed, SHARED_VIEW_MARGIN * pair.scale_m)
    clouds[larger] = Cloud(points[near >= 0], clouds[larger].centre_m)
    return Pair.of(clouds[0], clouds[1]) if _usable(clouds[larger]) else None
