"""Localise in a saved map: ros2 launch pcreg_ros localize.launch.py map:=site.pcd source:=/points"""

from typing import Any

from launch import LaunchDescription
from launch.actions import OpaqueFunction

from pcreg_ros.ros import launching
from pcreg_ros.ros.launching import Argument

ARGUMENTS = [
    Argument("map", None, "A cloud file, or a folder of tiles."),
    Argument("source", "source", "The PointCloud2 topic of the robot's LiDAR."),
    launching.RVIZ_ARGUMENT,
    *launching.PLAYBACK_ARGUMENTS,
]


def actions(context: Any) -> list[Any]:
    given = context.launch_configurations
    map_file = launching.existing_path(given, "map")
    node = launching.registration_node(given, given["source"], "target", mode="track", target_file=map_file)
    return [*launching.bag_player(given, node), node.action, *launching.rviz(given)]


def generate_launch_description() -> Any:
    return LaunchDescription([*launching.declare(ARGUMENTS), OpaqueFunction(function=actions)])
