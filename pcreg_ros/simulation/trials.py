"""What the verdict learns from: pairs as users give them, and pairs that have no right pose at all."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from pcreg_ros.geometry.arrays import Points, Transform
from pcreg_ros.geometry.transforms import perturb, rigid
from pcreg_ros.geometry.voxels import natural_scale, voxelise
from pcreg_ros.simulation.known_pairs import KnownPair, Rng, scene_rng
from pcreg_ros.simulation.pairs import scene_pairs
from pcreg_ros.simulation.place_pairs import KINDS, place_pairs
from pcreg_ros.simulation.things import pick
from pcreg_ros.simulation.weather import bent, rearranged

PLACE_SHARE, PLANAR_SHARE, SHAPELESS_SHARE = 0.24, 0.03, 0.015  # of the scenes
PLACES = (*KINDS, "corridor", "warehouse", "lot", "trucks", "tunnel")
PAIRS_A_SCENE = 3
# Their scenes have no symmetry, so a mirrored or stretched view of one fits nowhere.
LOPSIDED = ("drive", "rig", "depth", "fragment", "table", "object", "walkabout", "wide_rig")


@dataclass(frozen=True)
class Trial:
    family: str
    source: Points
    target: Points
    T_target_source: Transform | None  # None if no pose is right
    guess: Transform | None = None


def trials(seed: int, split: str) -> Iterator[Trial]:
    earlier: dict[str, Points] = {}
    for scene in count():
        rng = scene_rng(seed, split, scene)
        if rng.random() < SHAPELESS_SHARE:
            yield _shapeless(rng)
        pairs = _pairs(rng)
        for known in pairs:
            trial = _with_guess(rng, _as_delivered(rng, known))
            yield _spoilt(rng, trial, earlier.get(known.family))
        earlier |= {known.family: known.target for known in pairs}


def _pairs(rng: Rng) -> list[KnownPair]:
    kind = rng.random()
    if kind < PLACE_SHARE:
        return place_pairs(rng, pick(rng, *PLACES), varied=True)
    pairs = scene_pairs(rng, "planar" if kind < PLACE_SHARE + PLANAR_SHARE else None)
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
    if usual and rng.random() < 0.5:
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
    """None, a good one, a poor one, or a stale one that says that nothing moved."""
    T, scale_m = known.T_target_source, _scale_m(known.source)
    error = rng.normal(0, [scale_m] * 3 + [0.1] * 3)
    good = perturb(T, error * pick(rng, 0, 0.05, 0.3))
    stale = rigid() if known.family in KINDS else rigid(perturb(T, error)[:3, :3])
    guess = pick(rng, good, good, good, good, good, stale, stale, perturb(T, 3 * error))
    guessed = rng.random() < (0.55 if known.family in KINDS else 0.3)
    return Trial(known.family, known.source, known.target, T, guess if guessed else None)


def _spoilt(rng: Rng, trial: Trial, other_target: Points | None) -> Trial:
    """At times, against another scene, mirrored or at another scale."""
    chance = rng.random()
    if chance < 0.12 and other_target is not None and trial.family not in KINDS:
        return replace(trial, family="unrelated", target=other_target, T_target_source=None)
    if chance > 0.92 and trial.family in LOPSIDED:
        return Trial("mirrored", trial.source * np.array([1, -1, 1], np.float32), trial.target, None)
    if chance > 0.87 and trial.family in LOPSIDED:
        stretch = np.float32(rng.uniform(1.08, 1.3) ** pick(rng, -1, 1))
        return replace(trial, family="scaled", source=trial.source * stretch, T_target_source=None)
    return trial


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
