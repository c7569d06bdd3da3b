"""A rig's calibration as a table for people, and as plain values for programs."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from pcreg_ros.geometry.transforms import pose_error, roll_pitch_yaw
from pcreg_ros.stream.calibration.rig_session import RigResult, SensorResult

HEADINGS = (
    "sensor",
    "",
    "x m",
    "y m",
    "z m",
    "roll",
    "pitch",
    "yaw deg",
    "+/- mm",
    "+/- deg",
    "change mm",
    "deg",
)


def sensor_values(sensor: SensorResult) -> dict[str, Any]:
    mounting, pose = sensor.mounting, sensor.mounting.pose
    return {
        "topic": sensor.topic,
        "frame": sensor.frame,
        "accepted": mounting.accepted,
        "code": mounting.state.code.value,
        "reason": mounting.state.text,
        "T_reference_sensor": pose.T.tolist() if pose else None,
        "covariance": pose.covariance.tolist() if pose else None,
        "clock_offset_s": mounting.clock_offset_s,
        "through": list(mounting.through),
        "notes": list(mounting.notes),
    }


def rig_values(result: RigResult) -> dict[str, Any]:
    reference: dict[str, Any] = {"topic": result.topic, "frame": result.frame}
    if ground := result.ground:
        roll_deg, pitch_deg = ground.roll_pitch_deg
        reference["above_ground"] = {
            "height_m": ground.height_m,
            "roll_deg": roll_deg,
            "pitch_deg": pitch_deg,
        }
    loops = [vars(loop) | {"sensors": list(loop.sensors)} for loop in result.loops]
    return {"reference": reference, "sensors": list(map(sensor_values, result.sensors)), "loops": loops}


def summary(result: RigResult) -> str:
    rows = [HEADINGS, *map(_row, result.sensors)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        f"In {result.frame}, the frame of {result.topic}. The change is from the URDF or /tf_static.",
        "",
    ]
    for row in rows:
        cells = (
            cell.ljust(width) if column < 2 else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        lines.append("  ".join(cells).rstrip())
    lines += ["", *(f"{sensor.topic}: {remark}" for sensor in result.sensors for remark in _remarks(sensor))]
    for loop in result.loops:
        closure = f"{1e3 * loop.closure_m:.1f} mm and {loop.closure_deg:.3f} deg"
        lines.append(f"loop {' -> '.join(loop.sensors)}: closes to {closure}")
    if ground := result.ground:
        roll, pitch = _numbers(ground.roll_pitch_deg, 2)
        lines.append(
            f"{result.frame} is {ground.height_m:.3f} m above the ground; roll {roll}, pitch {pitch} deg"
        )
    if trusted := sorted(
        {frame for sensor in result.sensors if sensor.joint for frame in sensor.joint.rests_on}
    ):
        lines.append(f"The new joints rest on those of {', '.join(trusted)}, which were not measured.")
    failed = [sensor.topic for sensor in result.sensors if not sensor.mounting.accepted]
    done = f"{len(result.sensors) - len(failed)} of {len(result.sensors)} sensors calibrated"
    return "\n".join([*lines, f"{done}; FAILED: {', '.join(failed)}" if failed else done])


def _numbers(values: Iterable[float], digits: int) -> list[str]:
    return [f"{round(value, digits) + 0:.{digits}f}" for value in values]


def _row(sensor: SensorResult) -> tuple[str, ...]:
    pose, accepted = sensor.mounting.pose, sensor.mounting.accepted
    place, deviation, change = ["-"] * 6, ["-"] * 2, ["-"] * 2
    if pose:
        place = _numbers(pose.T[:3, 3], 4) + _numbers(np.degrees(roll_pitch_yaw(pose.T)), 3)
    if pose and accepted:
        turn_rad = np.sqrt(np.linalg.eigvalsh(pose.covariance[3:, 3:])[-1])
        deviation = [f"{1e3 * pose.deviation_m():.1f}", f"{np.degrees(turn_rad):.3f}"]
    if pose and sensor.T_drawn is not None:
        change_deg, change_m = pose_error(pose.T, sensor.T_drawn)
        change = [f"{1e3 * change_m:.0f}", f"{change_deg:.2f}"]
    return (sensor.topic, "ok" if accepted else "FAILED", *place, *deviation, *change)


def _remarks(sensor: SensorResult) -> list[str]:
    mounting = sensor.mounting
    if not mounting.accepted:
        return [mounting.state.text + (". The table has only the best estimate." if mounting.pose else "")]
    remarks = [f"placed through {', '.join(mounting.through)}"] if mounting.through else []
    if mounting.clock_offset_s:
        remarks.append(f"its clock is off: add {1e3 * mounting.clock_offset_s:+.1f} ms to its stamps")
    elif mounting.clock_offset_s is not None:
        remarks.append("its clock agrees with the reference's")
    if sensor.joint is None:
        remarks.append(
            "it gets no joint: that would rest on a sensor that failed, or on a moving joint not on /tf"
        )
    return [*remarks, *mounting.notes]
