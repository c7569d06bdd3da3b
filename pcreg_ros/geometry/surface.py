"""A voxelised cloud with its tree and normals, each computed at most once."""

from dataclasses import dataclass

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Indices, Points, kernel
from pcreg_ros.geometry.neighbours import KdTree
from pcreg_ros.geometry.voxels import voxelise

PLANE_NEIGHBOURS = 10
THICKNESS, WIDTH, LENGTH = 3, 4, 5  # the columns of a plane's row, after its normal
SPARSE_POINTS = 1024  # a cloud this small has nothing to spare, so only duplicates are merged


@dataclass(frozen=True)
class Planes:
    """The planes fitted around some points. Their extents are standard deviations."""

    rows: Floats  # (N, 6), for kernels: the fields below, in order

    @property
    def normals(self) -> Points:
        """Of unit length, and either sign."""
        return self.rows[:, :3]

    @property
    def thickness_m(self) -> Floats:
        return self.rows[:, THICKNESS]

    @property
    def width_m(self) -> Floats:
        return self.rows[:, WIDTH]

    @property
    def length_m(self) -> Floats:
        return self.rows[:, LENGTH]


class Surface:
    def __init__(self, points: Points, voxel_m: float) -> None:
        self.voxel_m = voxel_m
        self.points = voxelise(points, voxel_m if len(points) > SPARSE_POINTS else voxel_m / 100)
        self.tree = KdTree(self.points)
        self._planes = np.zeros((len(self.points), 6), np.float32)
        self._fitted = np.zeros(len(self.points), bool)

    def planes(self, indices: Indices) -> Planes:
        """Fitted on demand: ICP touches only a small part of a fine surface."""
        missing = indices[~self._fitted[indices]]
        if len(missing):
            neighbours, _ = self.tree.query(self.points.take(missing, 0), PLANE_NEIGHBOURS)
            self._planes[missing] = _fit_planes(self.points, neighbours)
            self._fitted[missing] = True
        return Planes(self._planes.take(indices, 0))

    @property
    def all_planes(self) -> Planes:
        return self.planes(np.arange(len(self.points)))


@kernel
def _fit_planes(points: Points, neighbours: Indices) -> Floats:
    planes = np.empty((len(neighbours), 6), np.float32)
    for i in range(len(neighbours)):
        n = x = y = z = xx = yy = zz = xy = xz = yz = 0.0
        first = neighbours[i, 0]
        for k in range(neighbours.shape[1]):
            j = neighbours[i, k]
            if j >= 0:
                a = np.float64(points[j, 0] - points[first, 0])
                b = np.float64(points[j, 1] - points[first, 1])
                c = np.float64(points[j, 2] - points[first, 2])
                n, x, y, z = n + 1, x + a, y + b, z + c
                xx, yy, zz = xx + a * a, yy + b * b, zz + c * c
                xy, xz, yz = xy + a * b, xz + a * c, yz + b * c
        x, y, z = x / n, y / n, z / n
        xx, yy, zz = xx / n - x * x, yy / n - y * y, zz / n - z * z
        xy, xz, yz = xy / n - x * y, xz / n - x * z, yz / n - y * z
        # Eigenvalues of a symmetric 3 x 3 matrix, from the trigonometric solution of its cubic.
        mean = (xx + yy + zz) / 3
        p, q, r = xx - mean, yy - mean, zz - mean
        radius = np.sqrt((p * p + q * q + r * r + 2 * (xy * xy + xz * xz + yz * yz)) / 6) + 1e-60
        det = p * (q * r - yz * yz) - xy * (xy * r - yz * xz) + xz * (xy * yz - q * xz)
        angle = np.arccos(min(max(det / (2 * radius**3), -1.0), 1.0)) / 3
        high = mean + 2 * radius * np.cos(angle)
        low = mean + 2 * radius * np.cos(angle + 2 * np.pi / 3)
        # The normal is across any two rows of the matrix less `low`; take the best-conditioned.
        p, q, r = xx - low, yy - low, zz - low
        normal, longest = (0.0, 0.0, 1.0), 0.0
        for cross in (
            (xy * yz - xz * q, xz * xy - p * yz, p * q - xy * xy),
            (xy * r - xz * yz, xz * xz - p * r, p * yz - xy * xz),
            (q * r - yz * yz, yz * xz - xy * r, xy * yz - q * xz),
        ):
            length = np.sqrt(cross[0] ** 2 + cross[1] ** 2 + cross[2] ** 2)
            if length > longest:
                normal, longest = (cross[0] / length, cross[1] / length, cross[2] / length), length
        variances = (low, 3 * mean - high - low, high)
        for axis in range(3):
            planes[i, axis] = normal[axis]
            planes[i, THICKNESS + axis] = np.sqrt(max(variances[axis], 0.0))
    return planes
