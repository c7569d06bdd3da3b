import json
from dataclasses import replace

import numpy as np
import pytest
import yaml
from bag_forms import cut_off, write_bag
from commands import pcreg
from support import (
    POSE_A,
    POSE_B,
    assert_bad_input,
    assert_pose,
    cloud_message,
    needs_open3d,
    ns,
    rig,
    tf_message,
)

from pcreg_ros.geometry.transforms import apply, from_quaternion, from_rpy, pose_error, rigid
from pcreg_ros.io.bags.reader import Bag
from pcreg_ros.io.messages import read_cloud, read_edge

TOPICS = ("--source", "/source", "--target", "/target")


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    """Ten pairs of a rig that drives at 5 m/s."""
    needs_open3d()
    path = tmp_path_factory.mktemp("simulated") / "bag"
    truth = json.loads(pcreg("simulate", path, "--seconds", 1, "--speed", 5, "--json").stdout)
    return path, np.array(truth["T_target_source"])


def lines(run):
    return [json.loads(line) for line in run.stdout.splitlines()]


def entries(pair, count, late_s=0.0):
    return [
        entry
        for t in 10 + np.arange(count) / 10
        for entry in (
            ("/target", t, cloud_message(pair.target, "top", t)),
            ("/source", t + late_s, cloud_message(pair.source, "side", t + late_s)),
        )
    ]


def test_every_pair_is_reported_and_every_output_is_written(simulated, tmp_path):
    bag, T_true = simulated
    outputs = (
        "--trajectory",
        tmp_path / "poses.tum",
        "--plot",
        tmp_path / "run.png",
        "--output",
        tmp_path / "out",
    )
    run = pcreg("bag", bag, *TOPICS, "--json", *outputs)
    results, tum = lines(run), np.loadtxt(tmp_path / "poses.tum")
    assert (run.returncode, len(results)) == (0, 10)
    assert np.allclose(tum[:, 0], [result["stamp"] for result in results], rtol=0, atol=1e-6)
    assert_pose(from_quaternion(tum[-1, 4:], tum[-1, 1:4]), T_true)
    assert (tmp_path / "run.png").read_bytes().startswith(b"\x89PNG")
    with Bag(tmp_path / "out") as written:
        assert [written.count(topic) for topic in ("/source", "/target", "/tf", "/pcreg/registered")] == [
            10
        ] * 4
        tf, source, registered = (
            next(written.records([t])).message() for t in ("/tf", "/source", "/pcreg/registered")
        )
        T = read_edge(tf.transforms[0], False).T_parent_child
        assert np.allclose(T, results[0]["T_target_source"])
        skews_m = np.outer(5e-9 * read_cloud(source).records["t"], (1, 0, 0))
        assert (
            np.median(np.abs(read_cloud(registered).xyz - apply(T, read_cloud(source).xyz) - skews_m)) < 0.01
        )


def test_one_topic_gives_odometry(simulated, tmp_path):
    run = pcreg(
        "bag", simulated[0], "--source", "target", "--mode", "track", "--trajectory", tmp_path / "poses.tum"
    )
    first, *_, last = np.loadtxt(tmp_path / "poses.tum")
    assert first.tolist() == [1.7e9, 0, 0, 0, 0, 0, 0, 1]
    assert len(run.stdout.splitlines()) == 9
    assert_pose(from_quaternion(last[4:], last[1:4]), rigid(None, (4.5, 0, 0)), 0.3, 0.1)


def test_a_drive_that_turns_is_chained_in_the_order_that_it_was_driven(tmp_path):
    rng, recorded = np.random.default_rng(0), []
    poses = [
        rigid(),
        rigid(None, (2, 0, 0)),
        from_rpy((0, 0, 0.5), (3, 0, 0)),
        from_rpy((0, 0, 0.8), (4, 1, 0)),
    ]
    for stamp_s, T_first_here in enumerate(poses, 10):
        points = replace(rig(), T_world_target=rig().T_world_target @ T_first_here).scan_target(rng)
        recorded.append(("/points", stamp_s, cloud_message(points, "top", stamp_s)))
    bag = write_bag(tmp_path / "bag", recorded)
    pcreg("bag", bag, "--source", "/points", "--trajectory", tmp_path / "poses.tum")
    for row, T_true in zip(np.loadtxt(tmp_path / "poses.tum"), poses, strict=True):
        assert_pose(from_quaternion(row[4:], row[1:4]), T_true, 0.3, 0.1)


def test_a_rejected_pair_has_its_code_on_stdout_and_is_not_repeated_on_stderr(street, tmp_path):
    bag = write_bag(tmp_path / "bag", entries(replace(street, source=street.source * 1000), 1))
    run = pcreg("bag", bag, *TOPICS, "--json")
    assert [line["code"] for line in lines(run)] == ["implausible_size"]
    assert (run.returncode, run.stderr) == (1, "0 of 1 pairs accepted\n")


