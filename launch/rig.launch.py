"""Calibrate several sensors against one, parked or driving."""

import time
from typing import Any

from launch import LaunchDescription
from launch.actions import OpaqueFunction, Shutdown
from launch_ros.actions import Node

from pcreg_ros.io.names import sensor_name
from pcreg_ros.io.user_paths import user_path
from pcreg_ros.ros import launching
from pcreg_ros.ros.launching import Argument
from pcreg_ros.ros.readiness import READY_FILE_VARIABLE
from pcreg_ros.ros.rig_plan import PLAN_OPTION, RigPlan
from pcreg_ros.stream.parameter_file import NODE_NAME

ARGUMENTS = [
    Argument("target", None, "The reference sensor's PointCloud2 topic."),
    Argument("sources", None, "The other sensors' topics, separated by commas."),
    Argument(
        "source_frames",
        "",
        "A frame for each source, separated by commas, for drivers that give all the same.",
    ),
    Argument("folder", "", "Where the calibration files go. By default, a new folder here."),
    launching.RVIZ_ARGUMENT,
    *launching.PLAYBACK_ARGUMENTS,
]


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _sources(given: dict[str, str]) -> dict[str, dict[str, Any]]:
    """Each topic's parameters. A file's section for one is named as its calibration file is."""
    topics = _items(given["sources"])
    frames = _items(given["source_frames"]) or [""] * len(topics)
    if not topics or len(frames) != len(topics) or len(set(map(sensor_name, topics))) != len(topics):
        raise ValueError(
            "sources must be distinct topics, and source_frames must be empty or name a frame for each"
        )
    sources = {topic: launching.parameters(given, sensor_name(topic)) for topic in topics}
    for values, frame in zip(sources.values(), frames, strict=True):
        if frame:
            values["source_frame"] = frame
        if given["folder"]:
            values.pop("calibration_file", None)
    return sources


def actions(context: Any) -> list[Any]:
    given, scratch = context.launch_configurations, launching.temporary_folder()
    folder = user_path(given["folder"] or time.strftime("calibration_%Y%m%d_%H%M%S")).resolve()
    plan_file, ready_file, end_file = scratch / "plan.json", scratch / "ready", scratch / "end"
    plan = RigPlan(
        given["target"], _sources(given), str(folder), str(end_file), launching.flag(given, "rviz")
    )
    plan.write(plan_file)
    clock = {"use_sim_time": launching.parameters(given, NODE_NAME).get("use_sim_time", False)}
    node = Node(
        package="pcreg_ros",
        executable="registration_node",
        name=NODE_NAME,
        arguments=[PLAN_OPTION, str(plan_file)],
        parameters=[clock],
        additional_env={**launching.environment(), READY_FILE_VARIABLE: str(ready_file)},
        output="screen",
        on_exit=Shutdown(),
    )
    at_end = OpaqueFunction(function=lambda _: end_file.touch())
    player = launching.bag_player(given, launching.LaunchedNode(node, ready_file), at_end)
    return [*player, node, *launching.rviz(given, "rig.rviz")]


def generate_launch_description() -> Any:
    return LaunchDescription([*launching.declare(ARGUMENTS), OpaqueFunction(function=actions)])
