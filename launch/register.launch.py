"""Register one topic to another: ros2 launch pcreg_ros register.launch.py source:=/a target:=/b"""

from typing import Any

from launch import LaunchDescription
from launch.actions import OpaqueFunction

from pcreg_ros.ros import launching
from pcreg_ros.ros.launching import Argument

ARGUMENTS = [
    Argument("source", "source", "The PointCloud2 topic to move."),
    Argument("target", "target", "The PointCloud2 topic that stays."),
    Argument("mode", "", "register, track or calibrate. It overrides the parameter file."),
    Argument("model", "", "A model's name or a weights file. It overrides the parameter file."),
    launching.RVIZ_ARGUMENT,
    *launching.PLAYBACK_ARGUMENTS,
]


def actions(context: Any) -> list[Any]:
    given = context.launch_configurations
    node = launching.registration_node(
        given, given["source"], given["target"], mode=given["mode"], model=given["model"]
    )
    return [*launching.bag_player(given, node), node.action, *launching.rviz(given)]


def generate_launch_description() -> Any:
    return LaunchDescription([*launching.declare(ARGUMENTS), OpaqueFunction(function=actions)])
