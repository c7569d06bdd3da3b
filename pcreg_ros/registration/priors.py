"""What the caller already believes about the pose."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pcreg_ros.geometry.arrays import Floats, Transform
from pcreg_ros.geometry.transforms import rigid

MAX_STRETCH = 0.02  # a rotation printed to two decimals is still a rotation


@dataclass(frozen=True)
class Priors:
    """Values of T_target_source, in the clouds' own frames."""

    guess: Transform | None = None
    candidates: tuple[Transform, ...] = ()
    guess_covariance: Floats | None = None
    only_guess: bool = False  # the network does not run if the guess fails
    is_only_place: bool = False  # a search has found that the scan fits nowhere else, however it slides

    @classmethod
    def checked(
        cls, guess: ArrayLike | None, candidates: Iterable[ArrayLike], guess_covariance: ArrayLike | None
    ) -> "Priors":
        if guess is None and guess_covariance is not None:
            raise ValueError("guess_covariance needs a guess")
        return cls(
            None if guess is None else check_pose(guess, "guess"),
            tuple(check_pose(T, "each candidate") for T in candidates),
            None if guess_covariance is None else check_covariance(guess_covariance, "guess_covariance"),
        )

    @property
    def most_trusted(self) -> Transform | None:
        if self.guess is None and self.candidates:
            return self.candidates[0]
        return self.guess


def check_pose(pose: ArrayLike, name: str) -> Transform:
    """A rigid transform, with the rounding of printed or float32 values taken out."""
    T = np.asarray(pose)
    if T.shape != (4, 4) or T.dtype.kind not in "fiu" or not np.isfinite(T).all():
        raise ValueError(f"{name} must be a 4 x 4 matrix of finite numbers")
    u, stretch, vh = np.linalg.svd(T[:3, :3].astype(float))
    is_rotation = np.abs(stretch - 1).max() <= MAX_STRETCH and np.linalg.det(u @ vh) > 0
    if not is_rotation or not np.allclose(T[3], (0, 0, 0, 1)):
        raise ValueError(f"{name} must be rigid: a rotation, a translation and a last row of 0 0 0 1")
    return rigid(u @ vh, T[:3, 3])


def check_covariance(values: ArrayLike, name: str) -> Floats:
    matrix = np.asarray(values)
    if matrix.shape != (6, 6) or matrix.dtype.kind not in "fiu" or not np.isfinite(matrix).all():
        raise ValueError(f"{name} must be a 6 x 6 matrix of finite numbers")
    covariance: Floats = (matrix + matrix.T) / 2
    extents = np.linalg.eigvalsh(covariance)
    if extents[0] < -1e-6 * extents[-1]:
        raise ValueError(f"{name} has a negative variance")
    return covariance
