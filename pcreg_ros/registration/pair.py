"""Two clouds at one shared scale."""

from dataclasses import dataclass

import numpy as np

from pcreg_ros.geometry.arrays import Transform
from pcreg_ros.geometry.surface import Surface
from pcreg_ros.geometry.transforms import rigid
from pcreg_ros.registration.cloud import Cloud

SCALE_STEPS_PER_OCTAVE = 6  # a rounded scale lets a cloud that is used again keep its surfaces


@dataclass(frozen=True)
class Pair:
    """Surfaces, and every pose between them, are in the clouds' centred frames."""

    source: Cloud
    target: Cloud
    scale_m: float

    @classmethod
    def of(cls, source: Cloud, target: Cloud, scale_m: float | None = None) -> "Pair":
        octaves = np.log2(scale_m or (source.scale_m * target.scale_m) ** 0.5)
        return cls(source, target, 2 ** (round(octaves * SCALE_STEPS_PER_OCTAVE) / SCALE_STEPS_PER_OCTAVE))

    @property
    def clouds(self) -> tuple[Cloud, Cloud]:
        return self.source, self.target

    def support_of(self, side: int) -> Surface:
        return self.clouds[side].surfaces(self.scale_m)[1]

    @property
    def fine(self) -> tuple[Surface, Surface]:
        return self.source.surfaces(self.scale_m)[0], self.target.surfaces(self.scale_m)[0]

    @property
    def support(self) -> tuple[Surface, Surface]:
        return self.support_of(0), self.support_of(1)

    def centred(self, T_target_source: Transform) -> Transform:
        return rigid(None, -self.target.centre_m) @ T_target_source @ rigid(None, self.source.centre_m)

    def uncentred(self, T_centred: Transform) -> Transform:
        return rigid(None, self.target.centre_m) @ T_centred @ rigid(None, -self.source.centre_m)
