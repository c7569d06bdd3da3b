"""These need the package built and sourced, as under colcon test."""

from itertools import pairwise

import pytest
import yaml
from bag_forms import write_bag
from support import POSE_A, assert_pose, cloud_message, needs_open3d, rig, scan, tf_message

pytest.importorskip("launch_ros", reason="launch_ros is not installed")

from ament_index_python.packages import get_packages_with_prefixes

from tools.harness import PATIENCE_S, Process, wait_for

if "pcreg_ros" not in get_packages_with_prefixes():
    pytest.skip("build and source the package first", allow_module_level=True)

LAUNCH = ("ros2", "launch", "pcreg_ros")
LOG_WITHOUT_MESSAGES = {"RCUTILS_CONSOLE_OUTPUT_FORMAT": "{severity} from {name}"}


def test_register_launch_remaps_and_reads_a_config(start, street, tmp_path):
    config = tmp_path / "my config: 1.yaml"
    config.write_text("pcreg:\n  ros__parameters:\n    source_frame: renamed\n")
    robot = start(command=[*LAUNCH, "register.launch.py", "source:=/a", "target:=/b", f"config:={config}"])
    robot.publishers = {"/source": robot.connect("/a"), "/target": robot.connect("/b")}
    assert_pose(robot.register(street, 1.7e9, "renamed").T_parent_child, street.T_target_source)


def test_only_the_arguments_that_are_given_override_the_config(start, tmp_path):
    (tmp_path / "c.yaml").write_text(
        "/**:\n  ros__parameters: {use_sim_time: true, model: pcrnet}\n"
        "pcreg:\n  ros__parameters: {mode: calibrate, source_box_m: []}\n"
    )
    robot = start(command=[*LAUNCH, "register.launch.py", f"config:={tmp_path / 'c.yaml'}", "mode:=track"])
    wanted = {"use_sim_time": True, "model": "pcrnet", "mode": "track"}
    assert robot.parameters(*wanted) == wanted


def test_a_rigs_sensor_takes_what_is_for_pcreg_and_then_what_is_for_itself(start, street, tmp_path):
    (tmp_path / "c.yaml").write_text(
        f"pcreg_source:\n  ros__parameters: {{source_frame: own, calibration_file: {tmp_path}/own.yaml}}\n"
        "pcreg:\n  ros__parameters: {source_frame: all, target_frame: roof, use_sim_time: true}\n"
    )
    arguments = [
        "target:=/target",
        "sources:=/source",
        "use_sim_time:=false",
        f"config:={tmp_path / 'c.yaml'}",
    ]
    robot = start(command=["env", "-C", tmp_path, *LAUNCH, "rig.launch.py", *arguments])
    assert robot.parameters("use_sim_time") == {"use_sim_time": False}
    robot.until((tmp_path / "own.yaml").exists, lambda n: robot.send_pair(street, 1.7e9 + n / 10))
    edge = wait_for(lambda: robot.peer.edges("/tf_static"), "the latched transform")[0]
    assert (edge.parent, edge.child) == ("roof", "own")


def test_a_rigs_launch_ends_with_its_bag_and_names_the_sensor_that_failed(stack, street, tmp_path):
    pytest.importorskip("ros2bag", reason="rosbag2 is not installed")
    clouds = {"source": street.source, "target": street.target}
    sweeps = [
        (f"/{side}", 1 + n / 10, cloud_message(clouds[side], side, 1 + n / 10))
        for n in range(20)
        for side in clouds
    ]
    write_bag(tmp_path / "bag", sweeps, "humble")
    arguments = [
        "target:=/target",
        "sources:=/source,/dead",
        f"bag:={tmp_path / 'bag'}",
        f"folder:={tmp_path / 'out'}",
    ]
    launch = stack.enter_context(Process([*LAUNCH, "rig.launch.py", *arguments]))
    launch.wait_for("(?s)no cloud has come from /dead.*1 of 2 sensors calibrated; FAILED: /dead")
    launch.child.wait(PATIENCE_S)
    assert (tmp_path / "out" / "calibration.yaml").exists()


