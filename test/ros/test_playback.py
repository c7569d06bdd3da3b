import json
import subprocess
import sys

import numpy as np
import pytest
from bag_forms import write_bag
from commands import pcreg
from support import POSE_B, ROOT, assert_pose, cloud_message, needs_open3d, ns, real_cases, rig, tf_message

from pcreg_ros.geometry.transforms import rigid

pytest.importorskip("rclpy", reason="ROS 2 is not installed")

from tools.harness import PCREG, Process, wait_for


def test_the_command_and_the_live_node_give_the_same_transforms_for_a_real_bag(start, tmp_path):
    entries = [("/tf_static", 10, tf_message("housing", "side", POSE_B))]
    cases = real_cases("mulran_kaist")[:4]
    # With a gap in the stamps, the bag would see the next scan at once, and the node would not.
    for number, case in enumerate(cases, 10):
        entries += [("/target", number, cloud_message(case.target, "top", number))]
        entries += [("/source", number, cloud_message(case.source, "side", number))]
    bag = write_bag(tmp_path / "bag", entries)
    offline = [
        json.loads(line)
        for line in pcreg(
            "bag", bag, "--source", "source", "--target", "target", "--json"
        ).stdout.splitlines()
    ]
    # Each pair is sent once, since a repeat would be its own prior, and its clouds wait for each other.
    robot = start(pairing="stamp", max_pair_gap_s=600)
    robot.send_tf("housing", "side", POSE_B)
    for number, case in enumerate(cases, 10):
        robot.send("target", case.target, number)
        robot.send("source", case.source, number)
        robot.stamped("/pcreg/pose", number)
    wait_for(lambda: len(robot.peer.edges()) == len(offline) == 4, "every transform")
    for line, edge in zip(offline, robot.peer.edges(), strict=True):
        assert (edge.child, edge.stamp_ns) == ("housing", line["stamp_ns"])
        assert np.allclose(edge.T_parent_child @ POSE_B, line["T_target_source"], atol=1e-9)


def test_play_loops_with_its_clock_and_tf_until_it_is_interrupted(start, stack, street, tmp_path):
    entries = [("/tf_static", 5, tf_message("housing", "side", POSE_B))]
    for stamp_s in (5, 6):
        entries += [("/source", stamp_s, cloud_message(street.source, "side", stamp_s))]
        entries += [("/target", stamp_s, cloud_message(street.target, "top", stamp_s))]
    robot, bag = start(use_sim_time="true"), write_bag(tmp_path / "bag", entries, "ros1")
    player = stack.enter_context(Process([*PCREG, "play", bag, "--loop", "--rate", "3"]))
    wait_for(lambda: len([edge for edge in robot.peer.edges() if edge.child == "housing"]) > 4, "a third lap")
    assert_pose(robot.peer.edges()[-1].T_parent_child @ POSE_B, street.T_target_source)
    robot.status(lambda status: ns(5) <= status["stamp_ns"] <= ns(6))
    assert player.stop() == 0
    assert "Traceback" not in player.output


def test_the_demo_passes_and_draws_its_picture(stack, tmp_path):
    needs_open3d()
    demo = subprocess.run(
        [sys.executable, "-m", "tools.demo", tmp_path / "demo.png"],
        cwd=ROOT,
        capture_output=True,
        text=True,
        check=False,
    )
    assert demo.returncode == 0, demo.stdout + demo.stderr
    assert "target_sensor -> source_sensor" in demo.stdout
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")


def test_a_simulated_drive_is_mapped_and_then_localised_in_live(start, stack, tmp_path):
    needs_open3d()
    from pcreg_ros.simulation.rig import START_NS

    pcreg("simulate", "drive", "--speed", 5, "--seconds", 2, cwd=tmp_path)
    assert pcreg("map", "drive", "--source", "/target", "--output", "site.pcd", cwd=tmp_path).returncode == 0
    robot = start(mode="track", target_file=tmp_path / "site.pcd")
    stack.enter_context(Process([*PCREG, "play", str(tmp_path / "drive"), "--loop"]))
    for edge in robot.node.wait_until(lambda: robot.peer.edges()[:-4], "five poses"):
        driven_m = 5e-9 * (edge.stamp_ns - START_NS)
        assert_pose(edge.T_parent_child, rigid(None, (driven_m, 0, 0)) @ rig().T_target_source, 0.3, 0.1)
