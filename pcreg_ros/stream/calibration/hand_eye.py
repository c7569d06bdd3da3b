"""Whether two sensors' own odometry bears out a mounting, whatever the scene looks like."""

from enum import Enum, auto

from pcreg_ros.geometry.arrays import Transform
from pcreg_ros.geometry.transforms import invert, pose_error, rigid

MAX_DEG, MAX_SHARE = 2.0, 0.05  # of the way: by which two right odometries differ
REFUTED = 4.0  # times those
TURNING_DEG = 10.0  # with more, two sensors on one body go different distances


class Motions(Enum):
    AGREE = auto()
    UNCLEAR = auto()  # one odometry may be wrong
    REFUTE = auto()


def compare_motions(
    source_step: Transform, target_step: Transform, T_target_source: Transform, scale_m: float
) -> Motions:
    """Each step is in its own sensor's frame, over the same time."""
    (source_deg, source_m), (target_deg, target_m) = (
        pose_error(step, rigid()) for step in (source_step, target_step)
    )
    allowed_m = MAX_SHARE * (source_m + scale_m)
    off_deg, off_m = pose_error(source_step, invert(T_target_source) @ target_step @ T_target_source)
    excess = max(off_deg / MAX_DEG, off_m / allowed_m)
    if excess < 1:
        return Motions.AGREE
    # Some mounting would explain both only if they turn, or else go, equally far.
    alike = abs(source_deg - target_deg) < MAX_DEG and (
        source_deg > TURNING_DEG or abs(source_m - target_m) < 2 * allowed_m
    )
    return Motions.REFUTE if alike and excess > REFUTED else Motions.UNCLEAR
