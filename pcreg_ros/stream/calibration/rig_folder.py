"""The files of a rig's calibration. All are written before any replaces an older one."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from pcreg_ros.geometry.arrays import Points
from pcreg_ros.geometry.transforms import apply
from pcreg_ros.geometry.voxels import thin
from pcreg_ros.io.atomic import draft_for, put_in_place
from pcreg_ros.io.files import write_file
from pcreg_ros.io.messages import Edge
from pcreg_ros.io.palette import rgb_bytes, sensor_colour
from pcreg_ros.io.point_cloud import PointCloud
from pcreg_ros.io.rig_plot import Drawn, plot_rig
from pcreg_ros.io.safe_outputs import OutputError, check_outputs, holds_result, places_for
from pcreg_ros.io.urdf import Urdf
from pcreg_ros.stream.calibration import report
from pcreg_ros.stream.calibration.rig_session import RigResult, RigSession, SensorResult
from pcreg_ros.stream.calibration.rig_summary import rig_values

RIG_FORMAT_VERSION = 1
CALIBRATION = "calibration.yaml"
LAUNCH = "static_transforms.launch.py"
ORIGINS = "origins.xml"
MERGED = "merged.ply"
PICTURE = "calibration.png"
MERGED_POINTS = 300_000  # of each sensor
LAUNCH_TEXT = '''"""The calibrated joints. No robot_state_publisher may publish them too."""

from launch import LaunchDescription
from launch_ros.actions import Node

JOINTS = [
{}]


def generate_launch_description():
    return LaunchDescription(
        [Node(package="tf2_ros", executable="static_transform_publisher", arguments=each) for each in JOINTS]
    )
'''

Writer = Callable[[Path], object]


def check_folder(folder: Path, urdf: Urdf | None, inputs: Iterable[Path | None]) -> None:
    names = [CALIBRATION, LAUNCH, ORIGINS, MERGED, PICTURE]
    if urdf and not urdf.is_xacro:
        names.append(urdf.path.name)
    check_outputs([folder / name for name in names], [*inputs, urdf.path if urdf else None])
    _calibrated_topics(folder / CALIBRATION)


def _calibrated_topics(path: Path) -> set[str]:
    """Those that an earlier run accepted. Any other file of that name is not ours to replace."""
    if not holds_result(path):
        return set()
    try:
        return {
            sensor["topic"] for sensor in yaml.safe_load(path.read_bytes())["sensors"] if sensor["accepted"]
        }
    except (yaml.YAMLError, TypeError, KeyError) as error:
        raise OutputError(f"{path} exists and is no rig's calibration, so it is never overwritten") from error


def sensor_report(session: RigSession, result: RigResult, sensor: SensorResult) -> dict[str, Any]:
    """What a calibration file of two sensors holds."""
    pose = sensor.mounting.pose
    assert pose
    edge = Edge(result.frame, sensor.frame, pose.T, session.stamp_ns, static=True)
    measured = report.Measurement(edge, pose.covariance, sensor.mounting.sweeps)
    return report.describe(measured, edge, session.tree, sensor.joint)


def write_folder(session: RigSession, result: RigResult, folder: Path, *, whole: bool) -> list[Path]:
    """A result that is not whole, or has fewer sensors, goes beside an earlier one."""
    writers = _writers(session, result)
    whole &= _calibrated_topics(folder / CALIBRATION) <= {result.topic, *session.sources}
    paths = places_for([folder / name for name in writers], whole=whole)
    with ExitStack() as stack:
        drafts = [stack.enter_context(draft_for(path)) for path in paths]
        for write, draft in zip(writers.values(), drafts, strict=True):
            write(draft)
        for draft, path in zip(drafts, paths, strict=True):
            put_in_place(draft, path)
    return paths


def _writers(session: RigSession, result: RigResult) -> dict[str, Writer]:
    values = {"rig_format_version": RIG_FORMAT_VERSION, **rig_values(result)}
    joints = [sensor.joint for sensor in result.sensors if sensor.joint]
    pasted = []
    for sensor, entry in zip(result.sensors, values["sensors"], strict=True):
        if sensor.joint:
            entry["urdf_joint"] = report.describe_joint(sensor.joint)
            pasted.append(f"  <joint>{entry['urdf_joint']['xml']}</joint>\n")
    texts = {CALIBRATION: report.as_yaml(values).encode()}
    if joints:
        edges = [Edge(joint.parent, joint.child, joint.T_parent_child, 0, static=True) for joint in joints]
        texts[LAUNCH] = LAUNCH_TEXT.format(
            "".join(f"    {report.publisher_arguments(edge)!r},\n" for edge in edges)
        ).encode()
        texts[ORIGINS] = f"<joints>\n{''.join(pasted)}</joints>\n".encode()
    urdf = session.urdf
    if urdf and (inside := [joint for joint in joints if in_urdf(urdf, joint.parent, joint.child)]):
        texts[urdf.path.name] = urdf.with_origins(
            {joint.child: report.origin_values(joint.T_parent_child) for joint in inside}
        )
    writers: dict[str, Writer] = {name: partial(Path.write_bytes, data=text) for name, text in texts.items()}
    if drawn := drawn_sensors(result):
        writers[MERGED] = partial(write_file, _merged(drawn))
        writers[PICTURE] = partial(plot_rig, drawn, result.up)
    return writers


def in_urdf(urdf: Urdf, parent: str, child: str) -> bool:
    return any(edge.static and (edge.parent, edge.child) == (parent, child) for edge in urdf.edges)


def drawn_sensors(result: RigResult) -> list[Drawn]:
    """The reference first, or nothing if it has no cloud."""

    def points(topic: str) -> Points:
        return thin(result.clouds[topic].sensor_points, MERGED_POINTS)

    if result.topic not in result.clouds:
        return []
    drawn = [Drawn(result.frame, sensor_colour(0), points(result.topic), np.eye(4), np.eye(4), accepted=True)]
    for number, sensor in enumerate(result.sensors, 1):
        if sensor.topic in result.clouds and (pose := sensor.mounting.pose):
            T_before = np.eye(4) if sensor.T_drawn is None else sensor.T_drawn
            drawn.append(
                Drawn(
                    sensor.frame,
                    sensor_colour(number),
                    points(sensor.topic),
                    T_before,
                    pose.T,
                    sensor.mounting.accepted,
                )
            )
    return drawn


def _merged(drawn: list[Drawn]) -> PointCloud:
    accepted = [one for one in drawn if one.accepted]
    points = np.concatenate([apply(one.T_after, one.points) for one in accepted])
    colours = np.array([rgb_bytes(one.colour) for one in accepted], np.uint8).repeat(
        [len(one.points) for one in accepted], 0
    )
    names = ("x", "y", "z", "red", "green", "blue")
    return PointCloud.from_columns(dict(zip(names, (*points.T, *colours.T), strict=True)))
