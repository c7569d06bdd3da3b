from dataclasses import replace

import numpy as np
import pytest
from bag_forms import write_bag
from rosbags.serde import SerdeError
from rosbags.typesys import get_types_from_msg
from support import cloud_message, in_layout, ns

from pcreg_ros.io.bags.reader import Bag
from pcreg_ros.io.bags.records import build, typestore
from pcreg_ros.io.bags.summary import summarise
from pcreg_ros.io.bags.writer import new_bag
from pcreg_ros.io.bags.zstd_library import zstd
from pcreg_ros.io.messages import read_cloud
from pcreg_ros.motion.point_times import point_times
from pcreg_ros.stream.recordings import BagTopic

POINTS = np.random.default_rng(0).normal(size=(96, 3)).astype(np.float32)
OFFSETS_NS = np.arange(96) * 1_000_000
LIVOX_DEFINITIONS = {
    "CustomPoint": "uint32 offset_time\nfloat32 x\nfloat32 y\nfloat32 z\n"
    "uint8 reflectivity\nuint8 tag\nuint8 line",
    "CustomMsg": "std_msgs/Header header\nuint64 timebase\nuint32 point_num\nuint8 lidar_id\n"
    "uint8[3] rsvd\nCustomPoint[] points",
}


def livox_message(frame="livox", points=POINTS, package="livox_ros_driver2"):
    for name, definition in LIVOX_DEFINITIONS.items():
        for store in (typestore(), typestore(False), typestore(True)):
            store.register(get_types_from_msg(definition, f"{package}/msg/{name}"))
    point = typestore().types[f"{package}/msg/CustomPoint"]
    return build.make(
        f"{package}/CustomMsg",
        header=build.header(frame, ns(7)),
        timebase=ns(7),
        point_num=len(points),
        lidar_id=1,
        rsvd=np.zeros(3, np.uint8),
        points=[point(int(OFFSETS_NS[i]), *xyz, i, 0, i % 4) for i, xyz in enumerate(points)],
    )


def compressed_message(codec="zstd", compress=zstd.compress):
    plain = cloud_message(in_layout(POINTS, "ouster", 8), "lidar", 7)
    fields = {name: value for name, value in vars(plain).items() if name not in ("data", "__msgtype__")}
    data = np.frombuffer(compress(plain.data.tobytes()), np.uint8)
    return build.make(
        "point_cloud_interfaces/CompressedPointCloud2", compressed_data=data, format=codec, **fields
    )


@pytest.mark.parametrize("frame", ["", "abc", "livox", "livox_frame"])
@pytest.mark.parametrize(
    ("form", "package"),
    [("mcap", "livox_ros_driver2"), ("humble", "livox_interfaces"), ("ros1", "livox_ros_driver")],
)
def test_livox_messages_are_scans_with_their_point_times(tmp_path, form, package, frame):
    with Bag(write_bag(tmp_path / "bag", [("/a", 7, livox_message(frame, package=package))], form)) as bag:
        (scan,) = (read() for read in BagTopic(bag, bag.cloud_topic("/a")))
    assert (scan.frame, scan.stamp_ns) == (frame, ns(7))
    assert np.array_equal(scan.cloud.xyz, POINTS)
    assert np.array_equal(scan.cloud.records["intensity"], np.arange(96))
    assert np.allclose(point_times(scan.cloud, scan.stamp_ns).offsets_s, OFFSETS_NS / 1e9)


def test_a_livox_message_may_be_empty(tmp_path):
    with Bag(write_bag(tmp_path / "bag", [("/a", 7, livox_message(points=[]))])) as bag:
        assert summarise(bag)[0].points == 0


@pytest.mark.parametrize("make", [livox_message, compressed_message])
def test_other_clouds_are_listed_and_copied_as_point_cloud2(tmp_path, make):
    with Bag(write_bag(tmp_path / "bag", [("/a", 7, make())])) as bag, new_bag(tmp_path / "copy") as copy:
        assert [(topic.topic, topic.points) for topic in summarise(bag)] == [("/a", 96)]
        copy.copy(next(bag.records(["/a"])))
    with Bag(tmp_path / "copy") as bag:
        (record,) = bag.records(["/a"])
    assert record.topic.stored_type == "sensor_msgs/msg/PointCloud2"
    assert np.array_equal(read_cloud(record.message()).xyz, POINTS)


@pytest.mark.parametrize("make", [livox_message, compressed_message])
@pytest.mark.parametrize("length", [0, 10, 40, -30])
def test_a_cut_message_is_malformed(tmp_path, make, length):
    with Bag(write_bag(tmp_path / "bag", [("/a", 7, make())])) as bag:
        (record,) = bag.records(["/a"])
    with pytest.raises(SerdeError):
        replace(record, data=record.data[:length]).message()


def test_data_that_inflate_past_the_cloud_are_malformed(tmp_path):
    message = compressed_message(compress=lambda data: zstd.compress(data * 100))
    with Bag(write_bag(tmp_path / "bag", [("/a", 7, message)])) as bag:
        (record,) = bag.records(["/a"])
    with pytest.raises(SerdeError, match="more than its points"):
        record.message()


def test_another_codec_is_named_and_leaves_the_other_topics_usable(tmp_path):
    entries = [("/a/draco", 7, compressed_message("draco", bytes)), ("/a/zstd", 7, compressed_message())]
    with Bag(write_bag(tmp_path / "bag", entries)) as bag:
        assert [topic.topic for topic in summarise(bag)] == ["/a/zstd"]
        with pytest.raises(ValueError, match="'draco', and only zstd"):
            bag.cloud_topic("/a/draco")
