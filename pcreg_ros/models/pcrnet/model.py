"""PCRNet (Sarode and others, 2019): a pose regressed from two PointNet codes."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from pcreg_ros.geometry.procrustes import rotation_matrices
from pcreg_ros.models.layers import perceptron
from pcreg_ros.models.unit_sphere import Motion, Step, UnitSphereModel
from pcreg_ros.options import check_fields, option


@dataclass(frozen=True)
class PCRNetArchitecture:
    code: int = option(1024, "The length of a cloud's PointNet code.", low=16, high=4096)
    head: int = option(
        512, "The width of the first regression layer. The second has half.", low=16, high=4096
    )
    points: int = option(1024, "Sampled from each cloud.", low=32, high=4096)
    passes: int = option(8, "1 is single-shot PCRNet, and more is Cyclic.", low=1, high=20)
    dropout: float = option(0.0, "Before the last layer.", high=0.9)

    def __post_init__(self) -> None:
        check_fields(self)


class PCRNet(UnitSphereModel):
    name = "pcrnet"
    summary = "PCRNet. It aligns two whole views of one object that differ by up to 45 deg about each axis."
    architecture_type = PCRNetArchitecture

    def __init__(self, architecture: PCRNetArchitecture) -> None:
        super().__init__()
        self.architecture = a = architecture
        self.encoder = nn.Sequential(perceptron(3, 64, 64, 128, normalise=False), nn.Linear(128, a.code))
        last = nn.Linear(a.head // 2, 7)
        self.head = nn.Sequential(
            perceptron(2 * a.code, a.head, a.head // 2, normalise=False), nn.Dropout(a.dropout), last
        )
        with torch.no_grad():  # start from no motion
            last.weight.mul_(0.01)
            last.bias.copy_(torch.eye(7)[0])

    def encode(self, points: Tensor) -> Tensor:
        code: Tensor = self.encoder(points).max(1).values
        return code

    def regress(self, source_code: Tensor, target_code: Tensor) -> tuple[Tensor, Tensor]:
        """Unit quaternions (w, x, y, z) with w >= 0, and translations."""
        # A linear change of the joined codes: the pose lies in their small difference.
        joined = torch.cat([source_code + target_code, 8 * (source_code - target_code)], -1)
        with torch.autocast(joined.device.type, enabled=False):
            out = self.head(joined.to(self.like))
        wxyz = functional.normalize(out[:, :4], dim=-1)
        return torch.where(wxyz[:, :1] < 0, -wxyz, wxyz), out[:, 4:]

    def step(self, source: Tensor, target: Tensor, source_features: Tensor, target_features: Tensor) -> Step:
        wxyz, translation = self.regress(source_features, target_features)
        with torch.autocast(source.device.type, enabled=False):
            motion = Motion(rotation_matrices(wxyz), translation)
        return Step(motion, (source[:, :0], target[:, :0]), (source_features, target_features))
