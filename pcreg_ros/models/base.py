"""What the engine, the trainer and a weights file need of any model."""

from abc import ABC, abstractmethod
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
    def propose(self, source: Surface, target: Surface, scale_m: float, workers: Workers) -> Proposal: ...

    @abstractmethod
    def shape_code(self, surface: Surface, scale_m: float) -> Tensor:
        """One vector for a whole cloud, to test how well the features transfer."""

    def start_from(self, trained: "Model") -> None:
        """Take over another model's weights. A RuntimeError says that they do not fit."""
        self.load_state_dict(trained.state_dict())
