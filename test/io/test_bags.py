import shutil

import numpy as np
import pytest
from bag_forms import FORMS, cut_off, storage_file, write_bag
from support import POSE_A, cloud_message, data_folder, tf_message

from pcreg_ros.io.bags.reader import Bag
from pcreg_ros.io.bags.summary import summarise
from pcreg_ros.io.bags.writer import new_bag
from pcreg_ros.io.bags.zstd_library import ZSTD_MAGIC
from pcreg_ros.io.messages import read_cloud, read_edge

CLOUDS = np.random.default_rng(0).random((60, 10_000, 3), np.float32)
ENTRIES = [
    ("/tf_static", 1, tf_message("a", "b", POSE_A)),
    *(("/a", 1 + i, cloud_message(c, "a", 1 + i)) for i, c in enumerate(CLOUDS)),
]


def clouds_of(bag):
    return np.array([read_cloud(record.message()).xyz for record in bag.records(["/a"])])


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_bag_gives_the_same_messages(tmp_path, form):
    with Bag(write_bag(tmp_path / "bag", ENTRIES[:3], form)) as bag:
        (tf,) = bag.records(["/tf_static"])
        assert (bag.cloud_topic("a"), bag.count("/a")) == ("/a", 2)
        assert np.array_equal(clouds_of(bag), CLOUDS[:2])
        assert np.allclose(read_edge(tf.message().transforms[0], True).T_parent_child, POSE_A)
        bag.check_whole()


@pytest.mark.parametrize("form", ["mcap", "sqlite", "zstd chunks", "zstd file", "ros1", "ros1 mcap"])
def test_a_cut_off_bag_gives_its_first_messages_and_then_the_error(tmp_path, form):
    path = write_bag(tmp_path / "bag", ENTRIES, form)
    cut_off(path, 0.6)
    with Bag(path) as bag:
        clouds = clouds_of(bag)
        assert 20 <= len(clouds) <= 36
        assert np.array_equal(clouds, CLOUDS[: len(clouds)])
        with pytest.raises(ValueError, match=r"bag.*damaged"):
            bag.check_whole()


def test_listing_a_bag_whose_first_cloud_is_damaged_names_the_damage(tmp_path):
    path = write_bag(tmp_path / "bag", ENTRIES[:3], "zstd chunks")
    file = storage_file(path)
    file.write_bytes(file.read_bytes().replace(ZSTD_MAGIC, bytes(4), 1))
    with Bag(path) as bag, pytest.raises(ValueError, match=r"bag.*damaged.*no message on /a can be read"):
        summarise(bag)


def test_the_parts_of_a_split_bag_are_read_in_order(tmp_path):
    (tmp_path / "bag").mkdir()
    for number, entry in zip((9, 10), ENTRIES[1:], strict=False):
        shutil.copy(
            storage_file(write_bag(tmp_path / str(number), [entry])), tmp_path / f"bag/bag_{number}.mcap"
        )
    with Bag(tmp_path / "bag") as bag:
        assert np.array_equal(clouds_of(bag), CLOUDS[:2])


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.mcap", b"", "no message"),
        ("a.db3", b"junk" * 99, "no message"),
        ("a.bag", b"junk", "no message"),
        ("a.txt", b"", "not a bag"),
    ],
)
def test_what_is_not_a_bag_is_refused(tmp_path, name, content, words):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=f"{name}.*{words}"), Bag(tmp_path / name):
        pass


def test_a_real_mcap_with_the_ros1_profile_is_read_whole():
    with Bag(data_folder() / "recordings/ouster_ros1.mcap") as bag:
        assert bag.cloud_topics == ["/os1_cloud_node/points"]
        ranges_m = [
            np.linalg.norm(read_cloud(record.message()).xyz, axis=1)
            for record in bag.records(bag.cloud_topics)
        ]
        bag.check_whole()
    assert len(ranges_m) == 2
    assert 1 < np.median(ranges_m[0][ranges_m[0] > 0]) < 50


def test_metadata_is_read_as_yaml(tmp_path):
    path = write_bag(tmp_path / "Bob's run", ENTRIES[:3])
    metadata = path / "metadata.yaml"
    metadata.write_text("# was old.db3\n" + metadata.read_text())
    with Bag(path) as bag:
        assert bag.count("/a") == 2
    metadata.write_text("rosbag2_bagfile_information: {relative_file_paths: [other run.mcap]}")
    with pytest.raises(ValueError, match=r"lists other run\.mcap, which is missing"), Bag(path):
        pass


@pytest.mark.parametrize("text", ["", "rosbag2_bagfile_information:\n  topics: ['"])
def test_unfinished_metadata_does_not_hide_the_messages(tmp_path, text):
    path = write_bag(tmp_path / "bag", ENTRIES[:3])
    (path / "metadata.yaml").write_text(text)
    with Bag(path) as bag:
        assert np.array_equal(clouds_of(bag), CLOUDS[:2])


def test_a_failed_write_leaves_nothing_behind(tmp_path):
    def write():
        with new_bag(tmp_path / "bag") as bag:
            bag.write("/a", 1, ENTRIES[1][2])
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write()
    assert not list(tmp_path.iterdir())
