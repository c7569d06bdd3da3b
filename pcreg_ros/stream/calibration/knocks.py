"""A sensor that has moved on its mount."""

from collections.abc import Iterable
from dataclasses import dataclass

from pcreg_ros.geometry.transforms import pose_error, rigid
from pcreg_ros.geometry.uncertain import GATE
from pcreg_ros.registration.registrar import Registrar
from pcreg_ros.registration.verify.doubles import MAIN_OVERLAP
from pcreg_ros.stream.calibration.stops import Stop

MIN_DEG, MIN_M = 0.15, 0.03  # a rig that creeps moves less before every sensor notices
MAX_M = 0.5  # further, it is rather the rig that moved
MIN_SWEEPS = 6  # of the stop before
SAME_MOMENT_S = 0.15  # a sweep or so


@dataclass(frozen=True)
class Knock:
    sensors: tuple[str, ...]  # the one that moved, or two of which one did
    arrival_s: float
    turn_deg: float
    shift_m: float

    def __str__(self) -> str:
        by = f"{self.turn_deg:.1f} deg and {1e3 * self.shift_m:.0f} mm"
        return f"{' or '.join(self.sensors)} has moved on its mount, by {by}"


def knock_between(
    registrar: Registrar, name: str, earlier: Stop, stop: Stop, others: Iterable[Stop]
) -> Knock | None:
    """A sensor has come to rest again. If another stood still through both stops, so did the rig."""
    witnesses = (other for other in others if other.start_s < earlier.start_s + SAME_MOMENT_S)
    if earlier.sweeps < MIN_SWEEPS or not any(other.end_s > stop.start_s for other in witnesses):
        return None
    motion = registrar.register(stop.cloud, earlier.cloud, guess=rigid())
    turn_deg, shift_m = pose_error(motion.T_target_source, rigid())
    is_noise = motion.accepted and motion.pose.chi_square(rigid()) < GATE
    if is_noise or motion.overlap < MAIN_OVERLAP or shift_m > MAX_M:
        return None
    return Knock((name,), stop.start_s, turn_deg, shift_m) if turn_deg > MIN_DEG or shift_m > MIN_M else None
