"""Read a bag file from its start, for when a killed recorder never wrote its index.

Each reader yields what it can, and then raises whatever stopped it.
"""

import bz2
import io
import re
import sqlite3
import struct
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import BinaryIO

import lz4.frame
from mcap import records as mcap
from mcap.stream_reader import StreamReader

from pcreg_ros.io.bags.records import Record, Topic, topic_name
from pcreg_ros.io.messages import NS

ROS1_MAGIC = b"#ROSBAG V2.0\n"
ROS1_MESSAGE, ROS1_CHUNK, ROS1_CONNECTION = b"\2", b"\5", b"\7"


def _ros2_topic(name: str, message_type: str, qos: str) -> Topic:
    return Topic(
        topic_name(name), message_type, bool(re.search(r"durability: (1|transient_local)\b", qos)), ros1=False
    )


def _ros1_topic(name: str, message_type: str, latched: bool) -> Topic:
    return Topic(topic_name(name), message_type.replace("/", "/msg/"), latched, ros1=True)


def mcap_topic(channel: mcap.Channel, schema: mcap.Schema | None) -> Topic:
    message_type = schema.name if schema else ""
    if channel.message_encoding == "ros1":
        return _ros1_topic(channel.topic, message_type, channel.metadata.get("latching") in ("1", "true"))
    return _ros2_topic(channel.topic, message_type, channel.metadata.get("offered_qos_profiles", ""))


def read_mcap(path: Path) -> Iterator[Record]:
    schemas, topics = {}, {}
    with path.open("rb") as file:
        for item in StreamReader(file).records:
            if isinstance(item, mcap.Schema):
                schemas[item.id] = item
            elif isinstance(item, mcap.Channel):
                topics[item.id] = mcap_topic(item, schemas.get(item.schema_id))
            elif isinstance(item, mcap.Message):
                yield Record(topics[item.channel_id], item.log_time, item.data)


def read_sqlite(path: Path) -> Iterator[Record]:
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
        database.execute("PRAGMA writable_schema = ON")  # tolerates a file shorter than its header says
        rows = database.execute("SELECT id, name, type, offered_qos_profiles FROM topics")
        topics = {number: _ros2_topic(*details) for number, *details in rows}
        for number, time_ns, data in database.execute(
            "SELECT topic_id, timestamp, data FROM messages ORDER BY id"
        ):
            yield Record(topics[number], time_ns, data)


def read_ros1(path: Path) -> Iterator[Record]:
    with path.open("rb") as file:
        if file.read(len(ROS1_MAGIC)) != ROS1_MAGIC:
            raise ValueError("not a ROS 1 bag")
        yield from _ros1_records(file, {})


def _ros1_records(file: BinaryIO, topics: dict[bytes, Topic]) -> Iterator[Record]:
    while block := _ros1_block(file):
        header = _ros1_fields(block)
        if header["op"] == ROS1_CHUNK and header["compression"] == b"none":
            file.read(4)  # its records follow in line, even if its length was never filled in
            continue
        data = _ros1_block(file)
        if header["op"] == ROS1_CHUNK:
            inflate = bz2.decompress if header["compression"] == b"bz2" else lz4.frame.decompress
            yield from _ros1_records(io.BytesIO(inflate(data)), topics)
        elif header["op"] == ROS1_CONNECTION:
            details = _ros1_fields(data)
            name, latched = header["topic"].decode(), details.get("latching") == b"1"
            topics[header["conn"]] = _ros1_topic(name, details["type"].decode(), latched)
        elif header["op"] == ROS1_MESSAGE:
            seconds, nanoseconds = struct.unpack("<II", header["time"])
            yield Record(topics[header["conn"]], seconds * NS + nanoseconds, data)


def _ros1_block(file: BinaryIO) -> bytes:
    size = int.from_bytes(file.read(4), "little")
    block = file.read(size)
    if len(block) < size:
        raise EOFError
    return block


def _ros1_fields(block: bytes) -> dict[str, bytes]:
    file = io.BytesIO(block)
    parts = (field.partition(b"=") for field in iter(lambda: _ros1_block(file), b""))
    return {name.decode(): value for name, _, value in parts}


READERS: dict[str, Callable[[Path], Iterator[Record]]] = {
    ".mcap": read_mcap,
    ".db3": read_sqlite,
    ".bag": read_ros1,
    ".active": read_ros1,
}
