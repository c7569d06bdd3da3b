"""What every bag format is read into."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from pcreg_ros.io.messages import TF_TYPE


@dataclass(frozen=True)
class Topic:
    name: str
    message_type: str
    latched: bool
    ros1: bool


@dataclass(frozen=True)
class Record:
    topic: Topic
    time_ns: int
    data: bytes

    def message(self) -> Any:
        store = typestore(self.topic.ros1)
        decode = store.deserialize_ros1 if self.topic.ros1 else store.deserialize_cdr
        return decode(self.data, self.topic.message_type)

    def cdr(self) -> bytes:
        """Serialised for ROS 2."""
        return bytes(
            typestore().ros1_to_cdr(self.data, self.topic.message_type) if self.topic.ros1 else self.data
        )


@cache
def typestore(ros1: bool = False) -> Any:
    """The few types that we read are the same in every release, so a bag's own definitions are not needed."""
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    if TF_TYPE not in store.types:
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", TF_TYPE))
    return store


def topic_name(name: str) -> str:
    return "/" + name.lstrip("/")
