"""Which motions the touching surfaces resist."""

from dataclasses import dataclass

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Points, Transform
from pcreg_ros.geometry.transforms import perturb, rigid

CLEAR_RESISTANCE = 0.45  # of a surface that faces the motion to within about 45 degrees


@dataclass(frozen=True)
class Stiffness:
    shares: Floats  # weakest first: squared movement across the surfaces, over all squared movement
    clear_shares: Floats  # the same, of only those surfaces that plainly face the motion
    motions: Floats  # unit rows: the shift of the overlap's centre, and the turn about it times its radius
    centre_m: Floats
    radius_m: float
    samples: int

    @classmethod
    def of(
        cls, points: Points, normals: Points, other_normals: Points, freedoms: Floats, scale_m: float
    ) -> "Stiffness":
        """A generalised eigenproblem, within the span of the rows of `freedoms`.

        Each product takes one normal from either cloud, so their independent noise adds nothing.
        """
        if len(points) < len(freedoms):
            nothing = np.zeros(len(freedoms))
            return cls(nothing, nothing, freedoms, np.zeros(3), scale_m, 0)
        arms = points - points.mean(0)
        rows, other_rows = jacobian(arms, normals), jacobian(arms, other_normals)
        resisted = rows.T @ other_rows / len(arms)
        spread = arms.T @ arms / len(arms)
        radius_m = np.sqrt(spread.trace() + scale_m**2)
        moved = np.eye(6)
        moved[3:, 3:] = radius_m**2 * np.eye(3) - spread
        whiten = np.linalg.solve(np.linalg.cholesky(freedoms @ moved @ freedoms.T), freedoms)
        shares, vectors = np.linalg.eigh(whiten @ (resisted + resisted.T) @ whiten.T / 2)
        motions = vectors.T @ whiten
        resistance = (rows @ motions.T) * (other_rows @ motions.T)
        clear_shares = np.where(resistance > CLEAR_RESISTANCE, resistance, 0).mean(0)
        motions[:, 3:] *= radius_m
        motions /= np.linalg.norm(motions, axis=1, keepdims=True)
        return cls(np.maximum(shares, 0), clear_shares, motions, points.mean(0), float(radius_m), len(points))

    def pushed(self, T: Transform, motion: Floats) -> Transform:
        """The pose, moved by one of the motions times a length."""
        step = motion / np.repeat([1, self.radius_m], 3)
        return perturb(rigid(None, self.centre_m), step) @ rigid(None, -self.centre_m) @ T


def jacobian(arms: Floats, normals: Floats) -> Floats:
    """Of each point's movement along its normal, by a shift and a turn. numpy's cross is slow on so few."""
    (x, y, z), (a, b, c) = arms.T, normals.T
    return np.column_stack([normals, y * c - z * b, z * a - x * c, x * b - y * a])
