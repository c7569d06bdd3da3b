"""What the launch files share."""

import atexit
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ament_index_python.packages import get_package_share_directory
from launch.actions import DeclareLaunchArgument, ExecuteProcess, OpaqueFunction, Shutdown, TimerAction
from launch_ros.actions import Node

from pcreg_ros.io.user_paths import user_path
from pcreg_ros.ros import fastdds
from pcreg_ros.ros.bag_play import play_command
from pcreg_ros.ros.readiness import READY_FILE_VARIABLE
from pcreg_ros.stream.parameter_file import (
    ANY_NODE,
    NODE_NAME,
    Section,
    full_name,
    merge,
    read_sections,
    write_sections,
)

READY_POLL_S = 0.2  # little beside the seconds that a node takes to start


@dataclass(frozen=True)
class Argument:
    name: str
    default: str | None  # None if it is required
    description: str


@dataclass(frozen=True)
class LaunchedNode:
    action: Any
    ready_file: Path  # exists once the node is ready


RVIZ_ARGUMENT = Argument("rviz", "false", "Open RViz with the clouds and the verdict.")
PLAYBACK_ARGUMENTS = [
    Argument("config", "", "A parameter file. config/pcreg.yaml lists the parameters."),
    Argument("bag", "", "A bag to play once the node is ready. It turns on simulated time."),
    Argument("loop", "false", "Play the bag again and again."),
    Argument("use_sim_time", "", "Follow /clock. It overrides bag and the parameter file."),
]


def declare(arguments: list[Argument]) -> list[Any]:
    return [
        DeclareLaunchArgument(argument.name, default_value=argument.default, description=argument.description)
        for argument in arguments
    ]


def temporary_folder() -> Path:
    """It lasts as long as the launch."""
    folder = tempfile.mkdtemp(prefix="pcreg_launch_")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def flag(given: dict[str, str], name: str) -> bool:
    if given[name].lower() not in ("true", "false", "1", "0"):
        raise ValueError(f"{name} must be true or false, not {given[name]!r}")
    return given[name].lower() in ("true", "1")


def existing_path(given: dict[str, str], name: str) -> str:
    path = user_path(given[name])
    if not path.exists():
        raise ValueError(f"{name}: {path} does not exist")
    return str(path.resolve())


def shipped(name: str) -> str:
    return str(Path(get_package_share_directory("pcreg_ros"), "config", name))


def environment() -> dict[str, str]:
    """For a process that publishes clouds. Each one takes 16 MiB of /dev/shm."""
    return fastdds.environment(shipped(fastdds.PROFILE_NAME))


def parameters(given: dict[str, str], name: str) -> dict[str, Any]:
    """What config, bag and use_sim_time give a node. One of another name also takes what is for pcreg."""
    sections = read_sections(Path(existing_path(given, "config"))) if given["config"] else []
    usual, own = (full_name(given.get("ros_namespace", ""), node) for node in (NODE_NAME, name))
    values = merge(section for section in sections if section.matches(usual))
    values |= merge(section for section in sections if section.matches(own) and not section.matches(usual))
    if given.get("use_sim_time"):
        values["use_sim_time"] = flag(given, "use_sim_time")
    elif given["bag"]:
        values["use_sim_time"] = True
    return values


def registration_node(given: dict[str, str], source: str, target: str, **texts: str) -> LaunchedNode:
    """`texts` are parameters, which override the file unless they are empty."""
    values = parameters(given, NODE_NAME) | {key: text for key, text in texts.items() if text}
    folder = temporary_folder()
    ready_file, parameter_file = folder / "ready", folder / "parameters.yaml"
    # One section, since rcl ranks sections by where each name first comes, and not by their files' order.
    write_sections([Section(ANY_NODE, values)], parameter_file)
    action = Node(
        package="pcreg_ros",
        executable="registration_node",
        name=NODE_NAME,
        parameters=[str(parameter_file)],
        remappings=[("source", source), ("target", target)],
        additional_env={**environment(), READY_FILE_VARIABLE: str(ready_file)},
        output="screen",
        on_exit=Shutdown(),
    )
    return LaunchedNode(action, ready_file)


def rviz(given: dict[str, str], view: str = "pcreg.rviz") -> list[Any]:
    """On the wall clock: by a bag's, no verdict would expire at its end, and each loop would clear a map."""
    if not flag(given, "rviz"):
        return []
    return [Node(package="rviz2", executable="rviz2", arguments=["-d", shipped(view)])]


def _when_ready(node: LaunchedNode, action: Any) -> Any:
    """Start an action once, after the node is ready."""

    def check(context: Any) -> list[Any]:
        if context.is_shutdown:
            return []
        if node.ready_file.exists():
            return [action]
        return [_when_ready(node, action)]

    return TimerAction(period=READY_POLL_S, actions=[OpaqueFunction(function=check)])


def bag_player(given: dict[str, str], node: LaunchedNode, at_end: Any = None) -> list[Any]:
    if not given["bag"]:
        return []
    command = play_command(Path(existing_path(given, "bag")), loop=flag(given, "loop"))
    player = ExecuteProcess(cmd=command, additional_env=environment(), output="screen", on_exit=at_end)
    return [_when_ready(node, player)]