@pytest.mark.parametrize("option", ["--calibration-file", "--trajectory", "--plot", "--output"])
def test_an_output_that_is_unwritable_or_the_config_is_refused_before_any_pair(street, tmp_path, option):
    config = tmp_path / "config.png"
    config.write_text("attempts: 2")
    command = ("bag", write_bag(tmp_path / "bag", entries(street, 1)), *TOPICS, "--config", config, option)
    for output, words in ((config / "out.png", "cannot be written"), (config, "is an input")):
        run = pcreg(*command, output)
        assert_bad_input(run, output, words)
        assert (run.stdout, config.read_text()) == ("", "attempts: 2")


def test_an_empty_or_cut_off_run_leaves_an_earlier_trajectory(street, tmp_path):
    path, earlier = tmp_path / "poses.tum", "1 0 0 0 0 0 0 1\n"
    path.write_text(earlier)
    bag = write_bag(tmp_path / "bag", entries(street, 4))
    empty = pcreg("bag", bag, *TOPICS, "--max-radius-m", 1, "--trajectory", path)
    assert (empty.returncode, sorted(tmp_path.iterdir())) == (1, [bag, path])
    cut_off(bag, 0.8)
    cut = pcreg("bag", bag, *TOPICS, "--json", "--trajectory", path)
    assert "poses.partial1.tum written" in cut.stderr
    assert len(np.loadtxt(tmp_path / "poses.partial1.tum", ndmin=2)) == len(lines(cut)) > 0
    assert path.read_text() == earlier


def test_no_topics_lists_the_clouds(simulated):
    assert [
        (t["topic"], t["count"], t["rate_hz"], t["frame"])
        for t in lines(pcreg("bag", simulated[0], "--json"))
    ] == [
        ("/source", 10, 10, "source_sensor"),
        ("/target", 10, 10, "target_sensor"),
    ]


def test_a_moving_recording_gives_a_calibration(simulated, tmp_path):
    run = pcreg(
        "bag", simulated[0], *TOPICS, "--mode", "calibrate", "--calibration-file", tmp_path / "rig.yaml"
    )
    assert run.returncode == 0, run.stderr
    found = yaml.safe_load((tmp_path / "rig.yaml").read_text())
    off_deg, off_m = pose_error(
        from_quaternion(found["quaternion_xyzw"], found["translation_m"]), simulated[1]
    )
    assert off_deg < 0.1
    assert off_m < 0.03


def test_a_still_recording_gives_an_extrinsic_for_its_urdf(street, tmp_path):
    urdf = [
        ("/tf_static", 10, tf_message(*edge))
        for edge in (("base", "top", POSE_A), ("base", "housing", POSE_A), ("housing", "side", POSE_B))
    ]
    options = (*TOPICS, "--mode", "calibrate", "--calibration-file", tmp_path / "rig.yaml")
    run = pcreg(
        "bag",
        write_bag(tmp_path / "bag", urdf + entries(street, 7), "ros1"),
        *options,
        "--output",
        tmp_path / "out",
    )
    joint = yaml.safe_load((tmp_path / "rig.yaml").read_text())["urdf_joint"]
    assert joint["xml"] in run.stdout
    assert (joint["parent"], joint["child"]) == ("base", "housing")
    assert_pose(
        from_quaternion(joint["quaternion_xyzw"], joint["translation_m"]) @ POSE_B,
        POSE_A @ street.T_target_source,
    )


def test_the_last_pair_is_flushed(street, tmp_path):
    run = pcreg(
        "bag", write_bag(tmp_path / "bag", entries(street, 1, late_s=0.08), "humble"), *TOPICS, "--json"
    )
    assert [result["stamp_ns"] for result in lines(run)] == [ns(10.08)]


def test_a_cut_off_bag_gives_its_pairs_and_then_the_error(street, tmp_path):
    cut_off(write_bag(tmp_path / "bag", entries(street, 8)), 0.7)
    run = pcreg("bag", tmp_path / "bag", *TOPICS, "--json", "--trajectory", tmp_path / "poses.tum")
    assert run.returncode == 2
    assert 3 <= len(lines(run)) == len(np.loadtxt(tmp_path / "poses.tum")) < 8
    assert "bag.mcap is truncated" in run.stderr.splitlines()[-1]


def test_stamps_that_never_match_exit_1_with_the_remedy(street, tmp_path):
    run = pcreg("bag", write_bag(tmp_path / "bag", entries(street, 1, late_s=0.5)), *TOPICS)
    assert run.returncode == 1
    assert "max_pair_gap_s" in run.stderr


def test_bad_input_exits_2_with_one_line(simulated, tmp_path):
    bag = simulated[0]
    assert_bad_input(pcreg("bag", bag, "--source", "/points"), "no topic /points", "/source, /target")
    assert_bad_input(pcreg("bag", tmp_path / "nowhere"), "nowhere", "no such file")
    assert_bad_input(pcreg("bag", bag, *TOPICS, "--output", bag), "never overwritten")
    assert_bad_input(pcreg("bag", bag, *TOPICS, "--trajectory", bag / "bag.mcap"), "never overwritten")
    assert_bad_input(pcreg("simulate", bag), "never overwritten")
