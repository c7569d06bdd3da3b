"""Register one topic to another: ros2 launch pcreg_ros register.launch.py source:=/a target:=/b"""

from typing import Any

from launch import LaunchDescription
from launch.actions import OpaqueFunction

from pcreg_ros.ros import launching

ARGUMENTS = {
    "source": ("source", "The PointCloud2 topic to move."),
    "target": ("target", "The PointCloud2 topic that stays."),
    "mode": ("", "register, track or calibrate. It overrides the parameter file."),
    "model": ("", "A model's name or a weights file. It overrides the parameter file."),
    "rviz": ("false", "Open RViz with the clouds, the matches and tf."),
}


def actions(context: Any) -> list[Any]:
    given = context.launch_configurations
    node = launching.registration_node(
        given, "pcreg", given["source"], given["target"], mode=given["mode"], model=given["model"]
    )
    return [*launching.bag_player(given, [node]), node, *launching.rviz(given)]


def generate_launch_description() -> Any:
    arguments = launching.declare({**ARGUMENTS, **launching.PLAYBACK_ARGUMENTS})
    return LaunchDescription([*arguments, OpaqueFunction(function=actions)])
