"""Placed scans merged into one cloud, with a mean point and intensity for each voxel."""

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Points
from pcreg_ros.geometry.voxels import cell_keys, occupied_cells
from pcreg_ros.io.point_cloud import PointCloud

MIN_BATCH = 500_000  # points that wait to be merged; or a quarter of the map's, so that merging stays linear


class DenseMap:
    def __init__(self, voxel_m: float) -> None:
        self.voxel_m = voxel_m
        self._merged = np.zeros((0, 5), np.float32)  # x, y, z, intensity and the scans that saw it
        self._waiting: list[Floats] = []
        self._has_intensity = False

    def add(self, points: Points, intensities: Floats | None) -> None:
        centroids, firsts = occupied_cells(points, self.voxel_m)
        rows = np.ones((len(centroids), 5), np.float32)
        rows[:, :3] = centroids
        rows[:, 3] = 0 if intensities is None else np.nan_to_num(intensities[firsts])
        self._has_intensity |= intensities is not None
        self._waiting.append(rows)
        if sum(map(len, self._waiting)) > max(MIN_BATCH, len(self._merged) // 4):
            self._merge()

    def cloud(self) -> PointCloud:
        self._merge()
        names = ("x", "y", "z", "intensity") if self._has_intensity else ("x", "y", "z")
        return PointCloud.from_columns(dict(zip(names, self._merged.T, strict=False)))

    def _merge(self) -> None:
        rows, self._waiting = np.concatenate([self._merged, *self._waiting]), []
        _, cell_of_row = np.unique(cell_keys(rows, self.voxel_m), return_inverse=True)
        scans = np.bincount(cell_of_row, rows[:, 4])
        means = [
            np.bincount(cell_of_row, rows[:, column] * rows[:, 4].astype(float)) / scans
            for column in range(4)
        ]
        self._merged = np.column_stack([*means, scans]).astype(np.float32)
