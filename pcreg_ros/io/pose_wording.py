"""Poses and their deviations as people read them."""

import math

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Transform
from pcreg_ros.geometry.transforms import roll_pitch_yaw

USUAL_DECIMALS = (4, 3)  # of metres and of degrees, when no deviation says how many count
MIN_DECIMALS, MAX_DECIMALS = 1, 6


def describe_pose(T: Transform, covariance: Floats | None = None) -> str:
    """With a covariance, the digits end where the deviation's do."""
    decimals_m, decimals_deg = USUAL_DECIMALS
    if covariance is not None:
        decimals_m, decimals_deg = map(_decimals, deviation(covariance))
    xyz, rpy = row_text(T[:3, 3], decimals_m), row_text(np.degrees(roll_pitch_yaw(T)), decimals_deg)
    text = f"xyz {xyz} m, roll pitch yaw {rpy} deg"
    return text if covariance is None else f"{text}, {describe_deviation(covariance)}"


def describe_deviation(covariance: Floats) -> str:
    shift_m, turn_deg = deviation(covariance)
    return f"deviation {length_text(shift_m)} and {_two_digits(turn_deg)} deg"


def deviation(covariance: Floats) -> tuple[float, float]:
    """The RMS error to expect: of the position in metres, and of the orientation in degrees."""
    shift_m, turn_rad = np.sqrt(covariance.diagonal().reshape(2, 3).sum(1))
    return float(shift_m), math.degrees(turn_rad)


def length_text(length_m: float) -> str:
    return f"{_two_digits(1e3 * length_m)} mm" if length_m < 0.1 else f"{_two_digits(length_m)} m"


def row_text(values: Floats, decimals: int) -> str:
    return " ".join(f"{round(value, decimals) + 0:.{decimals}f}" for value in values)  # + 0 turns -0 into 0


def _two_digits(value: float) -> str:
    return np.format_float_positional(round(value, MAX_DECIMALS), 2, fractional=False, trim="-")


def _decimals(spread: float) -> int:
    first_digit = -math.floor(math.log10(max(spread, 10.0**-MAX_DECIMALS)))
    return min(max(first_digit + 1, MIN_DECIMALS), MAX_DECIMALS)
