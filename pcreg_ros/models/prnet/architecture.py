"""The default model's shape, and all that its weights assume about their input."""

import re
from dataclasses import dataclass

from pcreg_ros.geometry.voxels import SCALE_CELLS
from pcreg_ros.options import check_fields, option

ATTENTION = "x"
POINTS_MULTIPLE = 64  # matching folds its scores into rows of this length


@dataclass(frozen=True)
class Architecture:
    """A unit is the voxel size at which a cloud fills as many cells as the network has points."""

    layers: str = option("0120x1", "A digit is an EdgeConv at that level, and x is cross-attention.")
    width: int = option(96, "Of each point's features.", low=32, high=1024)
    channels: int = option(64, "Of each edge's message.", low=8, high=1024)
    patch_channels: int = option(32, "Of each message within a patch.", low=8, high=1024)
    descriptor: int = option(32, "The length of the vectors that are matched.", low=8, high=1024)
    attention_keys: int = option(
        256, "How many points of the other cloud each point reads.", low=1, high=4096
    )
    keypoint_choice: str = option("learned", "norm is the paper's.", choices=("learned", "norm"))
    points: int = option(768, "Sampled from each cloud.", low=256, high=4096)
    keypoints: int = option(512, "The points that are matched.", low=128, high=4096)
    surface_voxel: float = option(0.4, "Of the surface that is sampled, in units.", low=0.1, high=1)
    patch_length: float = option(0.7, "A usual edge within a patch, in units.", low=0.1, high=10)
    edge_length: float = option(1.3, "A usual edge at the first level, in units.", low=0.1, high=10)

    def __post_init__(self) -> None:
        check_fields(self)
        if not re.fullmatch("[012]{1,16}(x[012]{1,16}){0,8}", self.layers):
            raise ValueError(
                f"layers must be runs of the digits 0 to 2 with an x between, not {self.layers!r}"
            )
        if self.points % POINTS_MULTIPLE or self.keypoints % POINTS_MULTIPLE or self.keypoints > self.points:
            raise ValueError(
                f"points and keypoints must be multiples of {POINTS_MULTIPLE}, with keypoints at most points"
            )

    @property
    def unit(self) -> float:
        """In the engine's scales. A surface's cell count falls with the square of the voxel size."""
        return float((SCALE_CELLS / self.points) ** 0.5)