def test_a_missing_config_is_an_error(stack):
    launch = stack.enter_context(Process([*LAUNCH, "register.launch.py", "config:=nowhere.yaml"]))
    launch.wait_for("nowhere.yaml does not exist")
    assert launch.child.wait(PATIENCE_S) != 0


def test_demo_launch_needs_no_hardware_and_starts_whatever_the_form_of_the_log(start):
    needs_open3d()
    robot = start(command=[*LAUNCH, "demo.launch.py"], environment=LOG_WITHOUT_MESSAGES)

    def looped():
        return any(after.stamp_ns < before.stamp_ns for before, after in pairwise(robot.peer.edges()))

    robot.node.wait_until(looped, "a second lap of the bag")
    assert_pose(robot.peer.edges()[0].T_parent_child, rig().T_target_source)
    assert "ready: " not in robot.node.output


def test_a_node_that_fails_to_start_ends_the_launch_and_no_bag_is_played(stack, tmp_path):
    bag = write_bag(tmp_path / "bag", [("/tf", 1, tf_message("a", "b", POSE_A))])
    launch = stack.enter_context(Process([*LAUNCH, "register.launch.py", "mode:=fast", f"bag:={bag}"]))
    launch.wait_for("mode must be one of")
    launch.child.wait(PATIENCE_S)
    assert "[ros2-" not in launch.output


def test_a_bag_starts_once_the_node_is_ready_and_brings_its_clock(start, tmp_path):
    pytest.importorskip("ros2bag", reason="rosbag2 is not installed")
    from pcreg_ros.simulation.rig import START_NS, record

    record(rig(), tmp_path / "bag", seconds=2, speed_m_s=0, seed=0)
    robot = start(command=[*LAUNCH, "register.launch.py", f"bag:={tmp_path / 'bag'}", "loop:=true"])
    assert_pose(wait_for(robot.peer.edges, "a transform")[0].T_parent_child, rig().T_target_source)
    assert robot.node.output.index("ready: ") < robot.node.output.index("[ros2-")
    wait_for(
        lambda: 0 <= robot.heard("/diagnostics").header.stamp.sec - START_NS // 10**9 < 5, "simulated time"
    )


def test_rig_launch_calibrates_each_sensor_even_with_one_frame_id(start, tmp_path):
    arguments = [
        "target:=/target",
        "sources:=/source,/other",
        "source_frames:=007,true",
        f"folder:={tmp_path}",
    ]
    robot = start(command=[*LAUNCH, "rig.launch.py", *arguments])
    robot.frames = dict.fromkeys(("source", "other", "target"), "livox_frame")
    files = tmp_path / "pcreg_source.yaml", tmp_path / "pcreg_other.yaml"

    def send(number):
        pair = scan(rig(), number)
        robot.send_pair(pair, 1 + number)
        robot.send("other", pair.source, 1 + number)

    robot.until(lambda: all(file.exists() for file in files), send)
    reports = [yaml.safe_load(file.read_text()) for file in files]
    assert [report["source_frame"] for report in reports] == ["007", "true"]
    assert_pose(reports[1]["T_target_source"], rig().T_target_source, 0.2, 0.02)


def test_localize_launch_needs_only_a_map_and_a_topic(start, tmp_path):
    needs_open3d()
    from pcreg_ros.io.files import write_file
    from pcreg_ros.io.point_cloud import PointCloud
    from pcreg_ros.simulation.drives import survey

    path = tmp_path / "my map: 1.pcd"
    write_file(PointCloud.from_xyz(survey(rig().mesh, [(x, 0, 2) for x in range(-80, 81, 10)], 0.3)), path)
    robot = start(command=[*LAUNCH, "localize.launch.py", f"map:={path}", "source:=/points"])
    robot.publishers = {"/source": robot.connect("/points")}
    edge = robot.until(
        robot.peer.edges, lambda n: robot.send("source", scan(rig(), n).target, 1.7e9 + n / 10)
    )[0]
    assert (edge.parent, edge.child) == ("map", "side")
    assert_pose(edge.T_parent_child, rig().T_world_target, 0.2, 0.1)
