"""The covariance of a polished pose."""

import numpy as np

from pcreg_ros.geometry.arrays import Floats
from pcreg_ros.geometry.neighbours import KdTree, farthest_points
from pcreg_ros.registration.icp import Fit

PATCHES = 24  # four for each degree of freedom
FLOOR = 0.001  # in voxels, for a cloud against its own copy


def sandwich_covariance(fit: Fit, voxel_m: float) -> Floats:
    """The sandwich estimate, about the source's centre.

    Neighbouring points share their errors, so gradients are also summed over patches. Smooth errors, such as
    a warped depth image, mostly hide in the pose itself, so the verdict scales this up by a learnt factor.
    """
    seeds, _ = farthest_points(fit.points, PATCHES, np.ones(len(fit.points), bool))
    patch = KdTree(fit.points[seeds]).nearest(fit.points)
    pulls = (np.arange(PATCHES)[:, None] == patch) @ fit.gradients
    floor = (FLOOR * voxel_m) ** 2 * fit.hessian[:3, :3].trace() / len(fit.points) * fit.hessian
    by_patch, by_point = pulls.T @ pulls, fit.gradients.T @ fit.gradients + floor
    correlation = max(np.linalg.solve(by_point, by_patch).trace() / len(by_point), 1)
    inverse = np.linalg.inv(fit.hessian)
    sandwich: Floats = inverse @ (by_patch + correlation * by_point) @ inverse
    return sandwich
