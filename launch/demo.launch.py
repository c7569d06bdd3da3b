"""The node on two simulated sensors, with no hardware: ros2 launch pcreg_ros demo.launch.py"""

from typing import Any

from launch import LaunchDescription
from launch.actions import ExecuteProcess, OpaqueFunction, Shutdown
from launch_ros.substitutions import ExecutableInPackage

from pcreg_ros.ros import launching
from pcreg_ros.ros.launching import Argument

ARGUMENTS = [Argument("sensors", "lidar", "lidar or depth."), launching.RVIZ_ARGUMENT]
NODE_START_S = "600"  # at most, even if it must compile its kernels


def actions(context: Any) -> list[Any]:
    given = {**context.launch_configurations, "bag": str(launching.temporary_folder() / "bag"), "config": ""}

    def pcreg(*words: str, **options: Any) -> Any:
        command = [ExecutableInPackage("pcreg", "pcreg_ros"), *words]
        return ExecuteProcess(
            cmd=command, name=words[0], additional_env=launching.environment(), output="screen", **options
        )

    node = launching.registration_node(given, "/source", "/target")
    # The player starts beside the node and waits for it, or the node would warn of silence meanwhile.
    player = pcreg("play", given["bag"], "--loop", "--wait", NODE_START_S)
    running = [player, node.action, *launching.rviz(given)]
    simulated = ("simulate", given["bag"], "--sensors", given["sensors"])
    return [pcreg(*simulated, on_exit=lambda event, _: Shutdown() if event.returncode else running)]


def generate_launch_description() -> Any:
    return LaunchDescription([*launching.declare(ARGUMENTS), OpaqueFunction(function=actions)])
