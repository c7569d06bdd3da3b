"""What the trainer needs of any objective, and what several of them share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from pcreg_ros.learning.examples import Examples
from pcreg_ros.learning.validation import Score, validate
from pcreg_ros.models.base import Model
from pcreg_ros.models.unit_sphere import Motion, UnitPair
from pcreg_ros.runtime.device import has_fast_bfloat16
from pcreg_ros.simulation.known_pairs import KnownPair, Rng


class Objective(nn.Module, ABC):
    """A model with its loss, and any layers that only training needs."""

    settings_type: ClassVar[Any]
    reuse = 1  # how often a pair is learned from

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model

    @abstractmethod
    def example(self, rng: Rng, known: KnownPair) -> Examples | None:
        """A pair as `forward` takes it, or None if it has nothing to teach."""

    @abstractmethod
    def forward(self, examples: Any) -> Tensor:
        """The mean loss."""

    def chunk(self, batch: int) -> int:
        """How many examples go through at once."""
        return batch

    def validate(self, held_out: Sequence[KnownPair]) -> Score:
        return validate(self.model, held_out)

    def autocast(self) -> torch.autocast:
        device = self.model.like.device
        return torch.autocast(device.type, torch.bfloat16, enabled=has_fast_bfloat16(device))


@dataclass(frozen=True)
class UnitExamples(Examples):
    points: Tensor  # (pairs, 2, points, 3)
    category: Tensor

    @classmethod
    def of(cls, known: KnownPair, model: Model) -> "UnitExamples":
        pair = known.prepared()
        unit = UnitPair.of(*pair.voxelised(model.surface_voxel), model.architecture.points)
        return cls(
            T_target_source=torch.tensor(unit.to_unit(pair.centred(known.T_target_source))[None]).float(),
            points=torch.tensor(unit.points[None]).float(),
            category=torch.tensor([known.category]),
        )


def motion_errors(motion: Motion, truth: Motion) -> tuple[Tensor, Tensor]:
    """The mean squared Frobenius norm of R^T R* - I, and the mean squared distance between translations."""
    turn = motion.rotation.mT @ truth.rotation - torch.eye(3, device=truth.rotation.device)
    return turn.square().sum((1, 2)).mean(), (motion.translation - truth.translation).square().sum(1).mean()
