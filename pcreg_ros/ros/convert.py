"""Results as rclpy messages."""

from functools import cache
from importlib import import_module
from typing import Any

from pcreg_ros.geometry.transforms import quaternion
from pcreg_ros.geometry.uncertain import UncertainPose
from pcreg_ros.io.messages import Builder
from pcreg_ros.stream.health import Status


@cache
def message_class(message_type: str) -> Any:
    module, _, name = message_type.replace("/", ".").rpartition(".")
    return getattr(import_module(module), name)


def _fill(message: Any, data: Any) -> None:
    """In place: rclpy's constructor and setter would each copy it again."""
    message.data.frombytes(data)


build = Builder(message_class, _fill)


def pose(uncertain: UncertainPose, frame: str, stamp_ns: int) -> Any:
    T = uncertain.T
    place = build.make(
        "geometry_msgs/Pose",
        position=build.vector("Point", T[:3, 3]),
        orientation=build.vector("Quaternion", quaternion(T)),
    )
    return build.make(
        "geometry_msgs/PoseWithCovarianceStamped",
        header=build.header(frame, stamp_ns),
        pose=build.make(
            "geometry_msgs/PoseWithCovariance",
            pose=place,
            covariance=uncertain.covariance.ravel().tolist(),
        ),
    )


def diagnostics(status: Status, node_name: str, now_ns: int) -> Any:
    levels = message_class("diagnostic_msgs/msg/DiagnosticStatus")
    texts = {"code": status.code.value, **status.values}
    values = [build.make("diagnostic_msgs/KeyValue", key=key, value=text) for key, text in texts.items()]
    entry = build.make(
        "diagnostic_msgs/DiagnosticStatus",
        level=levels.OK if status.ok else levels.WARN,
        name=f"{node_name}: registration",
        message=status.message,
        hardware_id=node_name,
        values=values,
    )
    return build.make("diagnostic_msgs/DiagnosticArray", header=build.header("", now_ns), status=[entry])
