"""The network alone, on pairs that training never sees."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pcreg_ros.geometry.transforms import apply
from pcreg_ros.geometry.voxels import thin
from pcreg_ros.models.base import Model
from pcreg_ros.runtime.workers import Workers
from pcreg_ros.simulation.known_pairs import KnownPair


@dataclass(frozen=True)
class Score:
    recall: float  # the share of pairs whose first pose is within a scale of the truth
    precision: float  # the share of matches that are; for a model with none, of poses within a quarter

    @property
    def total(self) -> float:
        return self.recall + self.precision

    def __str__(self) -> str:
        return f"recall {self.recall:.1%}, precision {self.precision:.1%}"


def validate(model: Model, held_out: Sequence[KnownPair]) -> Score:
    solved, right = [], []
    for known in held_out:
        pair = known.prepared()
        T_true = pair.centred(known.T_target_source)
        proposal = model.propose(*pair.voxelised(model.surface_voxel), pair.scale_m, Workers(1))
        has_matches = len(proposal.source_matches) > 0
        probes = proposal.source_matches if has_matches else thin(pair.support[0].points, 256)
        truth = apply(T_true, probes)
        error = np.linalg.norm(apply(proposal.poses[0], probes) - truth, axis=1).mean() / pair.scale_m
        solved.append(error < 1)
        right.append(
            (np.linalg.norm(proposal.target_matches - truth, axis=1) < pair.scale_m).mean()
            if has_matches
            else error < 0.25
        )
    return Score(float(np.mean(solved)), float(np.mean(right)))
