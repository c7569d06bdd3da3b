"""The .bin sweeps of KITTI, nuScenes and Lyft: float32 rows, with nothing to say how long a row is."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pcreg_ros.io.point_cloud import XYZ, PointCloud
from pcreg_ros.registration.limits import check_size

FIELDS = {4: (*XYZ, "intensity"), 5: (*XYZ, "intensity", "ring")}
WIDTHS = np.arange(3, 13)  # the lengths of row that are told apart
SAMPLES = 2048
MIN_CONTRAST = 5.0  # in standard errors, so that chance does not reach it
NEAR_BEST = 0.3  # of the contrast: multiples of the true width do about as well as it does
MAX_TURN_RAD = 0.2  # between beams that fire together
MIN_TURNS = 20
ABSURD_M = 1e9
ADVICE = "a .bin must hold KITTI's 4 or nuScenes' and Lyft's 5 float32 a point; save it as .npy or .pcd"


def read(path: Path) -> PointCloud:
    size = path.stat().st_size
    if size % 4 or size // 4 <= 2 * WIDTHS[-1]:
        raise ValueError(f"truncated, or not rows of float32: {ADVICE}")
    check_size(size // (4 * max(FIELDS)), "it")
    values = np.fromfile(path, "<f4")
    width = _row_width(values)
    if width not in FIELDS:
        raise ValueError(f"it seems to hold {width} numbers a point, but {ADVICE}")
    if len(values) % width:
        raise ValueError(f"truncated: its size is not a multiple of its points' {4 * width} bytes")
    return PointCloud(values.view([(name, "<f4") for name in FIELDS[width]]))


def _row_width(values: NDArray[np.float32]) -> int:
    """A number is most like the one a whole row later, since the two are of the same field."""
    room = len(values) - WIDTHS[-1]
    starts = np.random.default_rng(0).choice(room, min(room, SAMPLES), replace=False)
    with np.errstate(invalid="ignore"):
        _refuse_float64(values[starts - starts % 2])
        sample = np.nan_to_num(values[starts + np.append(0, WIDTHS)[:, None]], posinf=0, neginf=0)
    # Bounded, so that outliers do not decide. The sign marks out an intensity, which is never negative.
    levels = np.arcsinh(sample.clip(-ABSURD_M, ABSURD_M)) - 2 * (sample < 0)
    steps = np.abs(levels[1:] - levels[0])
    mean_steps = steps.mean(1)
    contrast = np.ptp(mean_steps)
    if contrast <= MIN_CONTRAST * steps.std() / np.sqrt(len(starts)):
        raise ValueError(f"ambiguous: its numbers do not show how many make a point; {ADVICE}")
    period = int(WIDTHS[mean_steps <= mean_steps.min() + NEAR_BEST * contrast][0])
    # Velodynes fire low and high beams in turn, so their numbers repeat only every second point.
    shorter = (width for width in FIELDS if width < period and period % width == 0)
    return next((width for width in shorter if _share_azimuths(values, starts, width)), period)


def _share_azimuths(values: NDArray[np.float32], starts: NDArray[np.int64], width: int) -> bool:
    """Whether each point lies in the direction of the next, if rows are this long."""
    rows = starts - starts % width
    with np.errstate(all="ignore"):
        here, following = (values[at] + 1j * values[at + 1] for at in (rows, rows + width))
        turns = following / here
    turns_rad = np.abs(np.angle(turns[np.isfinite(turns) & (turns != 0)]))
    return bool(len(turns_rad) >= MIN_TURNS and np.median(turns_rad) < MAX_TURN_RAD)


def _refuse_float64(even_words: NDArray[np.float32]) -> None:
    """Read as float32, the low half of a float64 is often absurdly large, or else always zero."""
    huge = np.isfinite(even_words) & (np.abs(even_words) > ABSURD_M)
    if huge.mean() > 0.05 or not even_words.any():
        raise ValueError(f"it seems to hold float64, or no coordinates at all, but {ADVICE}")
