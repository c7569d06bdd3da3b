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
from launch_ros.parameter_descriptions import ParameterValue

from pcreg_ros.ros import fastdds
from pcreg_ros.ros.readiness import READY_FILE_VARIABLE

READY_POLL_S = 0.2  # little beside the seconds that a node takes to start
MATCHING_DELAY_S = "1"  # for the nodes to discover the player's publishers
CLOCK_RATE_HZ = "100"  # ten ticks to a LiDAR's sweep


@dataclass(frozen=True)
class Argument:
    name: str
    default: str | None  # None if it is required
    description: str


@dataclass(frozen=True)
class LaunchedNode:
    action: Any
    ready_file: Path  # exists once the node is ready


RVIZ_ARGUMENT = Argument("rviz", "false", "Open RViz with the clouds, the matches and tf.")
PLAYBACK_ARGUMENTS = [
    Argument("config", "", "A parameter file. config/pcreg.yaml lists the parameters."),
    Argument("bag", "", "A bag to play once the node is ready. It turns on simulated time."),
    Argument("loop", "false", "Play the bag again and again."),
    Argument("use_sim_time", "false", "Follow /clock."),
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
    """Launch itself would skip a missing parameter file with only a warning."""
    path = Path(given[name]).expanduser()
    if not path.exists():
        raise ValueError(f"{name}: {path} does not exist")
    return str(path.resolve())


def shipped(name: str) -> str:
    return str(Path(get_package_share_directory("pcreg_ros"), "config", name))


def environment() -> dict[str, str]:
    """For a process that publishes clouds. Each one takes 16 MiB of /dev/shm."""
    return fastdds.environment(shipped(fastdds.PROFILE_NAME))


def simulated_time(given: dict[str, str]) -> dict[str, bool]:
    return {"use_sim_time": bool(given["bag"]) or flag(given, "use_sim_time")}


def registration_node(
    given: dict[str, str], name: str, source: str, target: str, **texts: str
) -> LaunchedNode:
    """`texts` are parameters. They stay text, whatever they look like to YAML."""
    config = [existing_path(given, "config")] if given["config"] else []
    overrides = {key: ParameterValue(value, value_type=str) for key, value in texts.items() if value}
    ready_file = temporary_folder() / "ready"
    action = Node(
        package="pcreg_ros",
        executable="registration_node",
        name=name,
        parameters=[*config, {**overrides, **simulated_time(given)}],
        remappings=[("source", source), ("target", target)],
        additional_env={**environment(), READY_FILE_VARIABLE: str(ready_file)},
        output="screen",
        on_exit=Shutdown(),
    )
    return LaunchedNode(action, ready_file)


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
        )
    ]


def when_ready(nodes: list[LaunchedNode], action: Any) -> Any:
    """Start an action once, after every node is ready."""

    def check(context: Any) -> list[Any]:
        if context.is_shutdown:
            return []
        if all(node.ready_file.exists() for node in nodes):
            return [action]
        return [when_ready(nodes, action)]

    return TimerAction(period=READY_POLL_S, actions=[OpaqueFunction(function=check)])


def bag_player(given: dict[str, str], nodes: list[LaunchedNode]) -> list[Any]:
    if not given["bag"]:
        return []
    bag = existing_path(given, "bag")
    command = ["ros2", "bag", "play", bag, "--delay", MATCHING_DELAY_S, "--clock", CLOCK_RATE_HZ]
    if flag(given, "loop"):
        command.append("--loop")
    return [when_ready(nodes, ExecuteProcess(cmd=command, additional_env=environment(), output="screen"))]
