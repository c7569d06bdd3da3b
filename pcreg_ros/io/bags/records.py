"""What every bag format is read into."""

import struct
from dataclasses import dataclass
from functools import cache
from typing import Any

from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from pcreg_ros.io.bags import other_clouds
from pcreg_ros.io.bags.other_clouds import COMPRESSED_DEFINITION, COMPRESSED_TYPE, LIVOX_TYPE
from pcreg_ros.io.bags.zstd_library import zstd
from pcreg_ros.io.messages import CLOUD_TYPE, TF_TYPE, Builder

DEFINITIONS = {TF_TYPE: "geometry_msgs/TransformStamped[] transforms", COMPRESSED_TYPE: COMPRESSED_DEFINITION}


@dataclass(frozen=True)
class Topic:
    name: str
    stored_type: str
    latched: bool
    ros1: bool

    @property
    def converted(self) -> bool:
        """Whether it holds clouds that are stored as something other than PointCloud2."""
        return self.stored_type == COMPRESSED_TYPE or bool(LIVOX_TYPE.fullmatch(self.stored_type))

    @property
    def message_type(self) -> str:
        """The type that its records give."""
        return CLOUD_TYPE if self.converted else self.stored_type


@dataclass(frozen=True)
class Record:
    topic: Topic
    time_ns: int
    data: bytes

    def message(self) -> Any:
        """Raises a SerdeError if it is malformed."""
        if not self.topic.converted:
            return self.stored_message()
        try:
            if self.topic.stored_type == COMPRESSED_TYPE:
                return other_clouds.from_compressed(self.stored_message(), build)
            return other_clouds.from_livox(self.data, self.topic.ros1, build)
        except (ValueError, OverflowError, struct.error, zstd.ZstdError) as error:
            raise SerdeError(f"malformed {self.topic.stored_type}: {error}") from error

    def stored_message(self) -> Any:
        store = typestore(self.topic.ros1)
        decode = store.deserialize_ros1 if self.topic.ros1 else store.deserialize_cdr
        return decode(self.data, self.topic.stored_type)

    def cdr(self) -> bytes:
        """Serialised for ROS 2."""
        if self.topic.converted:
            return bytes(typestore().serialize_cdr(self.message(), CLOUD_TYPE))
        return bytes(
            typestore().ros1_to_cdr(self.data, self.topic.message_type) if self.topic.ros1 else self.data
        )


@cache
def typestore(ros1: bool = False) -> Any:
    """The few types that we read are the same in every release, so a bag's own definitions are not needed."""
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    for message_type, definition in DEFINITIONS.items():
        if message_type not in store.types:
            store.register(get_types_from_msg(definition, message_type))
    return store


build = Builder(lambda name: typestore().types[name], lambda message, data: setattr(message, "data", data))


def topic_name(name: str) -> str:
    return "/" + name.lstrip("/")
