"""What a model hands to the engine."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from pcreg_ros.geometry.arrays import Mask, Points, Transform, dots
from pcreg_ros.geometry.transforms import apply, rigid

INLIER_DISTANCE = 1.2  # in the network's units, which is about how far apart its points are


@dataclass(frozen=True)
class Proposal:
    """Poses, best first, and the matches behind them: in metres, in the surfaces' frames."""

    poses: list[Transform]
    source_matches: Points
    target_matches: Points
    unit_m: float

    @classmethod
    def of(
        cls, rotations: Tensor, translations: Tensor, source: Tensor, target: Tensor, unit_m: float
    ) -> "Proposal":
        """From tensors whose lengths are in the network's units."""
        # Float32 leaves a rotation slightly skewed, which matters at map coordinates.
        u, _, vh = np.linalg.svd(rotations.cpu().double().numpy())
        shifts_m, source_m, target_m = (x.cpu().numpy() * unit_m for x in (translations, source, target))
        return cls([rigid(R, t) for R, t in zip(u @ vh, shifts_m, strict=True)], source_m, target_m, unit_m)

    def inliers(self, T: Transform) -> int:
        return int(np.count_nonzero(self.agreeing(T)))

    def agreeing(self, T: Transform) -> Mask:
        """The matches that a pose explains."""
        errors_m = apply(T, self.source_matches) - self.target_matches
        agrees: Mask = dots(errors_m, errors_m) < (INLIER_DISTANCE * self.unit_m) ** 2
        return agrees
