"""A large cloud sorted into blocks, so that a part of it costs only as much as that part."""

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Points
from pcreg_ros.geometry.voxels import cell_keys, voxelise


class Blocks:
    def __init__(self, points: Points, block_m: float) -> None:
        keys = cell_keys(points, block_m)
        order = np.argsort(keys)
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        self._blocks = np.split(points.take(order, 0), starts[1:])
        self._middles_m = (np.floor(points[order[starts]] / block_m) + 0.5) * block_m
        self._reach_m = block_m * np.sqrt(3) / 2
        self._thinned: dict[tuple[int, float], Points] = {}

    def near(self, middle_m: Floats, radius_m: float, voxel_m: float) -> Points:
        """At least the points in a ball, voxelised. Each block is voxelised once for each size."""
        touched = np.flatnonzero(
            np.linalg.norm(self._middles_m - middle_m, axis=1) < radius_m + self._reach_m
        )
        for block in touched.tolist():
            if (block, voxel_m) not in self._thinned:
                self._thinned[block, voxel_m] = voxelise(self._blocks[block], voxel_m)
        return np.concatenate(
            [self._blocks[0][:0], *(self._thinned[block, voxel_m] for block in touched.tolist())]
        )
