"""Seeded families of scan pairs with their true poses."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import combinations

from pcreg_ros.geometry.arrays import Points, Transform
from pcreg_ros.geometry.neighbours import KdTree
from pcreg_ros.geometry.transforms import apply, invert
from pcreg_ros.geometry.voxels import natural_scale, thin, voxelise
from pcreg_ros.simulation import close_views, roaming
from pcreg_ros.simulation.known_pairs import KnownPair, Source
from pcreg_ros.simulation.mesh import Rng
from pcreg_ros.simulation.things import random_rotation
from pcreg_ros.simulation.views import View

MIN_POINTS = 200
USUAL_OVERLAP, LOW_OVERLAP = 0.2, 0.1


Views = Iterable[tuple[View, View]]  # each a target and its source


@dataclass(frozen=True)
class Family:
    draw: Callable[[Rng], Views]  # from one new scene
    share: float  # of the scenes
    min_overlap: float = USUAL_OVERLAP


def _turned(rng: Rng, views: Iterable[View]) -> list[View]:
    return [view.in_frame(random_rotation(rng)) for view in views if len(view.points) >= MIN_POINTS]


def _any_two(draw: Callable[[Rng], list[View]]) -> Callable[[Rng], Views]:
    return lambda rng: combinations(_turned(rng, draw(rng)), 2)


def _as_paired(draw: Callable[[Rng], Views]) -> Callable[[Rng], Views]:
    return lambda rng: [two for views in draw(rng) for two in combinations(_turned(rng, views), 2)]


FAMILIES = {
    "drive": Family(_any_two(close_views.drive), 0.06),
    "rig": Family(_any_two(close_views.rig), 0.05),
    "indoor_lidar": Family(_any_two(close_views.indoor_lidar), 0.03),
    "depth": Family(_any_two(close_views.depth), 0.06),
    "fragment": Family(_any_two(close_views.fragment), 0.10),
    "mixed": Family(_any_two(close_views.mixed), 0.04),
    "table": Family(_any_two(close_views.table), 0.03),
    "object": Family(_any_two(close_views.range_scans), 0.05),
    "sparse": Family(_any_two(close_views.sparse), 0.06),
    "walkabout": Family(_any_two(roaming.walkabout), 0.22, LOW_OVERLAP),
    "roam": Family(_any_two(roaming.roam), 0.10, LOW_OVERLAP),
    "wide_rig": Family(_any_two(roaming.wide_rig), 0.08, LOW_OVERLAP),
    "in_map": Family(_as_paired(roaming.in_map), 0.07, LOW_OVERLAP),
    "in_clutter": Family(_as_paired(roaming.in_clutter), 0.05, LOW_OVERLAP),
    # These are drawn only when asked for by name.
    "planar": Family(_any_two(roaming.planar), 0),
    "aerial": Family(_any_two(roaming.aerial), 0, LOW_OVERLAP),
    "look_alike": Family(_any_two(roaming.look_alike), 0, 0),
    "turntable": Family(_any_two(roaming.turntable), 0, 0),
}


def _overlap(source: Points, target: Points, T_target_source: Transform) -> float:
    """The share of the smaller cloud's surface that the other also saw."""
    scale_m = min(natural_scale(cloud - cloud.mean(0)) for cloud in (source, target))
    a, b = (voxelise(cloud, scale_m) for cloud in (apply(T_target_source, source), target))
    a, b = sorted((a, b), key=len)
    return float((KdTree(b).nearest(thin(a, 300), 0.8 * scale_m) >= 0).mean())


def scene_pairs(rng: Rng, family: str | None = None) -> list[KnownPair]:
    """The overlapping pairs among a few views of one new scene, each cloud turned at random."""
    family = family or str(rng.choice(list(FAMILIES), p=[kind.share for kind in FAMILIES.values()]))
    pairs = []
    for target, source in FAMILIES[family].draw(rng):
        T_target_source = invert(target.T_world_sensor) @ source.T_world_sensor
        if _overlap(source.points, target.points, T_target_source) >= FAMILIES[family].min_overlap:
            pairs.append(KnownPair(family, source.points, target.points, T_target_source))
    return pairs


def simulated(family: str | None = None) -> Source:
    return Source("pcreg's simulated scans", lambda rng, _: scene_pairs(rng, family))
