"""Planes fitted to neighbourhoods of points."""

from dataclasses import dataclass

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Indices, Mask, Points, dots, kernel

THICKNESS, WIDTH, LENGTH = 3, 4, 5  # the columns of a plane's row, after its normal
MIN_WIDTH = 0.3  # of a plane's length; a narrower one is a scan line, whose normal says little
MIN_ACROSS = 5  # points of other scan lines that must share a plane; fewer do so by chance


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

    @property
    def roughness(self) -> Floats:
        """Near 0 for a clean plane, and near 1 for foliage or a corner."""
        return self.thickness_m / (self.width_m + 1e-20)

    @property
    def is_wide(self) -> Mask:
        return self.width_m > MIN_WIDTH * self.length_m

    def covers(self, offsets_m: Points) -> Mask:
        """Whether a point at this offset lies over each plane, and not beyond its edge."""
        covered: Mask = dots(offsets_m, offsets_m) - dots(offsets_m, self.normals) ** 2 < self.length_m**2
        return covered


@kernel
def fit_planes(points: Points, neighbours: Indices) -> Floats:
    """The rows of `Planes`, by principal components. A neighbour of -1 is missing."""
    planes = np.empty((len(neighbours), 6), np.float32)
    for i in range(len(neighbours)):
        n = x = y = z = xx = yy = zz = xy = xz = yz = np.float64(0)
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


@kernel
def across_lines(points: Points, lines: Indices, others: Indices, tolerance_m: float) -> Indices:
    """For each piece of scan line: those of `others` that lie with it in one plane, and -1 for the rest.

    A line leaves a plane one angle free. Each other point proposes one, and the best supported wins.
    """
    kept = np.full(others.shape, -1, np.int32)
    sideways = np.empty((others.shape[1], 3))  # each other point's offset, at right angles to the line
    for i in range(len(lines)):
        centre = lines[i, 0]
        one_end = lines[i, -1] if lines[i, -1] >= 0 else centre  # neighbours come nearest first
        other_end, length_m = centre, 0.0
        for j in lines[i]:
            apart_m = np.sqrt(
                sum_of_squares(
                    points[j, 0] - points[one_end, 0],
                    points[j, 1] - points[one_end, 1],
                    points[j, 2] - points[one_end, 2],
                )
            )
            if j >= 0 and apart_m > length_m:
                other_end, length_m = j, apart_m
        ux = (points[other_end, 0] - points[one_end, 0]) / length_m
        uy = (points[other_end, 1] - points[one_end, 1]) / length_m
        uz = (points[other_end, 2] - points[one_end, 2]) / length_m
        candidates = 0
        for j in others[i]:
            x, y, z = (
                points[j, 0] - points[centre, 0],
                points[j, 1] - points[centre, 1],
                points[j, 2] - points[centre, 2],
            )
            along_m = x * ux + y * uy + z * uz
            x, y, z = x - along_m * ux, y - along_m * uy, z - along_m * uz
            if j >= 0 and sum_of_squares(x, y, z) > (5 * tolerance_m) ** 2:
                sideways[candidates, 0], sideways[candidates, 1], sideways[candidates, 2] = x, y, z
                kept[i, candidates] = j
                candidates += 1
        best, most = 0, 0
        for a in range(candidates):
            support = 0
            for b in range(candidates):
                if _off_plane_m(sideways, a, b) < tolerance_m:
                    support += 1
            if support > most:
                best, most = a, support
        for b in range(candidates):
            if most < MIN_ACROSS or _off_plane_m(sideways, best, b) >= tolerance_m:
                kept[i, b] = -1
    return kept


@kernel
def sum_of_squares(x: float, y: float, z: float) -> float:
    return x * x + y * y + z * z


@kernel
def _off_plane_m(sideways: Floats, a: int, b: int) -> float:
    """How far offset b is from the plane through the line and offset a."""
    ax, ay, az = sideways[a, 0], sideways[a, 1], sideways[a, 2]
    bx, by, bz = sideways[b, 0], sideways[b, 1], sideways[b, 2]
    cross = sum_of_squares(ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx)
    return float(np.sqrt(cross / sum_of_squares(ax, ay, az)))
