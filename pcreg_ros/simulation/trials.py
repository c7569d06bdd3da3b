"""What the verdict learns from: pairs as users give them, and pairs that have no right pose at all."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import numpy as np

from pcreg_ros.geometry.arrays import Points
from pcreg_ros.geometry.transforms import apply, perturb, rigid
from pcreg_ros.geometry.voxels import natural_scale, voxelise
from pcreg_ros.simulation.known_pairs import KnownPair, Rng, Trial, scene_rng
from pcreg_ros.simulation.pairs import FAMILIES, scene_pairs
from pcreg_ros.simulation.place_pairs import KINDS, place_pairs
from pcreg_ros.simulation.things import pick, random_rotation
from pcreg_ros.simulation.weather import bent, rearranged

PLACE_SHARE, SHAPELESS_SHARE = 0.32, 0.03  # of the scenes
# Of the other scenes. The rest are those that the network trains on.
FAMILY_SHARES = {"look_alike": 0.22, "turntable": 0.08, "planar": 0.07, "aerial": 0.03}
# A field is drawn only by name, since so many of its pairs have no answer. The hardest come up more often.
PLACES = (
    *(name for name in KINDS if name != "field"),
    "corridor",
    "warehouse",
    "lot",
    "trucks",
    "trucks",
    "tunnel",
    "tunnel",
    "orchard",
    "blocks",
    "blocks",
)
PAIRS_A_SCENE = 3
NAMES = (*FAMILIES, *KINDS)
# Their scenes have no symmetry, so a mirrored view of one fits nowhere.
LOPSIDED = ("drive", "rig", "depth", "fragment", "table", "object", "walkabout", "wide_rig")


def trials(seed: int, split: str, family: str | None = None) -> Iterator[Trial]:
    """Of every kind, or of one place or family."""
    earlier: dict[str, Points] = {}
    for scene in count():
        rng = scene_rng(seed, split, scene)
        if rng.random() < SHAPELESS_SHARE:
            yield _shapeless(rng)
        pairs = _pairs_of(rng, family) if family else _pairs(rng)
        for known in pairs:
            trial = _with_guess(rng, _as_delivered(rng, known))
            yield _varied(rng, trial, earlier.get(known.family))
        earlier |= {known.family: known.target for known in pairs}


def exact_pairs(seed: int, split: str) -> Iterator[KnownPair]:
    """Not bent or changed, so that one pose is exactly right."""
    for scene in count():
        yield from _pairs(scene_rng(seed, f"exact {split}", scene))


def _pairs(rng: Rng) -> list[KnownPair]:
    if rng.random() < PLACE_SHARE:
        return _pairs_of(rng, pick(rng, *PLACES))
    names = [*FAMILY_SHARES, None]
    return _pairs_of(rng, names[np.searchsorted(np.cumsum(list(FAMILY_SHARES.values())), rng.random())])


def _pairs_of(rng: Rng, family: str | None) -> list[KnownPair]:
    if family in KINDS:
        return place_pairs(rng, family, varied=True)
    pairs = scene_pairs(rng, family)
    return [pairs[number] for number in rng.permutation(len(pairs))[:PAIRS_A_SCENE]]


def _scale_m(points: Points) -> float:
    return natural_scale(points - points.mean(0))


def _as_delivered(rng: Rng, known: KnownPair) -> KnownPair:
    """Real clouds are bent, changed between the scans, voxelised, or in a frame that is not the sensor's."""
    if known.family == "planar":
        return known
    source, target, T = known.source, known.target, known.T_target_source
    scale_m, usual = _scale_m(source), known.family not in KINDS
    if rng.random() < (0.7 if usual else 0.25):
        source = bent(rng, source, 0.012 if usual else 0.002)
    if usual and rng.random() < 0.35:
        source, target = rearranged(rng, source, scale_m), rearranged(rng, target, scale_m)
    if rng.random() < 0.35:
        voxel_m = rng.uniform(0.08, 0.3) * scale_m
        source, target = voxelise(source, voxel_m), voxelise(target, voxel_m)
    if rng.random() < (0.3 if usual else 0.08):
        source_origin, target_origin = rng.normal(0, pick(rng, 0.3, 1, 1, 2, 20) * scale_m, (2, 3))
        source, target = source - source_origin.astype(np.float32), target - target_origin.astype(np.float32)
        T = rigid(None, -target_origin) @ T @ rigid(None, source_origin)
    return KnownPair(known.family, source, target, T)


def _with_guess(rng: Rng, known: KnownPair) -> Trial:
    """None, a good one, a drifted or a poor one, or a stale one that says that nothing moved."""
    T, scale_m = known.T_target_source, _scale_m(known.source)
    error = rng.normal(0, [scale_m] * 3 + [0.1] * 3)
    good = perturb(T, error * pick(rng, 0, 0.05, 0.3))
    stale = rigid() if known.family in KINDS else rigid(perturb(T, error)[:3, :3])
    drifted = perturb(T, error * (1.5, 1.5, 0.2, 0.1, 0.1, 0.3))
    guess = pick(rng, *[good] * 6, stale, stale, drifted, drifted, perturb(T, 3 * error))
    guessed = rng.random() < (0.55 if known.family in KINDS else 0.3)
    return Trial(known.family, known.source, known.target, T, guess if guessed else None)


def _varied(rng: Rng, trial: Trial, other_target: Points | None) -> Trial:
    """At times, against another scene or its own copy, or mirrored."""
    chance = rng.random()
    if chance < 0.12 and other_target is not None and trial.family not in KINDS:
        return replace(trial, family="unrelated", target=other_target, T_target_source=None)
    if 0.5 < chance < 0.53 and trial.family in LOPSIDED:  # two cuts of one cloud, as users try first
        source, target = (_cut(rng, trial.target) for _ in range(2))
        T = random_rotation(rng)
        return Trial("copy", source, apply(T, target), T)
    if chance > 0.92 and trial.family in LOPSIDED:
        return Trial("mirrored", trial.source * np.array([1, -1, 1], np.float32), trial.target, None)
    return trial


def _cut(rng: Rng, points: Points) -> Points:
    along = points @ rng.normal(size=3)
    kept: Points = points[along <= np.quantile(along, pick(rng, 1, rng.uniform(0.7, 1)))]
    return kept


def _shapeless(rng: Rng) -> Trial:
    """Two samples of noise, or of a shape that can turn or slide in itself."""
    shape, size = rng.integers(5), pick(rng, 100, 600, 3000, 20_000)
    uniform, normal = rng.uniform(-1, 1, (2, size, 3)), rng.normal(size=(2, size, 3))
    angle = np.pi * uniform[..., 0]
    source, target = (
        uniform,
        normal,
        uniform * (1, 1, 0.003),
        normal / np.linalg.norm(normal, axis=-1, keepdims=True),
        np.stack([np.cos(angle), np.sin(angle), 3 * uniform[..., 2]], -1),
    )[shape].astype(np.float32)
    return Trial("shapeless", source, target, None)
