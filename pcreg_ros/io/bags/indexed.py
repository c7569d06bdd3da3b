"""Read a whole bag file by its index. Opening one that is damaged raises its library's own error."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

from mcap.reader import SeekingReader
from rosbags import rosbag1, rosbag2
from rosbags.interfaces import QosDurability

from pcreg_ros.io.bags import salvage
from pcreg_ros.io.bags.records import Record, Topic, topic_name


class RosIndex:
    """A file of ROS 1's or ROS 2's own recorder."""

    def __init__(self, reader: Any) -> None:
        self._reader = reader
        self._topics = {connection.id: _topic(connection) for connection in reader.connections}
        self.counts: Counter[Topic] = Counter()
        for connection in reader.connections:
            self.counts[self._topics[connection.id]] += connection.msgcount

    def records(self, names: Collection[str]) -> Iterator[Record]:
        wanted = [each for each in self._reader.connections if self._topics[each.id].name in names]
        if not wanted:  # rosbags takes no connections to mean all
            return
        for connection, time_ns, data in self._reader.messages(wanted):
            yield Record(self._topics[connection.id], time_ns, data)


class McapIndex:
    """An MCAP file of any profile but ROS 2's, which is the only one that rosbags opens."""

    def __init__(self, file: BinaryIO) -> None:
        self._reader = SeekingReader(file)
        self.counts: Counter[Topic] = Counter()
        self._stored_names: set[str] = set()
        summary = self._reader.get_summary()
        if summary and summary.statistics and summary.channels:
            for channel in summary.channels.values():
                topic = salvage.mcap_topic(channel, summary.schemas.get(channel.schema_id))
                self.counts[topic] += summary.statistics.channel_message_counts.get(channel.id, 0)
                self._stored_names.add(channel.topic)
        else:  # the format makes the summary optional
            for schema, channel, _ in self._reader.iter_messages(log_time_order=False):
                self.counts[salvage.mcap_topic(channel, schema)] += 1
                self._stored_names.add(channel.topic)
        # Without an index of chunks, sorting by time would hold the whole file in memory.
        self._sortable = bool(summary and summary.chunk_indexes)

    def records(self, names: Collection[str]) -> Iterator[Record]:
        wanted = [name for name in self._stored_names if topic_name(name) in names]
        for schema, channel, message in self._reader.iter_messages(wanted, log_time_order=self._sortable):
            yield Record(salvage.mcap_topic(channel, schema), message.log_time, message.data)


Index = RosIndex | McapIndex


def open_index(path: Path, stack: ExitStack) -> Index:
    if path.suffix == ".mcap":
        with path.open("rb") as file:
            profile = SeekingReader(file).get_header().profile
        if profile != "ros2":
            return McapIndex(stack.enter_context(path.open("rb")))
    reader: Any = rosbag1.Reader(path) if path.suffix == ".bag" else rosbag2.Reader(path)
    return RosIndex(stack.enter_context(reader))


def _topic(connection: Any) -> Topic:
    ros1 = hasattr(connection.ext, "latching")
    if ros1:
        latched = bool(connection.ext.latching)
    else:
        offers = connection.ext.offered_qos_profiles
        latched = any(qos.durability == QosDurability.TRANSIENT_LOCAL for qos in offers)
    return Topic(topic_name(connection.topic), connection.msgtype, latched, ros1)
