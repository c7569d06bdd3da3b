"""Simulated pairs, prepared as the engine prepares them and labelled with their true matches."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Indices, Transform
from pcreg_ros.geometry.neighbours import KdTree
from pcreg_ros.geometry.transforms import apply, invert
from pcreg_ros.learning.simulation.mesh import Rng
from pcreg_ros.learning.simulation.pairs import MIN_POINTS, ScanPair, scene_pairs, scene_rng
from pcreg_ros.models.graph import Graph, Sample
from pcreg_ros.registration.cloud import Cloud
from pcreg_ros.registration.pair import Pair

MATCH_DISTANCE = 1.0  # in scales
PARTNERS = 4
MIN_MATCHED = 40
POOL = 128
FRESH_SHARE = 0.5  # simulating a pair costs half as much as learning from it


@dataclass(frozen=True)
class Example:
    graphs: tuple[Graph, Graph]
    T_target_source: Transform  # between the graphs' points, so in scales
    partners: Indices  # (2, POINTS, PARTNERS): the nearest points of the other cloud, or -1
    distances: Floats


def label(pair: Pair, T_target_source: Transform) -> Example:
    a, b = (Sample.of(surface, pair.scale_m) for surface in pair.support)
    source, target = Graph.of(a, b, pair.scale_m), Graph.of(b, a, pair.scale_m)
    T = pair.centred(T_target_source)
    T[:3, 3] /= pair.scale_m
    found = [
        KdTree(other.points[other.real]).query(apply(T_other_own, own.points), PARTNERS, MATCH_DISTANCE)
        for own, other, T_other_own in ((source, target, T), (target, source, invert(T)))
    ]
    partners, distances = (np.stack(part) for part in zip(*found, strict=True))
    partners[~np.stack([source.real, target.real])] = -1
    return Example((source, target), T, partners, distances)


def _augment(rng: Rng, scans: ScanPair) -> Pair | None:
    """Vary the crop and the scale, as the engine's later attempts and its users do."""
    clouds = [Cloud.clean(scans.source), Cloud.clean(scans.target)]
    choice = rng.random()
    if choice < (0.55 if scans.family in ("rig", "mixed") else 0.2) and scans.family not in (
        "object",
        "sparse",
    ):
        radius_m = min(cloud.range_m(rng.uniform(0.7, 1)) for cloud in clouds)
        clouds = [cloud.within(np.zeros(3), radius_m) for cloud in clouds]
    elif choice > 0.75:
        side = rng.integers(2)
        along = clouds[side].points @ rng.normal(size=3).astype(np.float32)
        kept = along < np.quantile(along, rng.uniform(0.5, 0.9))
        clouds[side] = Cloud(clouds[side].points[kept], clouds[side].centre_m)
    source, target = clouds
    if min(len(source.points), len(target.points)) < MIN_POINTS:
        return None
    return Pair.of(source, target, (source.scale_m * target.scale_m) ** 0.5 * rng.uniform(0.9, 1.12))


def _fresh_examples(seed: int, split: str) -> Iterator[Example]:
    for scene in count():
        rng = scene_rng(seed, split, scene)
        for scans in scene_pairs(rng):
            if pair := _augment(rng, scans):
                example = label(pair, scans.T_target_source)
                if (example.partners[..., 0] >= 0).sum(1).min() >= MIN_MATCHED:
                    yield example


def training_batches(seed: int, first_step: int, size: int) -> Iterator[list[Example]]:
    """Endless batches from a pool that is renewed as it is used. A resumed run gets new scenes."""
    fresh = _fresh_examples(seed, f"training from {first_step}")
    rng = np.random.default_rng([seed, first_step])
    pool: list[Example] = []
    while True:
        pool += [next(fresh) for _ in range(max(1, round(size * FRESH_SHARE)) if pool else 4 * size)]
        del pool[:-POOL]
        yield [pool[i] for i in rng.choice(len(pool), size, replace=False)]
