"""The engine's settings. None has to be set."""

import math
from dataclasses import dataclass
from typing import Any

from pcreg_ros.options import check_fields, check_names, option, options

_NEAR = "Drop {} points nearer than this to their frame's origin, such as the robot's own body."
_FAR = "Drop {} points farther than this from their frame's origin. 0 keeps all."
_BOX = "Keep only {} points in this box, in their own frame: x, y, z minima, then maxima."
_UNIT = "The length of one unit of the {} cloud: 0.001 for millimetres. Poses are in metres."


@dataclass(frozen=True)
class Crop:
    """The points to keep, in the cloud's own frame."""

    min_range_m: float = 0.0
    max_range_m: float = math.inf
    box_m: tuple[float, ...] = ()  # x, y, z minima, then maxima


NO_CROP = Crop()


@dataclass(frozen=True)
class CloudSettings:
    """The settings that apply to one of the two clouds."""

    min_range_m: float
    max_range_m: float
    box_m: tuple[float, ...]
    unit_m: float

    @property
    def crop(self) -> Crop:
        return Crop(self.min_range_m, self.max_range_m or math.inf, self.box_m)


@dataclass(frozen=True, kw_only=True)
class Settings:
    model: str = option("prnet", "A shipped model's name, or the path of a weights file.")
    device: str = option("auto", "Where the network runs.", choices=("auto", "cpu", "cuda"))
    threads: int = option(2, "With 2, the two clouds are prepared side by side.", low=1, high=2)
    polish: bool = option(True, "Finish with ICP, where that fits better than the network's pose.")
    polish_method: str = option("gicp", "The ICP variant.", choices=("gicp", "point_to_plane"))
    attempts: int = option(6, "How many times the network may run while in doubt.", low=1, high=8)
    min_confidence: float = option(0.6, "Reject a pose whose confidence is lower.", high=1)
    source_min_range_m: float = option(0.0, _NEAR.format("source"))
    source_max_range_m: float = option(0.0, _FAR.format("source"))
    source_box_m: tuple[float, ...] = option((), _BOX.format("source"))
    source_unit_m: float = option(1.0, _UNIT.format("source"), low=1e-6, high=1e3)
    target_min_range_m: float = option(0.0, _NEAR.format("target"))
    target_max_range_m: float = option(0.0, _FAR.format("target"))
    target_box_m: tuple[float, ...] = option((), _BOX.format("target"))
    target_unit_m: float = option(1.0, _UNIT.format("target"), low=1e-6, high=1e3)

    def __new__(cls, **values: Any) -> "Settings":
        """Here so that a misspelt name is a ValueError with a suggestion, and not a TypeError."""
        check_names(values, options(cls))
        return super().__new__(cls)

    def __post_init__(self) -> None:
        check_fields(self)
        for side, cloud in (("source", self.source), ("target", self.target)):
            if 0 < cloud.max_range_m <= cloud.min_range_m:
                raise ValueError(f"{side}_max_range_m must be above {side}_min_range_m, or 0")

    @property
    def source(self) -> CloudSettings:
        return CloudSettings(
            self.source_min_range_m, self.source_max_range_m, self.source_box_m, self.source_unit_m
        )

    @property
    def target(self) -> CloudSettings:
        return CloudSettings(
            self.target_min_range_m, self.target_max_range_m, self.target_box_m, self.target_unit_m
        )
