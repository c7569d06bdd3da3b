"""The same messages in each form that a bag comes in."""

import sqlite3
from contextlib import closing

from mcap import writer as mcap
from rosbags import rosbag1, rosbag2
from support import ns

from pcreg_ros.io.bags.records import typestore

FORMS = [
    "mcap",
    "sqlite",
    "humble",
    "bare mcap",
    "bare sqlite",
    "no metadata",
    "zstd file",
    "zstd message",
    "zstd chunks",
    "ros1",
    "ros1 bz2",
    "ros1 mcap",
    "ros1 mcap without summary",
]


def write_bag(path, entries, form="mcap"):
    """`entries` are (topic, seconds, message). Returns what a user would pass."""
    store = typestore()
    if form.startswith("ros1 mcap"):
        return write_ros1_mcap(path.with_suffix(".mcap"), entries, summary=form == "ros1 mcap")
    if form.startswith("ros1"):
        writer, path = rosbag1.Writer(path.with_suffix(".bag")), path.with_suffix(".bag")
        writer.chunk_threshold = 1
        if "bz2" in form:
            writer.set_compression(writer.CompressionFormat.BZ2)
    else:
        sqlite = form in ("sqlite", "humble", "bare sqlite", "zstd file", "zstd message")
        writer = rosbag2.Writer(
            path, version=8, storage_plugin=rosbag2.StoragePlugin["SQLITE3" if sqlite else "MCAP"]
        )
        if form.startswith("zstd"):
            mode = {"file": "FILE", "message": "MESSAGE", "chunks": "STORAGE"}[form.split()[1]]
            writer.set_compression(rosbag2.CompressionMode[mode], rosbag2.CompressionFormat.ZSTD)
    with writer:
        kinds = {topic: message.__msgtype__ for topic, _, message in entries}
        connections = {
            t: writer.add_connection(t, k, typestore=typestore(form.startswith("ros1")))
            for t, k in kinds.items()
        }
        for topic, seconds, message in entries:
            data = store.serialize_cdr(message, kinds[topic])
            writer.write(
                connections[topic],
                ns(seconds),
                store.cdr_to_ros1(data, kinds[topic]) if form.startswith("ros1") else data,
            )
    if form == "humble":
        with closing(sqlite3.connect(storage_file(path))) as database:
            database.executescript(
                "DROP TABLE message_definitions; ALTER TABLE topics DROP COLUMN type_description_hash;"
                "UPDATE schema SET schema_version = 3"
            )
    if form == "no metadata":
        (path / "metadata.yaml").unlink()
    return storage_file(path) if form.startswith("bare") else path


def write_ros1_mcap(path, entries, summary):
    bare = {
        "index_types": mcap.IndexType.NONE,
        "repeat_channels": False,
        "repeat_schemas": False,
        "use_statistics": False,
        "use_summary_offsets": False,
    }
    with path.open("wb") as file:
        writer = mcap.Writer(file, chunk_size=1, **({} if summary else bare))
        writer.start("ros1")
        channels = {}
        for topic, seconds, message in entries:
            kind = message.__msgtype__
            if topic not in channels:
                schema = writer.register_schema(kind.replace("/msg/", "/"), "ros1msg", b"")
                channels[topic] = writer.register_channel(topic, "ros1", schema)
            data = typestore().cdr_to_ros1(typestore().serialize_cdr(message, kind), kind)
            writer.add_message(channels[topic], ns(seconds), bytes(data), ns(seconds))
        writer.finish()
    return path


def storage_file(path):
    return path if path.is_file() else next(file for file in path.iterdir() if file.suffix != ".yaml")


def cut_off(path, share):
    file = storage_file(path)
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    if path.is_dir():
        (path / "metadata.yaml").unlink()
