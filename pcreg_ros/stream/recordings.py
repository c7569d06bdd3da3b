"""One sensor's scans in order, from a bag or from a folder of cloud files. They can be read twice."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Protocol

from rosbags.serde import SerdeError

from pcreg_ros.io import messages
from pcreg_ros.io.bags.reader import Bag
from pcreg_ros.io.bags.records import Record
from pcreg_ros.io.files import READERS, cloud_files, read_file
from pcreg_ros.io.messages import NS
from pcreg_ros.io.names import number_order
from pcreg_ros.motion.point_times import point_times
from pcreg_ros.motion.sweep import USUAL_PERIOD_NS
from pcreg_ros.stream.scans import Scan
from pcreg_ros.stream.tf.tree import FrameTree, valid_edges

# Seconds since 1970, and their fraction.
STAMP_IN_NAME = re.compile(r"(?<![\d.])(1\d{9})[._]?(\d{3,9})(?!\d)")

Reader = Callable[[], Scan]  # raises a ValueError for a scan that is malformed


class Recording(Protocol):
    tree: FrameTree  # as it is at the last scan given

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Reader]: ...


class BagTopic:
    def __init__(self, bag: Bag, topic: str) -> None:
        self._bag, self._topic = bag, topic
        self.tree = FrameTree()

    def __len__(self) -> int:
        return self._bag.count(self._topic)

    def __iter__(self) -> Iterator[Reader]:
        self.tree = FrameTree()
        tf_topics = {topic.name for topic in self._bag.counts if topic.message_type == messages.TF_TYPE}
        for record in self._bag.records({self._topic} | (tf_topics & {"/tf", "/tf_static"})):
            if record.topic.name == self._topic:
                yield partial(_read_message, record)
                continue
            with suppress(SerdeError):  # odometry is only a hint
                for edge in valid_edges(record.message(), static=record.topic.name == "/tf_static"):
                    self.tree.add(edge)


def _read_message(record: Record) -> Scan:
    try:
        message = record.message()
    except SerdeError as error:
        raise ValueError(str(error)) from error
    frame, stamp_ns = messages.frame_name(message.header.frame_id), messages.stamp_ns(message.header)
    return Scan(messages.read_cloud(message), frame, stamp_ns, record.time_ns, record.time_ns)


class Folder:
    def __init__(self, path: Path) -> None:
        self.files = sorted(cloud_files(path), key=_name_order)
        if not self.files:
            raise ValueError(f"{path}: it holds neither a bag nor cloud files ({' '.join(READERS)})")
        self.tree = FrameTree()

    def __len__(self) -> int:
        return len(self.files)

    def __iter__(self) -> Iterator[Reader]:
        return (partial(_read_file, file, number) for number, file in enumerate(self.files))


def _name_order(file: Path) -> tuple[int, str]:
    return _stamp_in_name_ns(file), number_order(file.name)


def _stamp_in_name_ns(file: Path) -> int:
    found = STAMP_IN_NAME.search(file.stem)
    return int(found[1]) * NS + int(found[2].ljust(9, "0")) if found else 0


def _read_file(file: Path, number: int) -> Scan:
    """Its stamp is that of its name or of its points. Failing those, the files are sweeps at 10 Hz."""
    cloud = read_file(file)
    times = point_times(cloud, 0)
    stamp_ns = _stamp_in_name_ns(file) or (times.own_stamp_ns if times else 0)
    return Scan(cloud, "", stamp_ns, number * USUAL_PERIOD_NS, number * USUAL_PERIOD_NS)
