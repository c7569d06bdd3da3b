"""A bag as a folder or a bare file, whole or cut off."""

import re
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from rosbags import rosbag1, rosbag2
from rosbags.interfaces import QosDurability

from pcreg_ros.io.bags import salvage
from pcreg_ros.io.bags.records import Record, Topic, topic_name
from pcreg_ros.io.messages import CLOUD_TYPE, wrong_type_advice
from pcreg_ros.io.names import number_order

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


class Bag(ExitStack):
    """Open it with `with`. A folder's metadata.yaml is not needed: its files describe themselves."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        self.counts: Counter[Topic] = Counter()
        self._parts: list[tuple[Path, Any]] = []  # with its indexed reader, or None if it is damaged
        self.damage = ""  # why not all of it can be read, as far as is known yet

    def __enter__(self) -> "Bag":
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            for file in _storage_files(self.path):
                self._open(file)
            if self.damage and not self.counts:
                raise ValueError(f"{self.damage}, and no message in it can be read")
            on_failure.pop_all()
        return self

    @property
    def cloud_topics(self) -> list[str]:
        return sorted({topic.name for topic in self.counts if topic.message_type == CLOUD_TYPE})

    def count(self, name: str) -> int:
        return sum(count for topic, count in self.counts.items() if topic.name == name)

    def cloud_topic(self, name: str) -> str:
        """The full name of a topic of clouds, or a ValueError that lists those there are."""
        name = topic_name(name)
        if name in self.cloud_topics:
            return name
        wrong = (wrong_type_advice(name, topic.message_type) for topic in self.counts if topic.name == name)
        cause = next(wrong, f"it has no topic {name}")
        raise ValueError(
            f"{self.path}: {cause}; its cloud topics are: {', '.join(self.cloud_topics) or 'none'}"
        )

    def records(self, names: Collection[str]) -> Iterator[Record]:
        """The records of these topics in order of time. They end early at any damage."""
        for file, reader in self._parts:
            try:
                for record in _indexed(reader, names) if reader else _salvaged(file):
                    if record.topic.name in names:
                        compressed = not record.topic.ros1 and record.data[:4] == ZSTD_MAGIC
                        yield (
                            Record(record.topic, record.time_ns, zstd.decompress(record.data))
                            if compressed
                            else record
                        )
            except Exception as error:  # each storage library has errors of its own
                self.damage = f"{self.path}: {file.name} is damaged ({error})"

    def check_whole(self) -> None:
        if self.damage:
            raise ValueError(f"{self.damage}; only the messages before the damage were read")

    def _open(self, file: Path) -> None:
        if file.suffix.lower() == ".zstd":
            file = self._inflate(file)
        try:
            reader: Any = self.enter_context(
                rosbag1.Reader(file) if file.suffix == ".bag" else rosbag2.Reader(file)
            )
        except Exception as error:  # as above
            self.damage = f"{self.path}: {file.name} is truncated or damaged ({str(error).rstrip('.')})"
            self.counts.update(record.topic for record in _salvaged(file))
            self._parts.append((file, None))
            return
        for connection in reader.connections:
            self.counts[_topic(connection)] += connection.msgcount
        self._parts.append((file, reader))

    def _inflate(self, file: Path) -> Path:
        plain = Path(self.enter_context(tempfile.TemporaryDirectory()), file.stem)
        with suppress(EOFError, zstd.ZstdError), zstd.open(file) as source, plain.open("wb") as sink:
            shutil.copyfileobj(source, sink)  # what is missing shows when the result is opened
        return plain


def is_bag(path: Path) -> bool:
    """Anything but a folder without a bag's files counts, so that opening it says what is wrong."""
    return not path.is_dir() or any(
        Path(file.name.removesuffix(".zstd")).suffix in salvage.READERS for file in path.iterdir()
    )


def _storage_files(path: Path) -> list[Path]:
    if not path.exists():
        raise ValueError(f"{path}: no such file or folder")
    if path.name == "metadata.yaml":
        path = path.parent
    files = {
        file.name.removesuffix(".zstd"): file
        for file in (sorted(path.iterdir(), reverse=True) if path.is_dir() else [path])
    }
    names = [name for name in files if Path(name).suffix in salvage.READERS]
    if not names:
        raise ValueError(f"{path}: not a bag; give a .mcap, .db3 or .bag file, or a folder of them")
    if (metadata := path / "metadata.yaml").is_file():
        listed = re.findall(r"[^\s/'\"]+\.(?:mcap|db3)", metadata.read_text("utf-8", "replace"))
        if missing := [part for part in listed if not any(name.endswith(part) for name in names)]:
            raise ValueError(f"{path}: its metadata.yaml lists {missing[0]}, which is missing")
    return [files[name] for name in sorted(names, key=number_order)]


def _topic(connection: Any) -> Topic:
    ros1 = hasattr(connection.ext, "latching")
    offers = [] if ros1 else connection.ext.offered_qos_profiles
    latched = (
        connection.ext.latching
        if ros1
        else any(qos.durability == QosDurability.TRANSIENT_LOCAL for qos in offers)
    )
    return Topic(topic_name(connection.topic), connection.msgtype, bool(latched), ros1)


def _indexed(reader: Any, names: Collection[str]) -> Iterator[Record]:
    wanted = [connection for connection in reader.connections if topic_name(connection.topic) in names]
    topics = {connection.id: _topic(connection) for connection in wanted}
    if not wanted:  # rosbags takes no connections to mean all
        return
    for connection, time_ns, data in reader.messages(wanted):
        yield Record(topics[connection.id], time_ns, data)


def _salvaged(file: Path) -> Iterator[Record]:
    with suppress(Exception):  # the damage is known, and reported after the last record
        yield from salvage.READERS[file.suffix](file)
