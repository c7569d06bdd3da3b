"""The parts of a pair that the network looks at. It matches best where both clouds cover the same ground."""

from collections.abc import Iterator

import numpy as np

from pcreg_ros.geometry.arrays import Transform
from pcreg_ros.geometry.transforms import apply, invert
from pcreg_ros.registration.cloud import Cloud
from pcreg_ros.registration.pair import Pair
from pcreg_ros.registration.verify.escort import EXPLAINED

UNEQUAL_SCALES = 1.5  # beyond this ratio, the larger cloud has too few samples in the shared part
SHARED_VIEW_MARGIN = 4.0  # in scales, for the prior's error
WHOLE_RANGE = 0.95  # the quantile of a cloud's ranges that leaves out only strays
NEAR_RANGE = 0.5  # the quantile that parts near from far
# Each scale samples other points and sees other detail, so its mistakes are fresh ones.
COARSER = 1.4
OTHER_SCALES = (0.85, 1.15, 0.7, 1.8, 0.6, 2.2)
MIN_UNEXPLAINED_SHARE = 0.04  # a still sensor's noise leaves less
MIN_MAIN_PLANE_SHARE = 0.45  # at this, most of the network's points are spent on a floor


def network_crops(pair: Pair, T_prior: Transform | None) -> Iterator[Pair]:
    """The most promising first. Each is prepared only if it is reached."""

    def at_scale(stretch: float) -> Pair:
        return Pair.of(pair.source, pair.target, stretch * pair.scale_m)

    small_m, large_m = sorted(cloud.scale_m for cloud in pair.clouds)
    if large_m > UNEQUAL_SCALES * small_m:
        if T_prior is not None and (shared := _shared_view(pair, pair.centred(T_prior))):
            yield shared
        if common := _common_range(pair, WHOLE_RANGE):
            yield common
    yield Pair.of(pair.source, pair.target)
    yield at_scale(COARSER)
    if near := _common_range(pair, NEAR_RANGE):
        yield near
    if raised := _off_main_planes(pair):
        yield raised
        if far := _far_parts(raised):
            yield far
    yield from map(at_scale, OTHER_SCALES)


def unexplained_parts(pair: Pair, T: Transform) -> Pair | None:
    """What a pose leaves unmatched in both clouds, if that is enough to tell of another motion."""

    def unexplained(own: Cloud, other: Cloud, T_other_own: Transform) -> Cloud:
        fine = own.surfaces(pair.scale_m).fine
        points = fine.points[~fine.on_main_plane]
        tree = other.surfaces(pair.scale_m).fine.tree
        lonely = tree.nearest(apply(T_other_own, points), EXPLAINED * pair.scale_m) < 0
        enough = np.count_nonzero(lonely) >= MIN_UNEXPLAINED_SHARE * len(points)
        return Cloud(points[lonely] if enough else points[:0], own.centre_m, own)

    source, target = (
        unexplained(pair.source, pair.target, T),
        unexplained(pair.target, pair.source, invert(T)),
    )
    return Pair.of(source, target, pair.scale_m) if source.usable and target.usable else None


def _common_range(pair: Pair, quantile: float) -> Pair | None:
    """Sensors that are near each other share most of what is near them both."""
    if not all(cloud.viewpoint for cloud in pair.clouds):
        return None
    radius_m = min(cloud.range_m(quantile) for cloud in pair.clouds)
    source, target = (cloud.within(np.zeros(3), radius_m) for cloud in pair.clouds)
    return Pair.of(source, target) if source.usable and target.usable else None


def _off_main_planes(pair: Pair) -> Pair | None:
    """What stands on the ground or on a table, if that is a small part of either cloud."""

    def raised(cloud: Cloud) -> Cloud:
        fine = cloud.surfaces(pair.scale_m).fine
        if fine.on_main_plane.mean() < MIN_MAIN_PLANE_SHARE:
            return cloud
        return Cloud(fine.points[~fine.on_main_plane], cloud.centre_m, cloud)

    source, target = map(raised, pair.clouds)
    changed = (source, target) != pair.clouds
    return Pair.of(source, target) if changed and source.usable and target.usable else None


def _far_parts(pair: Pair) -> Pair | None:
    """Without what is nearest, which may be the vehicle's own trailer."""
    if not all(cloud.viewpoint for cloud in pair.clouds):
        return None
    radius_m = max(cloud.range_m(NEAR_RANGE) for cloud in pair.clouds)

    def beyond(cloud: Cloud) -> Cloud:
        far = np.linalg.norm(cloud.points + cloud.centre_m, axis=1) > radius_m
        return Cloud(cloud.points[far], cloud.centre_m, cloud)

    source, target = map(beyond, pair.clouds)
    return Pair.of(source, target) if source.usable and target.usable else None


def _shared_view(pair: Pair, T: Transform) -> Pair | None:
    """The smaller cloud, and the part of the larger that the prior puts near it."""
    source, target = pair.clouds
    if source.scale_m < target.scale_m:
        target = _part_near(target, source, invert(T), pair.scale_m)
    else:
        source = _part_near(source, target, T, pair.scale_m)
    return Pair.of(source, target) if source.usable and target.usable else None


def _part_near(large: Cloud, small: Cloud, T_small_large: Transform, scale_m: float) -> Cloud:
    points = large.surfaces(scale_m).fine.points
    tree = small.surfaces(scale_m).support.tree
    partners = tree.nearest(apply(T_small_large, points), SHARED_VIEW_MARGIN * scale_m)
    return Cloud(points[partners >= 0], large.centre_m, large)
