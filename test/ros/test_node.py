"""The real node in another process, over DDS."""

import re
import signal
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml
from support import (
    LAYOUTS,
    POSE_A,
    POSE_B,
    ROOT,
    UTM,
    assert_pose,
    bare_pair,
    cloud_message,
    in_layout,
    ns,
    pose_message,
    real_cases,
    rig,
    rig_pair,
    scan,
)

from pcreg_ros.geometry.transforms import apply, invert, rigid
from pcreg_ros.io.messages import CLOUD_TYPE, POSE_TYPE, read_cloud, read_pose
from pcreg_ros.stream.notices import REPEAT_S
from pcreg_ros.stream.settings import ALL_OPTIONS

pytest.importorskip("rclpy", reason="ROS 2 is not installed")

from rcl_interfaces.srv import DescribeParameters, ListParameters
from rosgraph_msgs.msg import Clock
from std_srvs.srv import Trigger

from pcreg_ros.ros.convert import build
from tools.harness import NODE, PATIENCE_S, NodeProcess, Peer, Process, node_command, wait_for


def test_two_streams_give_tf_a_pose_and_the_whole_registered_cloud_in_every_layout(start, street):
    robot = start()
    for number, driver in enumerate(LAYOUTS):
        stamp_s, sent = 100 + number, in_layout(street.source, driver, height=1 + 15 * (number % 2))
        edge = robot.register(replace(street, source=sent, target=in_layout(street.target, driver)), stamp_s)
        message = robot.stamped("/pcreg/registered", stamp_s)
        assert (edge.parent, edge.child, message.header.frame_id) == ("top", "side", "top")
        assert_pose(edge.T_parent_child, street.T_target_source)
        assert np.allclose(read_cloud(message).xyz, apply(edge.T_parent_child, sent.xyz), atol=1e-4)
        assert np.array_equal(read_cloud(message).bytes[:, 12:], sent.bytes[:, 12:])
    pose = robot.stamped("/pcreg/pose", stamp_s).pose
    assert np.allclose(read_pose(pose.pose.position, pose.pose.orientation), edge.T_parent_child)
    assert 0 < np.linalg.eigvalsh(np.reshape(pose.covariance, (6, 6))).min() < 1e-3
    stamps = [edge.stamp_ns for edge in robot.peer.edges()]
    assert len(stamps) == len(set(stamps))
    status = robot.status(
        lambda status: status["code"] == "aligned", lambda n: robot.send_pair(street, 200 + n)
    )
    assert (status["level"], status["rejected"]) == (b"\0", "0")
    assert min(float(status[key]) for key in ("source_rate_hz", "network_ms", "total_ms", "fitness")) > 0
    assert not robot.peer.edges("/tf_static"), "the view is built only for a viewer"


def test_real_scans_are_registered(start):
    cases = [
        real_cases(name)[0]
        for name in ("kitti00", "opencalib_multilidar", "sevenscenes_kitchen", "stanford_bunny")
    ]
    robot = start()
    for number, case in enumerate(cases):
        edge = robot.register(case, 10 + number)
        assert case.error(edge.T_parent_child) <= 1
        assert np.allclose(
            read_cloud(robot.stamped("/pcreg/registered", 10 + number)).xyz,
            apply(edge.T_parent_child, case.source),
            atol=1e-4,
        )


def test_bad_input_publishes_nothing_says_why_and_the_next_pair_is_registered(start, street):
    robot = start()
    robot.peer.listen("/pcreg/matches", "visualization_msgs/msg/MarkerArray")
    robot.register(street, 1)
    corridor = bare_pair((900, 3, 2.6), rigid(None, (1, 0, 1)), rigid(None, (0, 0, 1)))

    def assert_rejected(pair, stamp_s, code, words):
        def send(_):
            robot.send_pair(pair, stamp_s)

        robot.until_logged(f"rejected, .*{words}", send)
        assert robot.status(lambda status: status["code"] == code, send)["level"] == b"\1"

    assert_rejected(replace(street, source=street.source[:10]), 2, "too_few_points", "the source has 10")
    assert_rejected(replace(street, source=street.source * 1000), 3, "implausible_size", "source_unit_m")
    assert_rejected(
        replace(street, target=street.target * 1000), 4, "different_sizes", "very different sizes"
    )
    unrelated = replace(street, source=rig_pair("lidar", 1).source)
    robot.until_logged("rejected, (.*confidence 0|unconstrained)", lambda _: robot.send_pair(unrelated, 5))
    assert_rejected(corridor, 6, "unconstrained", r"sliding along \(1, ")
    wait_for(
        lambda: robot.heard("/pcreg/matches").markers[-1].text.startswith("rejected, unconstrained"),
        "the verdict's marker",
    )
    assert robot.heard("/pcreg/matches").markers[0].points
    truncated = cloud_message(street.source, "side", 8, build)
    truncated.width += 1
    started_s = time.monotonic()
    robot.status(
        lambda status: int(status["malformed"]) >= 4, lambda _: robot.connect("/source").publish(truncated)
    )
    robot.node.wait_for("dropped a source cloud: .* bytes of data do not fit")
    wild = np.vstack([street.source, np.full((3, 3), 1e38), np.full((9, 3), np.nan), np.zeros((9000, 3))])
    edge = robot.register(replace(street, source=wild, target=street.target + UTM), 9)
    assert_pose(rigid(None, -UTM) @ edge.T_parent_child, street.T_target_source)
    assert read_cloud(robot.stamped("/pcreg/registered", 9)).xyz.dtype == np.float64
    assert {edge.stamp_ns for edge in robot.peer.edges()} == {ns(1), ns(9)}
    assert robot.node.output.count("dropped a source cloud") <= 1 + (time.monotonic() - started_s) / REPEAT_S


