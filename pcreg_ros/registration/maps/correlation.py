"""A pose's look-alikes, by cross-correlation: every shift over the floor, under turns by right angles."""

import numpy as np
from scipy.ndimage import maximum_filter
from scipy.spatial.transform import Rotation

from pcreg_ros.geometry.arrays import Floats, Indices, Points, Transform, kernel
from pcreg_ros.geometry.transforms import apply, rigid
from pcreg_ros.geometry.voxels import thin
from pcreg_ros.registration.verify.rivals import scene_axes

# In scales.
CELL = 0.2
REACH = 70.0  # either way from the pose, unless the whole map is no larger than that
MAX_HEIGHT = 6.0  # above or below the scan's middle
PEAK_CELLS = 5  # the side of the window in which a peak is the highest
MIN_PEAK = 0.75  # of the highest


def look_alikes(
    T: Transform, voters: Points, normals: Points, map_points: Points, scale_m: float
) -> tuple[list[Transform], bool]:
    """The poses at which most voters fall on the map, best first; and whether it looked everywhere."""
    cell_m, axes = CELL * scale_m, _level_axes(normals @ T[:3, :3].T, map_points)
    T_grid_map = rigid(axes) @ rigid(None, -T[:3, 3])
    cells = np.floor(apply(T_grid_map, map_points) / cell_m).astype(np.int32)
    cells = cells.compress(np.abs(cells[:, 0]) < MAX_HEIGHT / CELL, 0)
    if not len(cells):
        return [], False
    is_whole_map = np.ptp(cells[:, 1]) * float(np.ptp(cells[:, 2])) <= (2 * REACH / CELL) ** 2
    if not is_whole_map:
        cells = cells.compress(np.maximum(np.abs(cells[:, 1]), np.abs(cells[:, 2])) < REACH / CELL, 0)
    if not len(cells):
        return [], False
    low = cells.min(0)
    occupied = np.zeros(cells.max(0) - low + 1, np.uint8)
    occupied[tuple((cells - low).T)] = 1
    occupied = maximum_filter(occupied, 2)  # a wall may lie along the border between two cells
    peaks = []
    for turn in Rotation.from_rotvec(np.outer(np.arange(4) * np.pi / 2, (1, 0, 0))).as_matrix():
        T_grid_scan = rigid(turn) @ T_grid_map @ T
        offsets = np.floor(apply(T_grid_scan, voters) / cell_m).astype(np.int32)
        offsets[:, 0] -= low[0]
        votes = _votes(occupied, offsets)
        is_peak = (votes >= MIN_PEAK * votes.max()) & (votes == maximum_filter(votes, PEAK_CELLS))
        for row, column in np.argwhere(is_peak):
            shift_m = cell_m * np.array([0, row + low[1], column + low[2]])
            peaks.append((int(votes[row, column]), shift_m, T_grid_scan))
    peaks.sort(key=lambda peak: -peak[0])
    peaks = [peak for peak in peaks if peak[0] >= MIN_PEAK * peaks[0][0]]
    T_map_grid = np.linalg.inv(T_grid_map)
    poses: list[Transform] = [
        T_map_grid @ rigid(None, shift_m) @ T_grid_scan for _, shift_m, T_grid_scan in peaks
    ]
    return poses, bool(is_whole_map)


def _level_axes(normals: Points, map_points: Points) -> Floats:
    """Rows: the scene's axes, starting with the one along which the map is thinnest."""
    axes = scene_axes(normals)
    return np.roll(axes, -int((thin(map_points, 2000) @ axes.T).std(0).argmin()), axis=0)


@kernel
def _votes(occupied: Indices, offsets: Indices) -> Indices:
    """For each cell of the floor: the voters that fall on the map if the scan's middle is there."""
    layers, rows, columns = occupied.shape
    votes = np.zeros((rows, columns), np.uint16)
    for layer, down, right in offsets:
        if 0 <= layer < layers and abs(right) < columns:
            first, last = max(0, -right), min(columns, columns - right)
            for row in range(max(0, -down), min(rows, rows - down)):
                into, hits = votes[row, first:last], occupied[layer, row + down, first + right : last + right]
                for i in range(len(into)):
                    into[i] += hits[i]
    return votes
