"""The space that a sensor at a cloud's origin saw as empty."""

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Indices, Points, kernel

FACE_BINS = 48  # on each side of a cube around the sensor: about 2 degrees a bin
MIN_BINS = 40
MAX_HIDDEN_SHARE = 0.5
HIDDEN_RANGE_RATIO = 1.3
RANGE_MARGIN = 0.04


class FreeSpace:
    def __init__(self, points: Points, origin_m: Floats) -> None:
        self._origin_m = origin_m
        bins, range_m = _bins(points, origin_m)
        nearest_m = _minima(bins, range_m)
        seen = np.isfinite(nearest_m)
        hidden = np.count_nonzero(range_m > HIDDEN_RANGE_RATIO * nearest_m[bins])
        # From a true viewpoint a cloud is one layer deep and fills some of the view.
        self.has_viewpoint = bool(seen.sum() >= MIN_BINS and hidden < MAX_HIDDEN_SHARE * len(points))
        # A ray may have just missed an edge, so each bin takes the nearest return around it.
        faces = nearest_m.reshape(6, FACE_BINS, FACE_BINS)
        for image in (faces, faces.transpose(0, 2, 1)):
            np.minimum(image[:, 1:], image[:, :-1], out=image[:, 1:])
            np.minimum(image[:, :-1], image[:, 1:], out=image[:, :-1])
        self._empty_to_m = np.where(seen & self.has_viewpoint, nearest_m * (1 - RANGE_MARGIN), 0)

    def violations(self, points: Points, margin_m: float) -> int:
        """How many points lie where the sensor saw straight through."""
        bins, range_m = _bins(points, self._origin_m)
        return int(np.count_nonzero(range_m + margin_m < self._empty_to_m[bins]))


@kernel
def _bins(points: Points, origin_m: Floats) -> tuple[Indices, Floats]:
    bins, range_m = np.empty(len(points), np.intp), np.empty(len(points))
    for i in range(len(points)):
        x, y, z = points[i, 0] - origin_m[0], points[i, 1] - origin_m[1], points[i, 2] - origin_m[2]
        range_m[i] = np.sqrt(x * x + y * y + z * z)
        if abs(x) >= max(abs(y), abs(z)):
            face, depth, u, v = 0, x, y, z
        elif abs(y) >= abs(z):
            face, depth, u, v = 2, y, x, z
        else:
            face, depth, u, v = 4, z, x, y
        stretch = 0.4999 * FACE_BINS / (abs(depth) + 1e-30)
        row, column = int(u * stretch + FACE_BINS / 2), int(v * stretch + FACE_BINS / 2)
        bins[i] = ((face + (depth < 0)) * FACE_BINS + row) * FACE_BINS + column
    return bins, range_m


@kernel
def _minima(bins: Indices, range_m: Floats) -> Floats:
    nearest_m = np.full(6 * FACE_BINS**2, np.inf)
    for i in range(len(bins)):
        nearest_m[bins[i]] = min(nearest_m[bins[i]], range_m[i])
    return nearest_m