FAULTY_ENGINE = """
from pcreg_ros.registration import registrar
from pcreg_ros.ros.main import main
prepare = registrar.prepare
registrar.prepare = lambda source, *rest: 1 / 0 if len(source.points) == 777 else prepare(source, *rest)
main()
"""


def test_an_exception_in_the_engine_is_logged_and_does_not_end_the_worker(start, street):
    robot = start(command=[sys.executable, "-c", FAULTY_ENGINE])
    fatal = replace(street, source=street.source[:777])
    robot.until_logged("ERROR.*ZeroDivisionError", lambda _: robot.send_pair(fatal, 1))
    assert_pose(robot.register(street, 1.7e9).T_parent_child, street.T_target_source)
    assert int(robot.status(lambda status: status["accepted"] != "0")["errors"]) > 0


def test_the_edge_follows_the_tf_tree_as_it_grows(start, street):
    robot = start()
    assert [robot.register(street, stamp_s).child for stamp_s in (1, 2)] == ["side", "side"]
    robot.send_tf("/housing", "side", POSE_B)
    assert_pose(robot.register(street, 3, "housing").T_parent_child @ POSE_B, street.T_target_source)
    robot.send_tf("base", "top", POSE_A)
    robot.send_tf("base", "housing", POSE_A)
    assert_pose(robot.register(street, 4, "side_registered").T_parent_child, street.T_target_source)
    robot.node.wait_for("far from the tf tree")
    robot.frames = {"source": "/livox_frame", "target": "livox_frame"}
    assert robot.register(street, 5).child == "livox_frame_registered"
    assert robot.peer.set_parameters(source_frame="left", invert_tf=True).successful
    edge = robot.until(
        lambda: [e for e in robot.peer.edges() if e.parent == "left"],
        lambda n: robot.send_pair(street, 6 + n),
    )[0]
    assert_pose(invert(edge.T_parent_child), street.T_target_source)


def test_a_urdf_that_arrives_after_the_clouds_never_meets_a_second_parent(start, street):
    robot = start(tf_discovery_s=600)
    robot.until(lambda: robot.peer.heard["/pcreg/pose"], lambda _: robot.send_pair(street, 1))
    robot.send_tf("housing", "side", POSE_B)
    assert robot.peer.set_parameters(tf_discovery_s=0).successful
    assert [(edge.child, edge.stamp_ns) for edge in wait_for(robot.peer.edges, "the held transform")] == [
        ("housing", ns(1))
    ]


def test_a_best_effort_driver_that_starts_late_is_matched(start, stack, street):
    robot = start()
    robot.node.wait_for("no source clouds on /source: nothing publishes it")
    robot.connect("/source", reliable=False)
    robot.node.wait_for("/source is now read as best effort")
    robot.node.wait_for("matched but silent.*fastdds_large_clouds.xml")
    assert_pose(
        robot.register(replace(street, source=street.source[::7]), 1).T_parent_child,
        street.T_target_source,
        0.5,
        0.1,
    )
    assert robot.peer.set_parameters(source_reliability="reliable").successful
    status = robot.status(lambda status: "set source_reliability to auto" in status["message"])
    assert status["code"] == "silent_input"


