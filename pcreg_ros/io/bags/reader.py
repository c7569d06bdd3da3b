"""A bag as a folder or a bare file, whole or cut off."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

import yaml
from rosbags.serde import SerdeError

from pcreg_ros.io.bags import salvage
from pcreg_ros.io.bags.indexed import Index, open_index
from pcreg_ros.io.bags.other_clouds import COMPRESSED_TYPE, is_zstd
from pcreg_ros.io.bags.records import Record, Topic, topic_name
from pcreg_ros.io.bags.zstd_library import ZSTD_MAGIC, zstd
from pcreg_ros.io.messages import CLOUD_TYPE, wrong_type_advice
from pcreg_ros.io.names import number_order


class Bag(ExitStack):
    """Open it with `with`. A folder's metadata.yaml is not needed: its files describe themselves."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        self.counts: Counter[Topic] = Counter()
        self._parts: list[tuple[Path, Index | None]] = []  # a damaged file has no index
        self.undecodable: dict[str, str] = {}  # why, for each topic of clouds in a codec that we lack
        self.damage = ""  # why not all of it can be read, as far as is known yet

    def __enter__(self) -> "Bag":
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            for file in _storage_files(self.path):
                self._open(file)
            if self.damage and not self.counts:
                raise ValueError(f"{self.damage}, and no message in it can be read")
            self._find_undecodable()
            on_failure.pop_all()
        return self

    @property
    def cloud_topics(self) -> list[str]:
        names = {topic.name for topic in self.counts if topic.message_type == CLOUD_TYPE}
        return sorted(names - self.undecodable.keys())

    def count(self, name: str) -> int:
        return sum(count for topic, count in self.counts.items() if topic.name == name)

    def cloud_topic(self, name: str) -> str:
        """The full name of a topic of clouds, or a ValueError that lists those there are."""
        name = topic_name(name)
        if name in self.cloud_topics:
            return name
        wrong = (wrong_type_advice(name, topic.message_type) for topic in self.counts if topic.name == name)
        cause = self.undecodable.get(name) or next(wrong, f"it has no topic {name}")
        raise ValueError(
            f"{self.path}: {cause}; its cloud topics are: {', '.join(self.cloud_topics) or 'none'}"
        )

    def records(self, names: Collection[str]) -> Iterator[Record]:
        """The records of these topics in order of time. They end early at any damage."""
        for file, index in self._parts:
            try:
                for record in index.records(names) if index else _salvaged(file):
                    if record.topic.name in names:
                        yield _decompressed(record)
            except Exception as error:  # each storage library has errors of its own
                self.damage = f"{self.path}: {file.name} is damaged ({error})"

    def check_whole(self) -> None:
        if self.damage:
            raise ValueError(f"{self.damage}; only the messages before the damage were read")

    def _open(self, file: Path) -> None:
        if file.suffix.lower() == ".zstd":
            file = self._inflate(file)
        try:
            index = open_index(file, self)
        except Exception as error:  # as above
            self.damage = f"{self.path}: {file.name} is truncated or damaged ({str(error).rstrip('.')})"
            self.counts.update(record.topic for record in _salvaged(file))
            self._parts.append((file, None))
            return
        self.counts.update(index.counts)
        self._parts.append((file, index))

    def _find_undecodable(self) -> None:
        """All of point_cloud_transport's codecs share one type, so only a message tells which is used."""
        for name in [topic.name for topic in self.counts if topic.stored_type == COMPRESSED_TYPE]:
            with suppress(StopIteration, SerdeError):  # reading the topic reports these
                first = next(self.records([name])).stored_message()
                if not is_zstd(first):
                    self.undecodable[name] = (
                        f"{name} is compressed as {first.format!r}, and only zstd is read; "
                        "republish it with point_cloud_transport"
                    )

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
    for part in _listed_parts(path / "metadata.yaml"):
        if not any(name.endswith(part) for name in names):
            raise ValueError(f"{path}: its metadata.yaml lists {part}, which is missing")
    return [files[name] for name in sorted(names, key=number_order)]


def _listed_parts(metadata: Path) -> list[str]:
    """Empty if it is absent or was never finished, since the parts can be read without it."""
    try:
        paths = yaml.safe_load(metadata.read_bytes())["rosbag2_bagfile_information"]["relative_file_paths"]
        return [Path(path).name.removesuffix(".zstd") for path in paths]
    except (OSError, yaml.YAMLError, LookupError, TypeError):
        return []


def _decompressed(record: Record) -> Record:
    """ROS 2's recorder may compress each message by itself."""
    if record.topic.ros1 or record.data[:4] != ZSTD_MAGIC:
        return record
    return Record(record.topic, record.time_ns, zstd.decompress(record.data))


def _salvaged(file: Path) -> Iterator[Record]:
    with suppress(Exception):  # the damage is known, and reported after the last record
        yield from salvage.READERS[file.suffix](file)
