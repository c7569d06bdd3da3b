"""What a sensor saw in each direction, and whether a cloud's origin is a sensor at all."""

from dataclasses import dataclass

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Points, dots, kernel
from pcreg_ros.geometry.voxels import occupied_cells, thin, voxelise

FACE_CELLS = (112, 56, 28)  # along each side of a cube around the sensor: 0.8 degrees a cell, or coarser
MAX_RAYS = 60_000  # about one for each cell
MAX_WINDOW = 4  # in cells: enough to span the 2 degrees between the lines of a 16-beam LiDAR
RANGE_MARGIN = 0.01  # of the range
MIN_RAYS_A_CELL = 2.5  # with fewer, a back surface shows through the gaps in a front one
MIN_CELLS = 40  # an origin from which the cloud is a speck is no sensor
MAX_HIDDEN_SHARE = 0.22  # a closed model hides a third of itself, and foliage or racks less than this
HIDDEN_DEPTH = 0.25  # in scales
HIDDEN_SAMPLES = 1000
CELL_RAD = 0.02
MAX_CROWDING = 8.0  # points in a far direction, to those in a near one


class RangeImage:
    """The nearest return in each cell of a cube map. It does not care how the sensor's frame is turned."""

    def __init__(self, points: Points, origin_m: Floats, face_cells: int) -> None:
        self._origin_m = origin_m
        self._nearest_m = _render(points, origin_m, face_cells)
        self._windows_m = np.zeros((self._nearest_m.size, 2), np.float32)  # each filled when first asked for

    @property
    def occupied_cells(self) -> int:
        return int(np.count_nonzero(self._nearest_m))

    def gaps_m(self, poses: Floats, points: Points) -> Floats:
        """(poses, points): how far each moved point is in front of all the returns around its direction.

        Negative if it is behind them all, 0 among them, and NaN where rays do not surround it.
        """
        return _gaps(self._nearest_m, self._windows_m, self._origin_m, poses, points)


@dataclass(frozen=True)
class Viewpoint:
    origin_m: Floats
    image: RangeImage
    hidden_share: float  # of the cloud's own points, behind others: 0 for a single sweep


def find_viewpoint(points: Points, origin_m: Floats, scale_m: float) -> Viewpoint | None:
    """From a true viewpoint a cloud is one layer deep. A map or a model hides parts of itself."""
    rays = thin(points, MAX_RAYS)
    image = dense = RangeImage(rays, origin_m, FACE_CELLS[0])
    for face_cells in FACE_CELLS[1:]:
        if len(rays) < MIN_RAYS_A_CELL * dense.occupied_cells:
            dense = RangeImage(rays, origin_m, face_cells)
    some = thin(rays, 4 * HIDDEN_SAMPLES)
    _, spread = occupied_cells(some, scale_m / 2)  # by area, since a map is densest where it is not hidden
    gaps_m = dense.gaps_m(np.eye(4)[None], thin(some[spread], HIDDEN_SAMPLES))
    surrounded = int(np.count_nonzero(~np.isnan(gaps_m)))
    hidden_share = np.count_nonzero(gaps_m < -HIDDEN_DEPTH * scale_m) / max(surrounded, 1)
    if (
        dense.occupied_cells < MIN_CELLS
        or hidden_share > MAX_HIDDEN_SHARE
        or _crowds_the_distance(some - origin_m)
    ):
        return None
    return Viewpoint(origin_m, image, float(hidden_share))


def _crowds_the_distance(rays: Points) -> bool:
    """The map of a straight tunnel hides little from its middle, but no sensor aims so at the far ends."""
    ranges_m = np.sqrt(dots(rays, rays)) + 1e-20
    directions, is_far = (rays / ranges_m[:, None]).astype(np.float32), ranges_m > ranges_m.mean()
    far, near = (
        len(half) / max(len(voxelise(half, CELL_RAD)), 1)
        for half in (directions[is_far], directions[~is_far])
    )
    return far > MAX_CROWDING * near