def test_megabytes_arrive_from_a_best_effort_driver_that_uses_our_profile(start, stack):
    from tools.harness import LARGE_CLOUDS

    robot = start()
    stack.enter_context(
        Process(
            [sys.executable, "-m", "benchmarks.sensors", "lidar", "--best-effort"],
            {**LARGE_CLOUDS, "PYTHONPATH": str(ROOT)},
        )
    )
    wait_for(lambda: len(robot.peer.edges()) >= 5, "transforms")
    assert len(robot.heard("/pcreg/registered").data) > 4e6


def test_clocks_that_differ_jump_or_pause_need_no_restart(start, street):
    robot = start(use_sim_time="true")
    clock = robot.connect("/clock", "rosgraph_msgs/msg/Clock")

    def set_clock(time_s):
        message = Clock(clock=build.time(ns(time_s)))
        robot.status(lambda status: status["stamp_ns"] == ns(time_s), lambda _: clock.publish(message))

    stamps_s = (100, 130, 100.5, 2e9, 101)
    for stamp_s in stamps_s:
        set_clock(stamp_s)  # and it stays paused
        assert_pose(robot.register(street, stamp_s).T_parent_child, street.T_target_source)
    assert "pairing by arrival" not in robot.node.output

    def send_uptime(number):
        clock.publish(Clock(clock=build.time(ns(102 + number / 8))))
        robot.send("target", street.target, 102 + number / 8)
        robot.send("source", street.source, 4280 + number / 8)

    set_clock(102)
    robot.until(lambda: robot.peer.edges()[len(stamps_s) + 2 :], send_uptime)
    assert all(ns(102) <= edge.stamp_ns < ns(4280) for edge in robot.peer.edges()[len(stamps_s) :])
    assert len(re.findall(r"pairing by arrival: the source's clock is \+4\d{3}\.", robot.node.output)) == 1
    assert robot.peer.set_parameters(pairing="stamp").successful
    status = robot.status(lambda status: status["code"] == "stamps_never_match", send_uptime)
    assert status["message"].startswith("stamps never match: /source is +4")


def test_a_flood_is_dropped_and_counted_and_a_dead_sensor_is_named(start, street):
    robot, last_s = start(), 10_000

    def flood(second):
        for tenth in range(10):
            robot.send_pair(street, 1 + second + tenth / 10)

    status = robot.status(lambda status: int(status["dropped"]) > 0, flood)
    assert int(status["accepted"]) + int(status["dropped"]) <= int(status["source_received"])
    robot.register(street, last_s)
    status = robot.status(
        lambda status: "no target clouds on /target" in status["message"],
        lambda n: robot.send("source", street.source, last_s + 0.2 + n),
    )
    assert status["code"] == "silent_input"
    assert robot.peer.edges()[-1].stamp_ns == ns(last_s)


def test_tracking_in_a_latched_map_needs_no_pose_and_gives_map_to_odom_ahead_of_time(start, street):
    robot = start(mode="track")
    robot.frames["target"] = "map"
    far_away = [rig_pair("lidar", seed).target + np.float32((300 * seed, 0, 0)) for seed in (1, 2)]
    robot.connect("/target", latched=True)
    robot.node.wait_for("/target is now read as reliable, latched")
    robot.send("target", np.vstack([street.target, *far_away]), 0)
    robot.send_tf("base_link", "side", POSE_B)

    def drive(number):
        robot.send_tf("odom", "base_link", POSE_A, 50 + number)
        robot.send("source", street.source, 50 + number)

    robot.peer.listen("/pcreg/base_pose", POSE_TYPE)
    edge = robot.until(
        lambda: [e for e in robot.peer.edges() if e.parent == "map"][1:], lambda n: drive(n + 1000)
    )[0]
    assert edge.child == "odom"
    assert_pose(edge.T_parent_child @ POSE_A @ POSE_B, street.T_target_source)
    assert edge.stamp_ns % ns(1) == ns(0.5)
    robot.status(lambda status: status["method"] == "guess", lambda n: drive(n + 2000))
    base = robot.heard("/pcreg/base_pose").pose.pose
    assert_pose(read_pose(base.position, base.orientation) @ POSE_B, street.T_target_source)
    robot.send_tf("odom", "base_link", POSE_A, 9000)
    robot.status(lambda status: status["code"] == "pose_expired")


def test_a_target_file_is_the_map(start, street, tmp_path):
    np.save(tmp_path / "site.npy", street.target)
    robot = start(target_file=tmp_path / "site.npy")
    robot.peer.listen("/pcreg/map", CLOUD_TYPE)
    assert np.allclose(read_cloud(robot.heard("/pcreg/map")).xyz, street.target, atol=1e-4)
    edge = robot.until(robot.peer.edges, lambda n: robot.send("source", street.source, 1 + n))[0]
    assert (edge.parent, edge.child, len(robot.peer.heard["/pcreg/map"])) == ("map", "side", 1)
    assert_pose(edge.T_parent_child, street.T_target_source)


