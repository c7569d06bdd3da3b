"""Calibrate several sensors against one, with a node for each."""

import re
import time
from typing import Any

from launch import LaunchDescription
from launch.actions import OpaqueFunction

from pcreg_ros.io.user_paths import user_path
from pcreg_ros.ros import launching
from pcreg_ros.ros.launching import Argument

ARGUMENTS = [
    Argument("target", None, "The reference sensor's PointCloud2 topic."),
    Argument("sources", None, "The other sensors' topics, separated by commas."),
    Argument(
        "source_frames",
        "",
        "A frame for each source, separated by commas, for drivers that give all the same.",
    ),
    Argument(
        "folder", "", "Where the calibration files go. By default, as config says, or a new folder here."
    ),
    *launching.PLAYBACK_ARGUMENTS,
]


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _calibration_files(given: dict[str, str], names: list[str]) -> list[str]:
    folder = user_path(given["folder"] or time.strftime("calibration_%Y%m%d_%H%M%S")).resolve()
    files = []
    for name in names:
        configured = None if given["folder"] else launching.parameters(given, name).get("calibration_file")
        files.append(configured or str(folder / f"{name}.yaml"))
    if len(set(files)) != len(files):
        raise ValueError("config gives several sensors one calibration_file; remove it, or give folder:=")
    return files


def actions(context: Any) -> list[Any]:
    given = context.launch_configurations
    sources = _items(given["sources"])
    frames = _items(given["source_frames"]) or [""] * len(sources)
    names = ["pcreg_" + re.sub(r"\W+", "_", source).strip("_") for source in sources]
    if not sources or len(frames) != len(sources) or len(set(names)) != len(names):
        raise ValueError(
            "sources must be distinct topics, and source_frames must be empty or name a frame for each"
        )
    files = _calibration_files(given, names)
    nodes = [
        launching.registration_node(
            given,
            name,
            source,
            given["target"],
            large_clouds=False,  # a few nodes with that profile would fill Docker's /dev/shm
            mode="calibrate",
            source_frame=frame,
            calibration_file=file,
        )
        for name, source, frame, file in zip(names, sources, frames, files, strict=True)
    ]
    return [*launching.bag_player(given, nodes), *(node.action for node in nodes)]


def generate_launch_description() -> Any:
    return LaunchDescription([*launching.declare(ARGUMENTS), OpaqueFunction(function=actions)])
