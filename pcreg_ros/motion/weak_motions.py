"""The motions that few of a sweep's surfaces resist, such as the way along a tunnel.

Every other surface seems to resist them a little, through the error of its normal, and holds scan line
on scan line. So only the surfaces that plainly face such a motion may speak for it.
"""

from dataclasses import dataclass

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Mask, Points
from pcreg_ros.geometry.transforms import lever_jacobian
from pcreg_ros.registration.verify.stiffness import Stiffness

WEAK_SHIFT_SHARE = 0.1  # a third is the most that the weakest can have
WEAK_TURN_SHARE = 0.005  # scan lines do not hold a turn, so it is only weak where it may be free
FACING = 0.5  # of a motion goes across the surface


@dataclass(frozen=True)
class WeakMotions:
    motions: Floats  # (weak, 6), as steps of `perturb` that move the points by about a metre
    duals: Floats  # (weak, 6): how much of each motion a step holds
    facing: Mask  # (weak, samples)

    @classmethod
    def of(cls, arms_m: Points, normals: Points, is_surface: Mask, voxel_m: float) -> "WeakMotions":
        """Arms lead from the sensor to the samples, along the map's axes."""
        stiffness = Stiffness.of(
            arms_m[is_surface], normals[is_surface], normals[is_surface], np.eye(6), voxel_m
        )
        motions = (
            stiffness.motions / np.repeat([1, stiffness.radius_m], 3) @ lever_jacobian(-stiffness.centre_m).T
        )
        is_shift = np.linalg.norm(stiffness.motions[:, :3], axis=1) > np.sqrt(0.5)
        weak = stiffness.shares < np.where(is_shift, WEAK_SHIFT_SHARE, WEAK_TURN_SHARE)
        moves = motions[weak, None, :3] + np.cross(motions[weak, None, 3:], arms_m)
        facing = (np.abs((moves * normals).sum(2)) > FACING * np.linalg.norm(moves, axis=2)) & is_surface
        return cls(motions[weak], np.linalg.inv(motions).T[weak], facing)

    def silenced(self, derivatives: Floats, speaking: Mask) -> Floats:
        """(6, pairs) derivatives, less their part along each motion that a pair does not speak for."""
        kept: Floats = derivatives - self.duals.T @ np.where(speaking, 0, self.motions @ derivatives)
        return kept
