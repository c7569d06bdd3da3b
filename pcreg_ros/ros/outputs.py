"""The node's publishers. A message that nobody subscribes to is not built."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from rclpy.node import Node

from pcreg_ros.geometry.transforms import rigid
from pcreg_ros.geometry.voxels import thin
from pcreg_ros.io.messages import CLOUD_TYPE, POSE_TYPE, TF_TYPE, Edge
from pcreg_ros.io.point_cloud import PointCloud
from pcreg_ros.ros import convert
from pcreg_ros.ros.convert import build
from pcreg_ros.ros.qos import TF_DEPTH, profile
from pcreg_ros.ros.view import View
from pcreg_ros.ros.view_frame import MAP_POINTS
from pcreg_ros.runtime.background import in_background
from pcreg_ros.stream.events import MapLoaded, PairRegistered
from pcreg_ros.stream.health import Status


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
        self._view_edges: list[Edge] = []
        self._sending: Future[None] | None = None
        self.view = View(node, self._latch_view)

    def transform(self, edge: Edge) -> None:
        self._publishers["/tf"].publish(build.tf([edge]))

    def static_transforms(self, edges: tuple[Edge, ...]) -> None:
        self._calibration = list(edges)
        self._latch()

    def registration(self, event: PairRegistered) -> None:
        frame, stamp_ns = event.pair.target.frame, event.pair.stamp_ns
        if event.result.accepted:
            self._publish("~/pose", lambda: convert.pose(event.result.pose, frame, stamp_ns))
            self._finish_sending()
            # Moving and sending a whole cloud takes a third as long as a pair, so the next does not wait.
            self._sending = in_background(lambda: self._send_registered(event))
        if base_pose := event.base_pose:
            self._publish("~/base_pose", lambda: convert.pose(base_pose, frame, stamp_ns))
        self.view.show_result(event)

    def map(self, event: MapLoaded) -> None:
        """Latched, so that it is sent once to each subscriber."""
        self.view.show_map(event)
        whole = PointCloud.from_xyz(thin(event.cloud.points, MAP_POINTS)).moved(
            rigid(None, event.cloud.centre_m)
        )
        self._publishers["~/map"].publish(build.cloud(whole, event.frame, 0))

    def diagnostics(self, status: Status) -> None:
        now_ns = self._node.get_clock().now().nanoseconds
        self._publish("/diagnostics", lambda: convert.diagnostics(status, self._node.get_name(), now_ns))
        self.view.show_status(status)
        self._finish_sending()

    def _send_registered(self, event: PairRegistered) -> None:
        frame, stamp_ns = event.pair.target.frame, event.pair.stamp_ns
        self._publish("~/registered", lambda: build.cloud(event.registered_cloud(), frame, stamp_ns))

    def _finish_sending(self) -> None:
        """Raises what the last cloud's sending did."""
        sending, self._sending = self._sending, None
        if sending:
            sending.result()

    def _publish(self, topic: str, make: Callable[[], Any]) -> None:
        if self._publishers[topic].get_subscription_count():
            self._publishers[topic].publish(make())

    def _latch_view(self, edges: list[Edge]) -> None:
        self._view_edges = edges
        self._latch()

    def _latch(self) -> None:
        self._publishers["/tf_static"].publish(build.tf([*self._calibration, *self._view_edges]))
