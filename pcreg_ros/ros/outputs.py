"""The node's publishers. A message that nobody subscribes to is not built."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from rclpy.node import Node

from pcreg_ros.geometry.arrays import Floats
from pcreg_ros.geometry.transforms import rigid
from pcreg_ros.geometry.voxels import thin
from pcreg_ros.io.messages import CLOUD_TYPE, POSE_TYPE, TF_TYPE, Edge
from pcreg_ros.io.point_cloud import FLOAT32_REACH_M, PointCloud
from pcreg_ros.registration.cloud import Cloud
from pcreg_ros.ros import convert
from pcreg_ros.ros.convert import build
from pcreg_ros.ros.qos import TF_DEPTH, profile
from pcreg_ros.stream.events import MapLoaded, PairRegistered
from pcreg_ros.stream.health import Status

VIEW_FRAME = "pcreg_view"  # RViz's fixed frame, whatever the user's frames are called
MAP_POINTS = 1_000_000  # what RViz still draws smoothly
VIEW_POINTS = 100_000  # enough to judge a fit by eye, and quick to send


@dataclass(frozen=True)
class Topic:
    name: str
    message_type: str
    depth: int
    latched: bool = False


TOPICS = (
    Topic("/tf", TF_TYPE, TF_DEPTH),
    Topic("/tf_static", TF_TYPE, depth=1, latched=True),
    Topic("/diagnostics", "diagnostic_msgs/msg/DiagnosticArray", depth=10),
    Topic("~/pose", POSE_TYPE, depth=10),
    Topic("~/base_pose", POSE_TYPE, depth=10),
    Topic("~/map", CLOUD_TYPE, depth=1, latched=True),
    Topic("~/registered", CLOUD_TYPE, depth=2),
    Topic("~/matches", "visualization_msgs/msg/MarkerArray", depth=1),
    Topic("~/view/source", CLOUD_TYPE, depth=1),
    Topic("~/view/target", CLOUD_TYPE, depth=1, latched=True),
)


class Outputs:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._publishers = {
            topic.name: node.create_publisher(
                convert.message_class(topic.message_type),
                topic.name,
                profile(topic.depth, latched=topic.latched),
            )
            for topic in TOPICS
        }
        self._calibration: list[Edge] = []
        self._view: Edge | None = None

    def transform(self, edge: Edge) -> None:
        self._publishers["/tf"].publish(build.tf([edge]))

    def static_transforms(self, edges: tuple[Edge, ...]) -> None:
        self._calibration = list(edges)
        self._latch()

    def registration(self, event: PairRegistered) -> None:
        frame, stamp_ns = event.pair.target.frame, event.pair.stamp_ns
        if event.result.accepted:
            self._publish("~/pose", lambda: convert.pose(event.result.pose, frame, stamp_ns))
            self._publish("~/registered", lambda: build.cloud(event.registered_cloud(), frame, stamp_ns))
        if base_pose := event.base_pose:
            self._publish("~/base_pose", lambda: convert.pose(base_pose, frame, stamp_ns))
        self._publish("~/matches", lambda: convert.markers(event))
        if any(self._publishers[f"~/view/{side}"].get_subscription_count() for side in ("source", "target")):
            self._place_view(event.target, frame)
        if not event.pair.fixed_target:
            self._publish("~/view/target", lambda: _viewed(event.target))
        self._publish("~/view/source", lambda: _viewed(event.source))

    def map(self, event: MapLoaded) -> None:
        """Latched, so that it is sent once to each subscriber."""
        self._place_view(event.cloud, event.frame)
        self._publishers["~/view/target"].publish(_viewed(event.cloud, MAP_POINTS))
        whole = PointCloud.from_xyz(thin(event.cloud.points, MAP_POINTS)).moved(
            rigid(None, event.cloud.centre_m)
        )
        self._publishers["~/map"].publish(build.cloud(whole, event.frame, 0))

    def diagnostics(self, status: Status) -> None:
        now_ns = self._node.get_clock().now().nanoseconds
        self._publish("/diagnostics", lambda: convert.diagnostics(status, self._node.get_name(), now_ns))

    def _publish(self, topic: str, make: Callable[[], Any]) -> None:
        if self._publishers[topic].get_subscription_count():
            self._publishers[topic].publish(make())

    def _latch(self) -> None:
        edges = [*self._calibration, self._view] if self._view else self._calibration
        self._publishers["/tf_static"].publish(build.tf(edges))

    def _place_view(self, target: Cloud, frame: str) -> None:
        T_frame_view, view = rigid(None, _view_origin(target)), self._view
        if view is None or view.parent != frame or not np.array_equal(view.T_parent_child, T_frame_view):
            self._view = Edge(
                frame, VIEW_FRAME, T_frame_view, self._node.get_clock().now().nanoseconds, static=True
            )
            self._latch()


def _viewed(cloud: Cloud, most: int = VIEW_POINTS) -> Any:
    """A cloud's own coordinates, drawn in the view frame, which needs no transform to show."""
    points = thin(cloud.points, most) + (cloud.centre_m - _view_origin(cloud)).astype(np.float32)
    return build.cloud(PointCloud.from_xyz(points), VIEW_FRAME, 0)


def _view_origin(cloud: Cloud) -> Floats:
    """The frame's origin, unless float32 and RViz's camera would lose the cloud from there."""
    return cloud.centre_m.round() if np.abs(cloud.centre_m).max() > FLOAT32_REACH_M else np.zeros(3)
