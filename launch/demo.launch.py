"""The node on two simulated sensors, with no hardware: ros2 launch pcreg_ros demo.launch.py"""

import atexit
import shutil
import tempfile
from typing import Any

from launch import LaunchDescription
from launch.actions import ExecuteProcess, OpaqueFunction, Shutdown
from launch_ros.substitutions import ExecutableInPackage

from pcreg_ros.ros import launching

ARGUMENTS = {
    "sensors": ("lidar", "lidar or depth."),
    "rviz": ("false", "Open RViz with the clouds, the matches and tf."),
}


def actions(context: Any) -> list[Any]:
    folder = tempfile.mkdtemp(prefix="pcreg_demo_")
    atexit.register(shutil.rmtree, folder)
    given = {**context.launch_configurations, "bag": f"{folder}/bag", "config": ""}

    def pcreg(*words: str, **options: Any) -> Any:
        command = [ExecutableInPackage("pcreg", "pcreg_ros"), *words]
        return ExecuteProcess(
            cmd=command, name=words[0], additional_env=launching.environment(), output="screen", **options
        )

    node = launching.registration_node(given, "pcreg", "/source", "/target")
    running = [
        launching.when_ready([node], pcreg("play", given["bag"], "--loop")),
        node,
        *launching.rviz(given),
    ]
    simulated = ("simulate", given["bag"], "--sensors", given["sensors"])
    return [pcreg(*simulated, on_exit=lambda event, _: Shutdown() if event.returncode else running)]


def generate_launch_description() -> Any:
    return LaunchDescription([*launching.declare(ARGUMENTS), OpaqueFunction(function=actions)])
