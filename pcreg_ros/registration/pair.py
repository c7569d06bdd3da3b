"""Two clouds at one shared scale."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Transform
from pcreg_ros.geometry.surface import Surface
from pcreg_ros.geometry.transforms import rigid
from pcreg_ros.geometry.voxels import thin
from pcreg_ros.registration.cloud import Cloud
from pcreg_ros.registration.planar import ScanPlanes

SCALE_STEPS_PER_OCTAVE = 6  # a rounded scale lets a cloud that is used again keep its surfaces
PROBES = 64  # points on which two poses are compared


@dataclass(frozen=True)
class Pair:
    """Surfaces, and every pose between them, are in the clouds' centred frames."""

    source: Cloud
    target: Cloud
    scale_m: float
    scan_planes: ScanPlanes | None = None  # if the clouds were raised from planar scans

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

    @property
    def planar(self) -> bool:
        return self.scan_planes is not None

    @property
    def freedoms(self) -> Floats:
        """Rows: the motions that the pose has to be found in."""
        return self.scan_planes.freedoms if self.scan_planes else np.eye(6)

    def mirrored(self) -> "Pair":
        """With the source reflected through its frame's origin."""
        return replace(self, source=Cloud(-self.source.points, -self.source.centre_m))

    def constrain(self, T: Transform) -> Transform:
        return self.scan_planes.constrain(T) if self.scan_planes else T

    def centred(self, T_target_source: Transform) -> Transform:
        return rigid(None, -self.target.centre_m) @ T_target_source @ rigid(None, self.source.centre_m)

    def uncentred(self, T_centred: Transform) -> Transform:
        return rigid(None, self.target.centre_m) @ T_centred @ rigid(None, -self.source.centre_m)

    def distance(self, T: Transform, T_other: Transform) -> float:
        return float(self.distances(T, [T_other])[0])

    def distances(self, T: Transform, others: Sequence[Transform]) -> Floats:
        """How far from where T puts the smaller cloud each other pose does: an RMS in scales."""
        poses = np.stack([T, *others])
        if not self.source_is_smaller:
            poses = np.linalg.inv(poses)
        changes = poses[1:, :3] - poses[0, :3]
        squares: Floats = ((changes @ self._moments) * changes).sum((1, 2))
        distances: Floats = np.sqrt(np.abs(squares)) / self.scale_m
        return distances

    @property
    def source_is_smaller(self) -> bool:
        return self.source.scale_m <= self.target.scale_m

    @cached_property
    def _moments(self) -> Floats:
        """The mean of p p^T, over homogeneous points p of the smaller cloud."""
        smaller = self.source if self.source_is_smaller else self.target
        points = thin(smaller.surfaces(self.scale_m).support.points, PROBES)
        rows = np.column_stack([points, np.ones(len(points))])
        moments: Floats = rows.T @ rows / len(rows)
        return moments
