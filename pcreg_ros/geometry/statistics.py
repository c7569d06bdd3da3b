"""Statistics of a few hundred values."""

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Mask, kernel


def count(mask: Mask) -> int:
    return int(np.count_nonzero(mask))


@kernel
def median(values: Floats) -> float:
    """By counting, which for a few values compiles seconds sooner than a sort. -inf if there are none."""
    middle = -np.inf
    for value in values:
        below = 0
        for i in range(len(values)):
            below += values[i] < value
        if 2 * below <= len(values):
            middle = max(middle, value)
    return middle