def test_calibration_waits_for_stillness_latches_saves_and_can_be_redone(start, stack, tmp_path):
    path = tmp_path / "new folder" / "rig.yaml"
    robot = start(mode="calibrate", calibration_file=path)
    assert "nothing to save" in robot.peer.call("/pcreg/save", Trigger).message
    robot.status(
        lambda status: status["calibration_code"] == "rig_moving",
        lambda n: robot.send_pair(scan(rig().moved((n % 20, 0, 0))), 1 + n / 10),
    )
    robot.node.wait_for("no calibration yet: ")
    assert not path.exists()
    robot.until(path.exists, lambda n: robot.send_pair(scan(rig(), n), 100 + n / 10))
    assert_pose(yaml.safe_load(path.read_text())["T_target_source"], rig().T_target_source, 0.2, 0.02)
    robot.node.wait_for("static_transform_publisher --x .* --child-frame-id side\n")
    path.unlink()
    assert robot.peer.call("/pcreg/save", Trigger).message == str(path)
    assert robot.peer.call("/pcreg/reset", Trigger).success
    path.unlink()
    robot.until(path.exists, lambda n: robot.send_pair(scan(rig("lidar", 3), n), 200 + n / 10))
    late = stack.enter_context(Peer())
    late.listen_to_tf()
    edge = wait_for(lambda: late.edges("/tf_static"), "the latched transform")[-1]
    assert_pose(edge.T_parent_child, rig("lidar", 3).T_target_source, 0.2, 0.02)
    assert not robot.peer.edges()
    robot.send_tf("housing", "side", POSE_B)
    wait_for(
        lambda: ("top", "housing") in [(e.parent, e.child) for e in late.edges("/tf_static")],
        "the edge to move",
    )


def test_parameters_are_described_validated_and_live(start, street):
    robot = start("--params-file", ROOT / "config/pcreg.yaml", polsh="false", source_max_range_m=1)
    robot.node.wait_for("did you mean 'polish'")
    described = robot.peer.call(
        "/pcreg/describe_parameters", DescribeParameters, names=list(ALL_OPTIONS)
    ).descriptors
    assert [descriptor.description for descriptor in described] == [
        option.description for option in ALL_OPTIONS.values()
    ]
    for bad, words in (
        ({"mode": "fast"}, "one of register"),
        ({"model": "nowhere"}, "neither a file"),
        ({"target_file": "~maps/site.pcd"}, "did you mean ~/maps/site.pcd"),
        ({"polish": 3}, "true or false"),
    ):
        refused = robot.peer.set_parameters(**bad)
        assert not refused.successful
        assert words in refused.reason
    assert not robot.peer.set_parameters(attempts=99).successful
    robot.until_logged("too few points", lambda _: robot.send_pair(street, 1))
    assert robot.peer.set_parameters(
        source_max_range_m=80, target_box_m=[-60.0, -60.0, -9.0, 60.0, 60.0, 30.0]
    ).successful
    assert_pose(robot.register(street, 2).T_parent_child, street.T_target_source)


@pytest.mark.parametrize(
    ("parameters", "words"),
    [({"mode": "fast"}, "mode must be one of"), ({"target_file": "no.pcd"}, "no.pcd: No such file")],
)
def test_a_bad_setting_ends_the_node_with_one_line(stack, parameters, words):
    node = stack.enter_context(Process(node_command(**parameters)))
    node.wait_for(words)
    assert node.child.wait(PATIENCE_S) == 1
    assert "Traceback" not in node.output


def test_readiness_is_a_file_for_programs_and_a_line_for_people(stack):
    node = stack.enter_context(NodeProcess(NODE, {"RCUTILS_CONSOLE_OUTPUT_FORMAT": "<{message}>"}))
    node.wait_until_ready()
    assert node.stop() == 0
    assert "<ready: register mode, network on " in node.output


def test_a_ready_file_that_cannot_be_made_ends_the_node_with_one_line(stack, tmp_path):
    node = stack.enter_context(Process(NODE, {"PCREG_READY_FILE": str(tmp_path / "nowhere" / "ready")}))
    node.wait_for("PCREG_READY_FILE: cannot create")
    assert node.child.wait(PATIENCE_S) == 1
    assert "Traceback" not in node.output


def test_without_torch_the_node_names_its_interpreter_and_the_fix(stack):
    code = "import sys; sys.modules['torch'] = None; from pcreg_ros.ros.main import main; main()"
    node = stack.enter_context(Process([sys.executable, "-c", code]))
    assert sys.executable in node.wait_for(r"\S+ cannot import torch: run `\S+ -m pip install torch`")[0]
    assert "Traceback" not in node.output


