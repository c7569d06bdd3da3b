"""The node's publishers. A message that nobody subscribes to is not built."""

from collections.abc import Callable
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
from pcreg_ros.ros.qos import profile
from pcreg_ros.stream.events import PairRegistered
from pcreg_ros.stream.health import Status

VIEW_FRAME = "pcreg_view"  # RViz's fixed frame, whatever the user's frames are called
VIEW_POINTS = 100_000
# Type and queue depth.
TOPICS = {
    "/tf": (TF_TYPE, 100),
    "/tf_static": (TF_TYPE, 1),
    "/diagnostics": ("diagnostic_msgs/msg/DiagnosticArray", 10),
    "~/pose": (POSE_TYPE, 10),
    "~/registered": (CLOUD_TYPE, 2),
    "~/matches": ("visualization_msgs/msg/MarkerArray", 1),
    "~/view/source": (CLOUD_TYPE, 1),
    "~/view/target": (CLOUD_TYPE, 1),
}


class Outputs:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._publishers = {
            topic: node.create_publisher(
                convert.message_class(kind), topic, profile(depth, latched=topic == "/tf_static")
            )
            for topic, (kind, depth) in TOPICS.items()
        }
        self._calibration: list[Edge] = []
        self._view: list[Edge] = []

    def transform(self, edge: Edge) -> None:
        self._publishers["/tf"].publish(build.tf([edge]))

    def static_transforms(self, edges: tuple[Edge, ...]) -> None:
        self._calibration = list(edges)
        self._latch()

    def registration(self, event: PairRegistered) -> None:
        frame, stamp_ns = event.pair.target.frame, event.pair.stamp_ns
        if event.result.accepted:
            self._publish("~/pose", lambda: convert.pose(event))
            self._publish("~/registered", lambda: build.cloud(event.registered_cloud(), frame, stamp_ns))
        self._publish("~/matches", lambda: convert.markers(event))
        self._publish("~/view/target", lambda: self._viewed(event.target, event))
        self._publish("~/view/source", lambda: self._viewed(event.source, event))

    def diagnostics(self, status: Status) -> None:
        now_ns = self._node.get_clock().now().nanoseconds
        self._publish("/diagnostics", lambda: convert.diagnostics(status, self._node.get_name(), now_ns))

    def _publish(self, topic: str, make: Callable[[], Any]) -> None:
        if self._publishers[topic].get_subscription_count():
            self._publishers[topic].publish(make())

    def _latch(self) -> None:
        self._publishers["/tf_static"].publish(build.tf(self._calibration + self._view))

    def _viewed(self, cloud: Cloud, event: PairRegistered) -> Any:
        """A cloud's own coordinates, drawn in the view frame, which needs no transform to show."""
        frame, origin_m = event.pair.target.frame, _view_origin(event.target)
        if [(edge.parent, tuple(edge.T_parent_child[:3, 3])) for edge in self._view] != [
            (frame, tuple(origin_m))
        ]:
            self._view = [Edge(frame, VIEW_FRAME, rigid(None, origin_m), event.pair.stamp_ns, static=True)]
            self._latch()
        points = thin(cloud.points, VIEW_POINTS) + (cloud.centre_m - _view_origin(cloud)).astype(np.float32)
        return build.cloud(PointCloud.from_xyz(points), VIEW_FRAME, 0)


def _view_origin(cloud: Cloud) -> Floats:
    """The frame's origin, unless float32 and RViz's camera would lose the cloud from there."""
    return cloud.centre_m.round() if np.abs(cloud.centre_m).max() > FLOAT32_REACH_M else np.zeros(3)
