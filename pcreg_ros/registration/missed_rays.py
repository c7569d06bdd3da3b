"""Rays that hit nothing, which some drivers and simulators report as points at the maximum range.

They form a shell that moves with the sensor, and that fits itself best if the sensor has not moved.
"""

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Mask, Points, kernel
from pcreg_ros.geometry.voxels import thin

SAMPLES = 1024
MIN_SHELL_SAMPLES = 12  # about 1% of the cloud; less does no harm
THICKNESS = 0.003  # of the radius, either way: some add their noise to it
MARGIN = 0.015  # of the radius, for the error of a fitted centre
CONTRAST = 3  # to a layer four times as thick just inside it
MAX_OFFSET = 0.25  # of the radius: the cloud may be in the frame of the robot's base
MIN_DEPTH = 0.006  # of the radius: a flatter layer is a far wall, or the last scan line on level ground
WIDER_LAYERS = (0.03, 0.02, 0.01)  # of the radius
MAX_REACH_M = 1e12  # leaves out NaN too
FIT_ROUNDS = 3  # a better centre picks better points


def inside_shell(points: Points) -> tuple[Floats, float]:
    """The centre and the radius of a ball that holds the true returns. It is endless if no ray missed."""
    some = thin(points, SAMPLES).astype(float)
    reach_m = np.abs(some) @ np.ones(3)
    some = some[(reach_m > 0) & (reach_m < MAX_REACH_M)]
    if len(some) < 4 * MIN_SHELL_SAMPLES:
        return np.zeros(3), np.inf
    for centre_m in (np.zeros(3), _fitted_centre(some)):
        if radius_m := _shell_radius_m(some, centre_m):
            return centre_m, radius_m * (1 - MARGIN)
    return np.zeros(3), np.inf


@kernel
def _ranges_m(points: Points, centre_m: Floats) -> Floats:
    ranges_m = np.empty(len(points))
    for i in range(len(points)):
        x, y, z = points[i, 0] - centre_m[0], points[i, 1] - centre_m[1], points[i, 2] - centre_m[2]
        ranges_m[i] = np.sqrt(x * x + y * y + z * z)
    return ranges_m


def _shell_radius_m(points: Points, centre_m: Floats) -> float | None:
    """Of the outermost layer, if that is thin and crowded, and has a scene inside it."""
    unsorted_m = _ranges_m(points, centre_m)
    ranges_m = np.sort(unsorted_m)
    radius_m = float(ranges_m[-MIN_SHELL_SAMPLES // 2])
    below, inner, outer = np.searchsorted(ranges_m, radius_m * (1 + THICKNESS * np.array([-10, -2, 1])))
    crowded = outer - inner >= MIN_SHELL_SAMPLES + CONTRAST * (inner - below)
    around_origin = np.linalg.norm(centre_m) < MAX_OFFSET * radius_m
    if not (crowded and around_origin and below >= MIN_SHELL_SAMPLES):
        return None
    shell = points[np.abs(unsorted_m / radius_m - 1) < 2 * THICKNESS]
    depth_m = np.sqrt(abs(np.linalg.eigvalsh(np.cov(shell.T))[0]))
    return radius_m if depth_m > MIN_DEPTH * radius_m else None


@kernel
def _fitted_centre(points: Points) -> Floats:
    """Of the sphere through the farthest points."""
    centre_m: Floats = np.zeros(3)
    for _ in range(FIT_ROUNDS):
        ranges_m = _ranges_m(points, centre_m)
        centre_m = _sphere_centre(points, ranges_m >= _nth_greatest(ranges_m, 3 * MIN_SHELL_SAMPLES))
    # The farthest are a small cap, which fixes the centre poorly if the ranges are noisy.
    for thickness in WIDER_LAYERS:
        ranges_m = _ranges_m(points, centre_m)
        centre_m = _sphere_centre(
            points, ranges_m >= (1 - thickness) * _nth_greatest(ranges_m, MIN_SHELL_SAMPLES)
        )
    return centre_m


@kernel
def _nth_greatest(values: Floats, n: int) -> float:
    greatest = np.zeros(n)  # least first
    for value in values:
        if value > greatest[0]:
            slot = 1
            while slot < n and greatest[slot] < value:
                greatest[slot - 1] = greatest[slot]
                slot += 1
            greatest[slot - 1] = value
    return float(greatest[0])


@kernel
def _sphere_centre(points: Points, chosen: Mask) -> Floats:
    """|p|^2 = 2 c.p + k is linear in c and k."""
    products, sums, row = np.zeros((4, 4)), np.zeros(4), np.ones(4)
    for i in range(len(points)):
        if chosen[i]:
            row[0], row[1], row[2] = 2 * points[i, 0], 2 * points[i, 1], 2 * points[i, 2]
            for a in range(4):
                sums[a] += row[a] * (points[i, 0] ** 2 + points[i, 1] ** 2 + points[i, 2] ** 2)
                for b in range(4):
                    products[a, b] += row[a] * row[b]
    for a in range(4):  # the points may lie in a plane
        products[a, a] = products[a, a] * (1 + 1e-10) + 1e-30
    centre_m: Floats = np.linalg.solve(products, sums)[:3].copy()
    return centre_m
