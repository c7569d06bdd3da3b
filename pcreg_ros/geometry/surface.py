"""A voxelised cloud with its tree and normals, each computed at most once."""

from functools import cached_property

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Indices, Mask, Points
from pcreg_ros.geometry.neighbours import KdTree
from pcreg_ros.geometry.planes import LENGTH, MIN_WIDTH, WIDTH, Planes, across_lines, fit_planes
from pcreg_ros.geometry.voxels import occupied_cells, spread_indices, thin

PLANE_NEIGHBOURS = 10  # about the ring of voxels around a point
SPARSE_POINTS = 1024  # a cloud this small has nothing to spare, so only duplicates are merged
LINE_NEIGHBOURS = 20
LINE_STRIDE = 3  # in voxels, as are the next two: neighbours this sparse reach the next scan line
LINE_TOLERANCE = 0.2
MAIN_PLANE_TOLERANCE = 0.5
MAIN_PLANE_SAMPLES = 64  # a plane worth thinning gets a dozen
MAIN_PLANE_COSINE = 0.98  # 11 degrees
MAIN_PLANE_RATIO = 0.6  # to all other points, in a balanced sample
MIN_MAIN_PLANE_POINTS = 200  # still enough to fix its height and tilt


class Surface:
    """Planes are fitted on demand, since ICP touches only a small part of a fine surface."""

    def __init__(self, points: Points, voxel_m: float) -> None:
        self.voxel_m = voxel_m
        self.points, self.firsts = occupied_cells(
            points, voxel_m if len(points) > SPARSE_POINTS else voxel_m / 100
        )
        self.tree = KdTree(self.points)
        count = len(self.points)
        self._neighbours = np.empty((count, PLANE_NEIGHBOURS), np.int32)
        self._local, self._has_local = np.empty((count, 6), np.float32), np.zeros(count, bool)
        self._planes, self._has_plane = np.empty((count, 6), np.float32), np.zeros(count, bool)

    def local_planes(self, indices: Indices) -> Planes:
        """Through each point's nearest neighbours, even where those are one scan line."""
        missing = indices[~self._has_local[indices]]
        if len(missing):
            neighbours, _ = self.tree.query(self.points.take(missing, 0), PLANE_NEIGHBOURS)
            self._neighbours[missing] = neighbours
            self._local[missing] = fit_planes(self.points, neighbours)
            self._has_local[missing] = True
        return Planes(self._local.take(indices, 0))

    @property
    def all_local_planes(self) -> Planes:
        return self.local_planes(np.arange(len(self.points)))

    def planes(self, indices: Indices) -> Planes:
        """As `local_planes`, but a lone scan line's plane is fitted through the lines beside it."""
        missing = indices[~self._has_plane[indices]]
        if len(missing):
            rows = self.local_planes(missing).rows
            on_line = rows[:, WIDTH] < MIN_WIDTH * rows[:, LENGTH]
            if on_line.any():
                rows[on_line] = self._fit_across_lines(missing[on_line])
            self._planes[missing] = rows
            self._has_plane[missing] = True
        return Planes(self._planes.take(indices, 0))

    def partners(self, points: Points, planes: Planes, reach_m: float) -> Indices:
        """The nearest point to each, or -1. A point whose own plane spans several scan lines looks as far."""
        partners = self.tree.nearest(points, reach_m)
        span_m = 2 * planes.width_m
        lonely = np.flatnonzero((partners < 0) & (span_m > reach_m))
        if len(lonely):
            found, distances_m = self.tree.query(points.take(lonely, 0), 1, float(span_m.max()))
            partners[lonely] = np.where(distances_m[:, 0] < span_m[lonely], found[:, 0], -1)
        return partners

    @cached_property
    def on_main_plane(self) -> Mask:
        """The points of the largest plane, such as a floor or a road."""
        chosen = spread_indices(len(self.points), MAIN_PLANE_SAMPLES)
        points, normals = self.points.take(chosen, 0), self.planes(chosen).normals
        tolerance_m = MAIN_PLANE_TOLERANCE * self.voxel_m
        heights_m = normals @ points.T
        # One point's normal is too rough to carry far, so the first tolerance is wider.
        coplanar = np.abs(heights_m - heights_m.diagonal()[:, None]) < 4 * tolerance_m
        coplanar &= np.abs(normals @ normals.T) > MAIN_PLANE_COSINE
        members = points[coplanar[coplanar.sum(1).argmax()]]
        some = thin(self.points, 8 * MAIN_PLANE_SAMPLES)
        members = np.concatenate([members[:1], some[_distances_m(some, members) < tolerance_m]])
        on_plane: Mask = _distances_m(self.points, members) < tolerance_m
        return on_plane

    @cached_property
    def balanced(self) -> Indices:
        """All points but most of the main plane's, which would outvote the few things that fix the pose."""
        kept, main = ~self.on_main_plane, np.flatnonzero(self.on_main_plane)
        wanted = max(round(MAIN_PLANE_RATIO * np.count_nonzero(kept)), MIN_MAIN_PLANE_POINTS)
        kept[main[spread_indices(len(main), wanted)]] = True
        return np.flatnonzero(kept)

    def sample(self, count: int) -> Indices:
        """At most `count` of the balanced points."""
        return self.balanced[spread_indices(len(self.balanced), count)]

    def _fit_across_lines(self, indices: Indices) -> Floats:
        sparse, tree = self._sparse
        found, _ = tree.query(self.points.take(indices, 0), LINE_NEIGHBOURS)
        lines, others = self._neighbours[indices], np.where(found < 0, -1, sparse[found])
        beside = across_lines(self.points, lines, others, LINE_TOLERANCE * self.voxel_m)
        return fit_planes(self.points, np.hstack([lines, beside]))

    @cached_property
    def _sparse(self) -> tuple[Indices, KdTree]:
        _, firsts = occupied_cells(self.points, LINE_STRIDE * self.voxel_m)
        return firsts, KdTree(self.points.take(firsts, 0))


def _distances_m(points: Points, members: Points) -> Floats:
    """From the plane that best fits `members`."""
    everyone = np.arange(len(members), dtype=np.int32)[None]
    normal = Planes(fit_planes(members, everyone)).normals[0]
    distances_m: Floats = np.abs(points @ normal - (members @ normal).mean())
    return distances_m
