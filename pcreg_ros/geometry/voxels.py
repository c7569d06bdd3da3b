"""Voxel grids, and the voxel size that suits a cloud."""

from functools import lru_cache

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Indices, Points, kernel

AXIS_CELLS = 1 << 21  # three cell indices share one 64-bit key
GOLDEN_RATIO = (5**0.5 - 1) / 2
SCALE_CELLS = 768  # the engine's unit of length is the voxel size at which a cloud fills this many
SCALE_SAMPLE = 8192  # ten points for each cell
MIN_POINTS_PER_CELL = 3  # keeps the cells of a sparse cloud wider than its gaps


def voxelise(points: Points, voxel_m: float) -> Points:
    centroids, _ = occupied_cells(points, voxel_m)
    return centroids


def cell_keys(points: Points, voxel_m: float) -> Indices:
    """One number for each point's cell. Points over a million cells from the origin share the outermost."""
    keys = np.zeros(len(points), np.int64)
    for axis in range(3):
        cells = np.floor(points[:, axis] / voxel_m).clip(-AXIS_CELLS // 2, AXIS_CELLS // 2 - 1)
        keys = keys * AXIS_CELLS + cells.astype(np.int64) + AXIS_CELLS // 2
    return keys


@kernel
def occupied_cells(points: Points, voxel_m: float) -> tuple[Points, Indices]:
    """The centroid of each, and the index of its first point, in order of first visit.

    Points over a million cells from the origin are left out.
    """
    bits = 4
    while (1 << bits) < 1.5 * len(points):
        bits += 1
    cell_of_slot = np.full(1 << bits, -1, np.int32)
    keys = np.empty(len(points), np.int64)
    firsts = np.empty(len(points), np.int32)
    sums = np.empty((len(points), 4), np.float64)
    cells, cell, last_key = 0, 0, -1
    for i in range(len(points)):
        x = points[i, 0] / voxel_m + AXIS_CELLS // 2
        y = points[i, 1] / voxel_m + AXIS_CELLS // 2
        z = points[i, 2] / voxel_m + AXIS_CELLS // 2
        if min(x, y, z) < 0 or max(x, y, z) >= AXIS_CELLS:
            continue
        key = (int(x) * AXIS_CELLS + int(y)) * AXIS_CELLS + int(z)
        if key != last_key:  # successive returns mostly share a cell
            slot = (key * 0x1E3779B97F4A7C15 >> (63 - bits)) & ((1 << bits) - 1)
            while cell_of_slot[slot] >= 0 and keys[cell_of_slot[slot]] != key:
                slot = (slot + 1) & ((1 << bits) - 1)
            if cell_of_slot[slot] < 0:
                cell_of_slot[slot], keys[cells], firsts[cells] = cells, key, i
                for axis in range(4):
                    sums[cells, axis] = 0
                cells += 1
            cell, last_key = cell_of_slot[slot], key
        for axis in range(3):
            sums[cell, axis] += points[i, axis]
        sums[cell, 3] += 1
    centroids = np.empty((cells, 3), np.float32)
    for cell in range(cells):
        for axis in range(3):
            centroids[cell, axis] = sums[cell, axis] / sums[cell, 3]
    return centroids, firsts[:cells].copy()


def spread_indices(length: int, count: int) -> Indices:
    """At most `count` indices, evenly spread but with no period that could follow a scan pattern."""
    if length <= count:
        return np.arange(length)
    indices: Indices = (_jittered_steps(count) * length).astype(int)
    return indices


@lru_cache(maxsize=32)
def _jittered_steps(count: int) -> Floats:
    steps = np.arange(count, dtype=float)
    shares: Floats = (steps + steps * GOLDEN_RATIO % 1) / count
    return shares


def thin(points: Points, count: int) -> Points:
    kept: Points = points if len(points) <= count else points.take(spread_indices(len(points), count), 0)
    return kept


def natural_scale(points: Points) -> float:
    """The voxel size at which a centred cloud fills about SCALE_CELLS cells; 0 if it has no extent."""
    sample = thin(points, SCALE_SAMPLE)
    reach_m = np.abs(sample[:, 0]) + np.abs(sample[:, 1]) + np.abs(sample[:, 2])
    if not reach_m.any():
        return 0.0
    voxel_m = float(np.median(reach_m[reach_m > 0])) / 10
    distinct = len(voxelise(sample, voxel_m / 100))
    wanted = max(min(SCALE_CELLS, distinct / MIN_POINTS_PER_CELL), 1)
    for _ in range(5):  # a surface's cell count falls with the square of the size
        excess = len(voxelise(sample, voxel_m)) / wanted
        voxel_m *= excess**0.55
        if abs(excess - 1) < 0.2:
            break
    return voxel_m
