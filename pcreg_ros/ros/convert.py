"""Results as rclpy messages."""

import array
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from pcreg_ros.geometry.arrays import Points
from pcreg_ros.geometry.transforms import apply, quaternion
from pcreg_ros.geometry.uncertain import UncertainPose
from pcreg_ros.io.messages import Builder
from pcreg_ros.stream.events import PairRegistered
from pcreg_ros.stream.health import Status

DRAWN_MATCHES = 100  # more would hide the clouds
KEYPOINTS_PER_RADIUS = 80  # sizes follow the source's, so that a part and a street look alike
MIN_KEYPOINT_M = 1e-3  # RViz complains of a marker with no size
TEXT_SIZE, TEXT_HEIGHT = 4, 20  # in keypoints
ORANGE, BLUE, GREEN, RED = (0.94, 0.5, 0.06), (0.2, 0.55, 0.9), (0.1, 0.8, 0.3), (0.9, 0.15, 0.2)


@cache
def message_class(message_type: str) -> Any:
    module, _, name = message_type.replace("/", ".").rpartition(".")
    return getattr(import_module(module), name)


def _byte_array(data: Any) -> "array.array[int]":
    """rclpy takes this type whole, and checks any other byte by byte."""
    whole = array.array("B")
    whole.frombytes(data)
    return whole


build = Builder(message_class, _byte_array)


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


def markers(event: PairRegistered) -> Any:
    """Keypoints and matches where the best pose puts them, and the verdict as text."""
    result, kinds = event.result, message_class("visualization_msgs/msg/Marker")
    ends = result.matches[:DRAWN_MATCHES].copy()
    ends[:, 0] = apply(result.T_target_source, ends[:, 0])
    agrees = result.match_agrees[:DRAWN_MATCHES]
    size_m = max(event.source.radius_m / KEYPOINTS_PER_RADIUS, MIN_KEYPOINT_M)

    def marker(
        name: str, kind: int, colour: tuple[float, float, float], scale_m: float, points: Points
    ) -> Any:
        return kinds(
            header=build.header(event.pair.target.frame, 0),  # stamp 0 needs no tf history
            ns=name,
            type=kind,
            action=kinds.ADD if len(points) or kind == kinds.TEXT_VIEW_FACING else kinds.DELETE,
            scale=build.vector("Vector3", [scale_m] * 3),
            color=build.make("std_msgs/ColorRGBA", **dict(zip("rgba", (*colour, 1.0), strict=True))),
            points=[build.vector("Point", point) for point in points],
        )

    if result.accepted:
        word, colour, anchor_m = "accepted", GREEN, result.T_target_source[:3, 3]
    else:
        word, colour, anchor_m = "rejected", RED, np.zeros(3)  # the pose may be anywhere, and out of sight
    verdict = marker("verdict", kinds.TEXT_VIEW_FACING, colour, TEXT_SIZE * size_m, np.zeros((0, 3)))
    verdict.text = f"{word}, {result.reason}".replace("; ", ";\n")
    verdict.pose.position = build.vector("Point", anchor_m + np.array([0, 0, TEXT_HEIGHT * size_m]))
    drawn = [
        marker("source keypoints", kinds.SPHERE_LIST, ORANGE, size_m, ends[:, 0]),
        marker("target keypoints", kinds.SPHERE_LIST, BLUE, size_m, ends[:, 1]),
        marker("agreeing matches", kinds.LINE_LIST, GREEN, size_m / 3, ends[agrees].reshape(-1, 3)),
        marker("other matches", kinds.LINE_LIST, RED, size_m / 8, ends[~agrees].reshape(-1, 3)),
    ]
    return build.make("visualization_msgs/MarkerArray", markers=[*drawn, verdict])
