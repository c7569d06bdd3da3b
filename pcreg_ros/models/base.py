"""What the engine, the trainer and a weights file need of any model."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

from torch import Tensor, nn

from pcreg_ros.geometry.surface import Surface
from pcreg_ros.models.proposal import Proposal
from pcreg_ros.runtime.workers import Workers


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

    @property
    @abstractmethod
    def surface_voxel(self) -> float:
        """The voxel size of the surfaces that the model takes, in the engine's scales."""

    @abstractmethod
    def begin(
        self, source: Surface, target: Surface, scale_m: float, workers: Workers
    ) -> Callable[[], Proposal]:
        """Do what takes both workers, and return the rest, which leaves one of them free."""

    def propose(self, source: Surface, target: Surface, scale_m: float, workers: Workers) -> Proposal:
        return workers.run(self.begin(source, target, scale_m, workers))

    @abstractmethod
    def shape_code(self, surface: Surface, scale_m: float) -> Tensor:
        """One vector for a whole cloud, to test how well the features transfer."""

    def start_from(self, trained: "Model") -> None:
        """Take over another model's weights. A RuntimeError says that they do not fit."""
        self.load_state_dict(trained.state_dict())
