"""Two clouds at one shared scale."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pcreg_ros.geometry.arrays import Points, Transform
from pcreg_ros.geometry.surface import Surface
from pcreg_ros.geometry.transforms import apply, rigid
from pcreg_ros.geometry.voxels import thin
from pcreg_ros.registration.cloud import Cloud

SCALE_STEPS_PER_OCTAVE = 6  # a rounded scale lets a cloud that is used again keep its surfaces
PROBES = 64  # points on which two poses are compared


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

    @property
    def fine(self) -> tuple[Surface, Surface]:
        return self.source.surfaces(self.scale_m).fine, self.target.surfaces(self.scale_m).fine

    @property
    def support(self) -> tuple[Surface, Surface]:
        return self.source.surfaces(self.scale_m).support, self.target.surfaces(self.scale_m).support

    def voxelised(self, voxel: float) -> tuple[Surface, Surface]:
        """Both surfaces, at a voxel size in scales."""
        return self.source.voxelised(self.scale_m, voxel), self.target.voxelised(self.scale_m, voxel)

    def centred(self, T_target_source: Transform) -> Transform:
        return rigid(None, -self.target.centre_m) @ T_target_source @ rigid(None, self.source.centre_m)

    def uncentred(self, T_centred: Transform) -> Transform:
        return rigid(None, self.target.centre_m) @ T_centred @ rigid(None, -self.source.centre_m)

    def distance(self, T: Transform, T_other: Transform) -> float:
        """How far apart two poses put the smaller cloud: an RMS in scales."""
        T_change = np.linalg.solve(T_other, T) if self.source_is_smaller else T @ np.linalg.inv(T_other)
        moved_m = apply(T_change, self._probes) - self._probes
        return float(np.sqrt(np.square(moved_m).sum() / len(moved_m))) / self.scale_m

    @property
    def source_is_smaller(self) -> bool:
        return self.source.scale_m <= self.target.scale_m

    @cached_property
    def _probes(self) -> Points:
        smaller = self.source if self.source_is_smaller else self.target
        return thin(smaller.surfaces(self.scale_m).support.points, PROBES)
