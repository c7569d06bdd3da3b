"""What the engine, the trainer and a weights file need of any model."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

from torch import Tensor, nn

from pcreg_ros.geometry.surface import Surface
from pcreg_ros.models.proposal import Proposal
from pcreg_ros.runtime.workers import Workers

Surfaces = Callable[[int], Surface]  # 0 gives the source and 1 the target, each built when asked for


class Model(nn.Module, ABC):
    name: ClassVar[str]
    summary: ClassVar[str]
    architecture_type: ClassVar[Any]
    runs_in_bfloat16: ClassVar[bool] = False

    architecture: Any

    @property
    def like(self) -> Tensor:
        """A tensor on the model's device and in its precision."""
        return next(self.parameters())

    @abstractmethod
    def propose(self, surface: Surfaces, scale_m: float, workers: Workers) -> Proposal: ...

    @abstractmethod
    def shape_code(self, surface: Surface, scale_m: float) -> Tensor:
        """One vector for a whole cloud, to test how well the features transfer."""
