"""A cloud subscription that keeps matching whoever publishes on its topic."""

from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, ReliabilityPolicy
from sensor_msgs.msg import PointCloud2

from pcreg_ros.io.messages import CLOUD_TYPE, wrong_type_advice
from pcreg_ros.ros import fastdds
from pcreg_ros.ros.qos import profile
from pcreg_ros.stream.health import Publishers
from pcreg_ros.stream.notices import Notice, StreamCode, log
from pcreg_ros.stream.settings import SensorSettings

try:
    from rclpy.event_handler import SubscriptionEventCallbacks
except ImportError:  # Humble
    from rclpy.qos_event import SubscriptionEventCallbacks

DEPTH = 5  # half a second of a LiDAR's clouds, should the executor be held up


class CloudInput:
    def __init__(self, node: Node, sensor_name: str, on_cloud: Callable[[str, Any, bool], None]) -> None:
        self._node, self._sensor_name, self._on_cloud = node, sensor_name, on_cloud
        self._topic: str = node.resolve_topic_name(sensor_name)
        self._subscription: Any = None
        self._reliable, self._latched = True, False

    def match(self, settings: SensorSettings) -> None:
        """Subscribe with the most that every publisher offers, unless a policy is forced."""
        offers = [info.qos_profile for info in self._publisher_infos()]
        reliable, latched = self._reliable, self._latched
        if offers:
            reliable = all(offer.reliability == ReliabilityPolicy.RELIABLE for offer in offers)
            latched = all(offer.durability == DurabilityPolicy.TRANSIENT_LOCAL for offer in offers)
        if settings.reliability != "auto":
            reliable = settings.reliability == "reliable"
        if settings.durability != "auto":
            latched = settings.durability == "transient_local"
        if self._subscription and (reliable, latched) == (self._reliable, self._latched):
            return
        if self._subscription:
            self._node.destroy_subscription(self._subscription)
            policy = "reliable" if reliable else "best effort"
            if latched:
                policy += ", latched"
            log.info(Notice(StreamCode.QOS_CHANGED, f"{self._topic} is now read as {policy}", self._topic))
        self._reliable, self._latched = reliable, latched
        self._subscription = self._node.create_subscription(
            PointCloud2,
            self._sensor_name,
            lambda message: self._on_cloud(self._sensor_name, message, latched),
            profile(DEPTH, reliable=reliable, latched=latched),
            event_callbacks=SubscriptionEventCallbacks(use_default_callbacks=False),
        )

    def publishers(self) -> Publishers:
        return Publishers(self._topic, self._advice())

    def _publisher_infos(self) -> Any:
        """Not by the resolved name, which rclpy would remap a second time."""
        return self._node.get_publishers_info_by_topic(self._sensor_name)

    def _advice(self) -> str:
        infos = self._publisher_infos()
        if not infos:
            topics = (name for name, types in self._node.get_topic_names_and_types() if CLOUD_TYPE in types)
            others = [
                name for name in topics if self._node.count_publishers(name) and not self._is_ours(name)
            ]
            listed = ", ".join(others) or "none"
            remedy = "" if self._sensor_name == self._topic else f"; remap it with {self._sensor_name}:=TOPIC"
            return f"nothing publishes it{remedy} (cloud topics: {listed})"
        offer = infos[0].qos_profile
        if infos[0].topic_type != CLOUD_TYPE:
            return wrong_type_advice("it", infos[0].topic_type)
        if self._reliable and offer.reliability != ReliabilityPolicy.RELIABLE:
            return f"its publisher is best effort; set {self._sensor_name}_reliability to auto"
        if self._latched and offer.durability != DurabilityPolicy.TRANSIENT_LOCAL:
            return f"its publisher is volatile; set {self._sensor_name}_durability to auto"
        if not self._reliable:
            return f"its publisher is matched but silent; {fastdds.silence_advice()}"
        return (
            "its publisher is matched but sends nothing valid; check the sensor, or that the bag is playing"
        )

    def _is_ours(self, topic: str) -> bool:
        return topic.startswith(f"{self._node.get_fully_qualified_name()}/")
