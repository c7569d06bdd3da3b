"""A new MCAP bag, which appears only once it is whole."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rosbags import interfaces as qos
from rosbags.rosbag2 import StoragePlugin, Writer

from pcreg_ros.io.atomic import atomic_path
from pcreg_ros.io.bags.records import Record, build, typestore

__all__ = ["BagWriter", "build", "new_bag"]

_UNSET = qos.QosTime(0, 0)
_LATCHED = qos.Qos(
    qos.QosHistory.KEEP_LAST,
    100,
    qos.QosReliability.RELIABLE,
    qos.QosDurability.TRANSIENT_LOCAL,
    _UNSET,
    _UNSET,
    qos.QosLiveliness.AUTOMATIC,
    _UNSET,
    avoid_ros_namespace_conventions=False,
)


class BagWriter:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._connections: dict[str, qos.Connection] = {}

    def write(self, topic: str, time_ns: int, message: Any, latched: bool = False) -> None:
        data = typestore().serialize_cdr(message, message.__msgtype__)
        self._write(topic, message.__msgtype__, latched, time_ns, data)

    def copy(self, record: Record) -> None:
        self._write(
            record.topic.name, record.topic.message_type, record.topic.latched, record.time_ns, record.cdr()
        )

    def _write(self, topic: str, message_type: str, latched: bool, time_ns: int, data: bytes) -> None:
        if topic not in self._connections:
            offers = [_LATCHED] if latched or topic == "/tf_static" else []
            self._connections[topic] = self._writer.add_connection(
                topic, message_type, typestore=typestore(), offered_qos_profiles=offers
            )
        self._writer.write(self._connections[topic], time_ns, data)


@contextmanager
def new_bag(path: Path) -> Iterator[BagWriter]:
    if path.exists():
        raise ValueError(f"{path} exists, and a bag is never overwritten")
    # Version 8 stores QoS in the form that Humble also reads.
    with atomic_path(path) as draft, Writer(draft, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
        yield BagWriter(writer)
