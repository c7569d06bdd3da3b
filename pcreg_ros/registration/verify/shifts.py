"""Shifts over the ground that lay the things standing on it on each other, whatever their shape."""

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Points, kernel

# In scales.
CELL = 0.35  # within the reach of a short ICP
REACH = 10.0  # most of a cloud's radius
SAME_HEIGHT = 0.25  # about half a support voxel
PEAK_CELLS = 2  # either way: votes this near belong to one peak
PEAKS = 8
MIN_PEAK = 0.15  # of the highest, which may be a trailer that moves with the sensor
MIN_VOTES = 4  # fewer meet by chance


@kernel
def ground_shifts(source: Points, target: Points) -> Floats:
    """A Hough transform, for points whose first axis is up. The shifts have most votes first."""
    side = int(2 * REACH / CELL) + 2
    votes, sums = np.zeros((side, side)), np.zeros((side, side, 2))
    last_voter = np.full((side, side), -1)
    for i in range(len(source)):
        for j in range(len(target)):
            if abs(target[j, 0] - source[i, 0]) > SAME_HEIGHT:
                continue
            u, v = target[j, 1] - source[i, 1], target[j, 2] - source[i, 2]
            if max(abs(u), abs(v)) >= REACH:
                continue
            top, left = int((u + REACH) / CELL), int((v + REACH) / CELL)
            for row in (top, top + 1):  # cells overlap, so that no peak is split
                for column in (left, left + 1):
                    if last_voter[row, column] != i:
                        last_voter[row, column] = i
                        votes[row, column] += 1
                        sums[row, column, 0] += u
                        sums[row, column, 1] += v
    shifts, peaks, least = np.zeros((PEAKS, 3)), 0, max(MIN_VOTES, MIN_PEAK * votes.max())
    while peaks < PEAKS and votes.max() >= least:
        row, column = divmod(int(votes.argmax()), side)
        for axis in range(2):
            shifts[peaks, 1 + axis] = sums[row, column, axis] / votes[row, column]
        top, left = max(row - PEAK_CELLS, 0), max(column - PEAK_CELLS, 0)
        votes[top : row + PEAK_CELLS + 1, left : column + PEAK_CELLS + 1] = 0
        peaks += 1
    return shifts[:peaks]