def deliver(child, number):
    """Two signals that are pending at once count as one, so wait until this one is taken."""
    child.send_signal(number)
    status = Path(f"/proc/{child.pid}/status")
    wait_for(lambda: child.poll() is not None or re.search(r"ShdPnd:\s+0+\n", status.read_text()), "delivery")


@pytest.mark.parametrize(
    ("moment", "signals"),
    [
        ("importing", [signal.SIGINT]),
        ("idle", [signal.SIGTERM]),
        ("idle", [signal.SIGINT] * 2),
        ("busy", [signal.SIGINT]),
    ],
)
def test_signals_exit_0_without_a_traceback(start, stack, street, moment, signals):
    if moment == "importing":
        node = stack.enter_context(Process(NODE, {"PYTHONPROFILEIMPORTTIME": "1"}))
        node.wait_for(r"\|\s+numpy\n")
    else:
        robot = start()
        node = robot.node
    if moment == "busy":
        slow = replace(street, source=street.source[::-1] * 2)
        robot.until_logged("rejected", lambda n: robot.send_pair(slow, 1 + n))
        robot.send_pair(slow, 10_000)
    for number in signals:
        deliver(node.child, number)
    assert node.child.wait(PATIENCE_S) == 0
    node.stop()
    assert "Traceback" not in node.output


def test_initialpose_chooses_between_the_two_ways_round_a_bare_room(start, tmp_path):
    T_map_side = rigid(None, (5, 1, 0))
    pair = bare_pair((24, 10, 3), rigid(None, (5, 1, 1)), rigid(None, (0, 0, 1)))
    np.save(tmp_path / "room.npy", pair.target)
    robot = start(target_file=tmp_path / "room.npy", mode="track")
    robot.status(
        lambda status: status["code"] == "ambiguous", lambda n: robot.send("source", pair.source, 1 + n / 10)
    )
    robot.connect("/initialpose", POSE_TYPE).publish(pose_message("map", T_map_side, 0, build))
    edge = robot.until(robot.peer.edges, lambda n: robot.send("source", pair.source, 100 + n / 10))[0]
    assert_pose(edge.T_parent_child, T_map_side)


def test_the_node_starts_on_its_own_parameter_dump(start, tmp_path):
    def dump(robot):
        names = robot.peer.call("/pcreg/list_parameters", ListParameters).result.names
        return robot.parameters(*names)

    first = start(source_frame="'007'", target_box_m="[-9.0,-9.0,-9.0,9.0,9.0,9.5]")
    dumped = dump(first)
    first.node.stop()
    (tmp_path / "dump.yaml").write_text(yaml.safe_dump({"/pcreg": {"ros__parameters": dumped}}))
    assert (dumped["source_box_m"], dumped["source_frame"]) == ([], "007")
    assert dump(start(command=[*NODE, "--ros-args", "--params-file", tmp_path / "dump.yaml"])) == dumped


def test_a_list_may_be_empty_null_or_of_whole_and_decimal_numbers(start, tmp_path):
    (tmp_path / "p.yaml").write_text(
        "/**:\n  ros__parameters: {source_box_m: [0, 0, 0, 1, 1, 1], theirs: [], model: null}\n"
        "pcreg:\n  ros__parameters: {source_box_m: [], target_box_m: [-9, -9, -1.5, 9, 9, 1e1]}\n"
    )
    robot = start("--params-file", tmp_path / "p.yaml", initial_pose="[1, 2, 0.5]")
    assert robot.parameters("source_box_m", "target_box_m", "initial_pose", "model") == {
        "source_box_m": [],
        "target_box_m": [-9, -9, -1.5, 9, 9, 10],
        "initial_pose": [1, 2, 0.5],
        "model": "prnet",
    }
    as_ros2_param_set_sends_it = "[-9, -9, -1.5, 9, 9, 9]"
    assert robot.peer.set_parameters(source_box_m=as_ros2_param_set_sends_it).successful


def test_swapped_topics_are_each_matched_to_their_own_publisher(start, street):
    robot = start("-r", "source:=/target", "-r", "target:=/source")
    robot.connect("/target")
    robot.connect("/source", reliable=False)
    edge = robot.until(
        robot.peer.edges, lambda n: robot.send_pair(replace(street, source=street.source[::7]), 1 + n)
    )[0]
    assert (edge.parent, edge.child) == ("side", "top")
    assert "/target is now read as" not in robot.node.output
