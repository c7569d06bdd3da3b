"""What the trainer needs of any objective, and what several of them share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from pcreg_ros.geometry.arrays import Floats, Transform
from pcreg_ros.learning.validation import Score, validate
from pcreg_ros.models.base import Model
from pcreg_ros.models.unit_sphere import Motion, UnitPair
from pcreg_ros.runtime.device import has_fast_bfloat16
from pcreg_ros.simulation.known_pairs import KnownPair, Rng


class Objective(nn.Module, ABC):
    """A model with its loss, and any layers that only training needs."""

    settings_type: ClassVar[Any]
    # Worth it when preparing a pair costs about what learning from it does.
    reuses_examples: ClassVar[bool] = False

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model

    @abstractmethod
    def example(self, rng: Rng, known: KnownPair) -> Any | None:
        """A pair as `forward` takes it, or None if it has nothing to teach."""

    @abstractmethod
    def forward(self, examples: Sequence[Any]) -> Tensor:
        """The mean loss."""

    def chunk(self, batch: int) -> int:
        """How many examples go through at once."""
        return batch

    def validate(self, held_out: Sequence[KnownPair]) -> Score:
        return validate(self.model, held_out)

    def autocast(self) -> torch.autocast:
        device = self.model.like.device
        return torch.autocast(device.type, torch.bfloat16, enabled=has_fast_bfloat16(device))

    def tensor(self, arrays: Sequence[Any]) -> Tensor:
        stacked = torch.from_numpy(np.stack(arrays))
        return stacked.to(self.model.like if stacked.is_floating_point() else self.model.like.device)


@dataclass(frozen=True)
class UnitExample:
    points: Floats  # (2, points, 3)
    T_target_source: Transform
    category: int

    @classmethod
    def of(cls, known: KnownPair, model: Model) -> "UnitExample":
        pair = known.prepared()
        unit = UnitPair.of(*pair.voxelised(model.surface_voxel), model.architecture.points)
        return cls(unit.points, unit.to_unit(pair.centred(known.T_target_source)), known.category)


def motion_errors(motion: Motion, truth: Motion) -> tuple[Tensor, Tensor]:
    """The mean squared Frobenius norm of R^T R* - I, and the mean squared distance between translations."""
    turn = motion.rotation.mT @ truth.rotation - torch.eye(3, device=truth.rotation.device)
    return turn.square().sum((1, 2)).mean(), (motion.translation - truth.translation).square().sum(1).mean()
