"""The engine's settings. None has to be set."""

from dataclasses import dataclass
from typing import Any

from pcreg_ros.options import check_fields, check_names, option, options

SIDES = ("source", "target")

_NEAR = "Drop {} points nearer than this to their frame's origin, such as the robot's own body."
_FAR = "Drop {} points farther than this from their frame's origin. 0 keeps all."
_BOX = "Keep only {} points in this box, in their own frame: x, y, z minima, then maxima."
_UNIT = "The length of one unit of the {} cloud: 0.001 for millimetres. Poses are in metres."


@dataclass(frozen=True, init=False)
class Settings:
    model: str = option("prnet", "A shipped model's name, or the path of a weights file.")
    device: str = option("auto", "Where the network runs.", choices=("auto", "cpu", "cuda"))
    threads: int = option(2, "With 2, the two clouds are prepared side by side.", low=1, high=2)
    polish: bool = option(True, "Finish with ICP, where that fits better than the network's pose.")
    polish_method: str = option("gicp", "The ICP variant.", choices=("gicp", "point_to_plane"))
    attempts: int = option(3, "How many crops the network may try while in doubt.", low=1, high=5)
    min_confidence: float = option(0.6, "Reject a pose whose confidence is lower.", high=1)
    source_min_range_m: float = option(0.0, _NEAR.format("source"))
    source_max_range_m: float = option(0.0, _FAR.format("source"))
    source_box_m: tuple[float, ...] = option((), _BOX.format("source"))
    source_unit_m: float = option(1.0, _UNIT.format("source"), low=1e-6, high=1e3)
    target_min_range_m: float = option(0.0, _NEAR.format("target"))
    target_max_range_m: float = option(0.0, _FAR.format("target"))
    target_box_m: tuple[float, ...] = option((), _BOX.format("target"))
    target_unit_m: float = option(1.0, _UNIT.format("target"), low=1e-6, high=1e3)

    def __init__(self, **values: Any) -> None:
        """Written out so that a misspelt name is a ValueError with a suggestion."""
        check_names(values, options(self))
        self.__dict__.update(values)
        check_fields(self)
        for side in SIDES:
            near_m, far_m = (getattr(self, f"{side}_{end}_range_m") for end in ("min", "max"))
            if 0 < far_m <= near_m:
                raise ValueError(f"{side}_max_range_m must be above {side}_min_range_m, or 0")
