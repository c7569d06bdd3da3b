"""Poses with their covariance, which is along the parent's axes and about the child's origin, as in ROS."""

from dataclasses import dataclass

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Transform
from pcreg_ros.geometry.transforms import difference, invert, move_covariance, propagate, turn_both

GATE = 22.5  # the chi-square that six degrees of freedom exceed one time in a thousand


def variances(shift_m: float, turn_rad: float) -> Floats:
    """The covariance of these deviations along and about every axis."""
    return np.diag([shift_m**2] * 3 + [turn_rad**2] * 3)


@dataclass(frozen=True)
class UncertainPose:
    T: Transform
    covariance: Floats

    @classmethod
    def exact(cls, T: Transform) -> "UncertainPose":
        return cls(T, np.zeros((6, 6)))

    def __matmul__(self, other: "UncertainPose") -> "UncertainPose":
        """For independent errors."""
        own = move_covariance(self.covariance, self.T[:3, :3] @ other.T[:3, 3])
        return UncertainPose(self.T @ other.T, own + propagate(turn_both(self.T), other.covariance))

    def inverse(self) -> "UncertainPose":
        T = invert(self.T)
        return UncertainPose(T, propagate(turn_both(T), move_covariance(self.covariance, -self.T[:3, 3])))

    def widened(self, covariance: Floats) -> "UncertainPose":
        return UncertainPose(self.T, self.covariance + covariance)

    def chi_square(self, T: Transform) -> float:
        delta = difference(T, self.T)
        return float(delta @ np.linalg.solve(self.covariance, delta))

    def agrees_with(self, other: "UncertainPose") -> bool:
        return self.widened(other.covariance).chi_square(other.T) < GATE

    def deviation_m(self, radius_m: float = 0.0) -> float:
        """Of a point this far from the child's origin, in its worst direction at most."""
        shift, turn = (
            np.linalg.eigvalsh(block)[-1] for block in (self.covariance[:3, :3], self.covariance[3:, 3:])
        )
        return float(np.sqrt(abs(shift) + radius_m**2 * abs(turn)))
