"""What the launch files share."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ament_index_python.packages import get_package_share_directory
from launch.actions import DeclareLaunchArgument, ExecuteProcess, RegisterEventHandler, Shutdown
from launch.event_handlers import OnProcessIO
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

READY = re.compile(rb"\]: ready: ")
MATCHING_DELAY_S = "1"
PLAYBACK_ARGUMENTS = {
    "config": ("", "A parameter file. config/pcreg.yaml lists the parameters."),
    "bag": ("", "A bag to play once the node is ready. It turns on simulated time."),
    "loop": ("false", "Play the bag again and again."),
    "use_sim_time": ("false", "Follow /clock."),
}


def declare(arguments: Mapping[str, tuple[str | None, str]]) -> list[Any]:
    """From names to their default, or None if required, and their description."""
    return [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in arguments.items()
    ]


def flag(given: dict[str, str], name: str) -> bool:
    if given[name].lower() not in ("true", "false", "1", "0"):
        raise ValueError(f"{name} must be true or false, not {given[name]!r}")
    return given[name].lower() in ("true", "1")


def existing_path(given: dict[str, str], name: str) -> str:
    """Launch itself would skip a missing parameter file with only a warning."""
    path = Path(given[name]).expanduser()
    if not path.exists():
        raise ValueError(f"{name}: {path} does not exist")
    return str(path.resolve())


def shipped(name: str) -> str:
    return str(Path(get_package_share_directory("pcreg_ros"), "config", name))


def environment() -> dict[str, str]:
    """Our Fast DDS profile, unless the user has one. Its variable was renamed in Kilted."""
    names = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
    return (
        {} if any(map(os.environ.get, names)) else dict.fromkeys(names, shipped("fastdds_large_clouds.xml"))
    )


def simulated_time(given: dict[str, str]) -> dict[str, bool]:
    return {"use_sim_time": bool(given["bag"]) or flag(given, "use_sim_time")}


def registration_node(given: dict[str, str], name: str, source: str, target: str, **texts: str) -> Any:
    """`texts` are parameters. They stay text, whatever they look like to YAML."""
    config = [existing_path(given, "config")] if given["config"] else []
    overrides = {key: ParameterValue(value, value_type=str) for key, value in texts.items() if value}
    return Node(
        package="pcreg_ros",
        executable="registration_node",
        name=name,
        parameters=[*config, {**overrides, **simulated_time(given)}],
        remappings=[("source", source), ("target", target)],
        additional_env=environment(),
        output="screen",
        on_exit=Shutdown(),
    )


def rviz(given: dict[str, str]) -> list[Any]:
    if not flag(given, "rviz"):
        return []
    arguments = ["-d", shipped("pcreg.rviz")]
    return [
        Node(
            package="rviz2",
            executable="rviz2",
            arguments=arguments,
            parameters=[simulated_time(given)],
            additional_env=environment(),
        )
    ]


def when_ready(nodes: list[Any], action: Any) -> Any:
    """Start an action once, after every node has logged that it is ready."""
    waiting = set(nodes)

    def on_output(event: Any) -> Any:
        if event.action not in waiting or not READY.search(event.text):
            return None
        waiting.remove(event.action)
        return None if waiting else action

    return RegisterEventHandler(OnProcessIO(on_stdout=on_output, on_stderr=on_output))


def bag_player(given: dict[str, str], nodes: list[Any]) -> list[Any]:
    if not given["bag"]:
        return []
    command = [
        "ros2",
        "bag",
        "play",
        existing_path(given, "bag"),
        "--delay",
        MATCHING_DELAY_S,
        "--clock",
        "100",
    ]
    command += ["--loop"] * flag(given, "loop")
    return [when_ready(nodes, ExecuteProcess(cmd=command, additional_env=environment(), output="screen"))]