@kernel
def _cell(x: float, y: float, z: float, face_cells: int) -> tuple[int, int, int]:
    if abs(x) >= max(abs(y), abs(z)):
        face, depth, u, v = 0, x, y, z
    elif abs(y) >= abs(z):
        face, depth, u, v = 2, y, x, z
    else:
        face, depth, u, v = 4, z, x, y
    if depth < 0:
        face += 1
    u, v = u / (abs(depth) + 1e-30), v / (abs(depth) + 1e-30)
    # Nearly 4 / pi * arctan, so that all cells span the same angle.
    u, v = u * (1.35 - 0.35 * abs(u)), v * (1.35 - 0.35 * abs(v))
    row, column = int(face_cells * (0.5 + 0.4999 * u)), int(face_cells * (0.5 + 0.4999 * v))
    return face, MAX_WINDOW + row, MAX_WINDOW + column


@kernel
def _render(points: Points, origin_m: Floats, face_cells: int) -> Floats:
    """0 marks a cell with no return. Each face has an empty border, so that any window fits."""
    side = face_cells + 2 * MAX_WINDOW
    nearest_m = np.zeros((6, side, side), np.float32)
    for i in range(len(points)):
        x, y, z = points[i, 0] - origin_m[0], points[i, 1] - origin_m[1], points[i, 2] - origin_m[2]
        face, row, column = _cell(x, y, z, face_cells)
        range_m, known_m = np.sqrt(x * x + y * y + z * z), nearest_m[face, row, column]
        nearest_m[face, row, column] = min(known_m, range_m) if known_m > 0 else range_m
    return nearest_m


@kernel
def _window(nearest_m: Floats, face: int, row: int, column: int) -> tuple[float, float]:
    """The least and the greatest range in the smallest window with a return in each of its quadrants.

    One straight scan line crosses at most three, so the cell then lies between rays. NaN if it never does.
    """
    image, reach = nearest_m[face], 1
    for down, right in ((-1, -1), (1, 1), (-1, 1), (1, -1)):
        while reach <= MAX_WINDOW and not _has_return(image, row, column, down * reach, right * reach):
            reach += 1
        if reach > MAX_WINDOW:
            return np.nan, np.nan
    low_m, high_m = np.inf, 0.0
    for i in range(row - reach, row + reach + 1):
        for j in range(column - reach, column + reach + 1):
            range_m = image[np.uint32(i), np.uint32(j)]
            low_m, high_m = min(low_m, range_m if range_m > 0 else np.inf), max(high_m, range_m)
    return low_m * (1 - RANGE_MARGIN), high_m * (1 + RANGE_MARGIN)


@kernel
def _has_return(image: Floats, row: int, column: int, rows: int, columns: int) -> bool:
    """In the quadrant that reaches this many rows and columns from a cell."""
    top, left, total_m = row + min(rows, 1), column + min(columns, 1), np.float32(0)
    for i in range(top, top + abs(rows)):
        for j in range(left, left + abs(columns)):
            total_m += image[np.uint32(i), np.uint32(j)]
    return bool(total_m > 0)


@kernel
def _gaps(nearest_m: Floats, windows_m: Floats, origin_m: Floats, poses: Floats, points: Points) -> Floats:
    side = nearest_m.shape[1]
    face_cells = side - 2 * MAX_WINDOW
    gaps_m = np.empty((len(poses), len(points)), np.float32)
    for pose in range(len(poses)):
        T = poses[pose]
        for i in range(len(points)):
            a, b, c = points[i, 0], points[i, 1], points[i, 2]
            x = T[0, 0] * a + T[0, 1] * b + T[0, 2] * c + T[0, 3] - origin_m[0]
            y = T[1, 0] * a + T[1, 1] * b + T[1, 2] * c + T[1, 3] - origin_m[1]
            z = T[2, 0] * a + T[2, 1] * b + T[2, 2] * c + T[2, 3] - origin_m[2]
            face, row, column = _cell(x, y, z, face_cells)
            cell = np.uint32((face * side + row) * side + column)
            if windows_m[cell, 1] == 0:
                windows_m[cell, 0], windows_m[cell, 1] = _window(nearest_m, face, row, column)
            range_m, low_m, high_m = np.sqrt(x * x + y * y + z * z), windows_m[cell, 0], windows_m[cell, 1]
            if np.isnan(low_m):
                gaps_m[pose, i] = np.nan
            else:
                gaps_m[pose, i] = min(max(range_m, low_m), high_m) - range_m
    return gaps_m
