"""The network alone, on simulated pairs that training never sees."""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from pcreg_ros.geometry.arrays import Transform
from pcreg_ros.geometry.transforms import apply
from pcreg_ros.learning.simulation.pairs import independent_pairs
from pcreg_ros.models.lanes import Lanes
from pcreg_ros.models.prnet import PRNet
from pcreg_ros.registration.cloud import Cloud
from pcreg_ros.registration.pair import Pair


@dataclass(frozen=True)
class HeldOut:
    pair: Pair
    T_centred: Transform


def validation_examples(size: int) -> list[HeldOut]:
    """The same pairs whatever the training seed, so that runs compare."""
    examples = []
    for scans in islice(independent_pairs(0, "validation"), size):
        pair = Pair.of(Cloud.clean(scans.source), Cloud.clean(scans.target))
        examples.append(HeldOut(pair, pair.centred(scans.T_target_source)))
    return examples


def validate(model: PRNet, examples: list[HeldOut]) -> tuple[float, float]:
    """Recall (first poses within a scale of the truth) and precision (matches that are right)."""
    solved, right = [], []
    for example in examples:
        scale_m = example.pair.scale_m
        proposal = model.propose(example.pair.support_of, scale_m, Lanes(1))
        truth = apply(example.T_centred, proposal.source_matches)
        moved = apply(proposal.poses[0], proposal.source_matches)
        solved.append(np.linalg.norm(moved - truth, axis=1).mean() < scale_m)
        right.append((np.linalg.norm(proposal.target_matches - truth, axis=1) < scale_m).mean())
    return float(np.mean(solved)), float(np.mean(right))
