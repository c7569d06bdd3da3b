import json
import subprocess
import sys

import numpy as np
import pytest
from bag_forms import write_bag
from support import POSE_B, ROOT, cloud_message, needs_open3d, pcreg, real_cases, tf_message

pytest.importorskip("rclpy", reason="ROS 2 is not installed")

from tools.harness import LARGE_CLOUDS, PCREG, Process, wait_for


def test_the_command_and_the_live_node_give_the_same_transforms_for_a_real_bag(start, stack, tmp_path):
    entries = [("/tf_static", 10, tf_message("housing", "side", POSE_B))]
    for number, case in enumerate(real_cases("mulran_kaist")[:4], 10):
        entries += [("/target", number, cloud_message(case.target, "top", number))]
        entries += [("/source", number + 0.03, cloud_message(case.source, "side", number + 0.03))]
    bag = write_bag(tmp_path / "bag", entries)
    offline = [
        json.loads(line)
        for line in pcreg(
            "bag", bag, "--source", "source", "--target", "target", "--json"
        ).stdout.splitlines()
    ]
    robot = start(use_sim_time="true")
    player = stack.enter_context(Process([*PCREG, "play", bag, "--wait", 30], LARGE_CLOUDS))
    assert player.child.wait(60) == 0
    wait_for(lambda: len(robot.peer.edges()) == len(offline) == 4, "every transform")
    for line, edge in zip(offline, robot.peer.edges(), strict=True):
        assert (edge.child, edge.stamp_ns) == ("housing", line["stamp_ns"])
        assert np.allclose(edge.T_parent_child @ POSE_B, line["T_target_source"], atol=1e-9)
    assert robot.heard("/diagnostics").header.stamp.sec in range(10, 14)


def test_play_loops_until_it_is_interrupted(start, stack, street, tmp_path):
    entries = [
        (f"/{side}", t, cloud_message(getattr(street, side), side, t))
        for t in (5, 6)
        for side in ("source", "target")
    ]
    robot = start()
    player = stack.enter_context(
        Process([*PCREG, "play", write_bag(tmp_path / "bag", entries, "ros1"), "--loop", "--rate", "3"])
    )
    wait_for(lambda: len(robot.peer.edges()) > 4, "a third lap")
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
