import numpy as np
import pytest
import yaml
from support import ROOT, assert_pose

from pcreg_ros.io.messages import CLOUD_TYPE, read_cloud

pytest.importorskip("rclpy", reason="ROS 2 is not installed")

from std_srvs.srv import Trigger

from pcreg_ros.ros.rig_plan import PLAN_OPTION, RigPlan
from tools.harness import NODE, PATIENCE_S, wait_for


@pytest.fixture
def robot(start, tmp_path):
    sources = {"/source": {"tf_discovery_s": 0, "calibration_pairs": 2}, "/dead": {"calibration_pairs": 2}}
    RigPlan("/target", sources, str(tmp_path / "out"), str(tmp_path / "end"), stays=False).write(
        tmp_path / "plan"
    )
    return start(command=[*NODE, PLAN_OPTION, tmp_path / "plan"])


def test_a_rig_is_latched_drawn_and_summed_up_with_the_sensor_that_failed(robot, street, tmp_path):
    assert "nothing to save" in robot.peer.call("/pcreg/save", Trigger).message
    displays = yaml.safe_load((ROOT / "config/rig.rviz").read_text())["Visualization Manager"]["Displays"]
    clouds, markers = (display["Topic"]["Value"] for display in displays)
    robot.peer.listen(clouds, CLOUD_TYPE)
    robot.peer.listen(markers, "visualization_msgs/msg/MarkerArray")
    robot.until(
        (tmp_path / "out" / "pcreg_source.yaml").exists, lambda n: robot.send_pair(street, 1.7e9 + n / 10)
    )
    edge = wait_for(lambda: [e for e in robot.peer.edges("/tf_static") if e.child == "side"], "the mounting")[
        0
    ]
    assert_pose(edge.T_parent_child, street.T_target_source, 0.05, 0.01)

    def shows_progress():
        texts = " ".join(marker.text for marker in robot.heard(markers).markers)
        return "1 of 2 sensors calibrated" in texts and "/source: settled" in texts

    wait_for(shows_progress, "the progress")
    drawn = wait_for(lambda: robot.heard(clouds).width and robot.heard(clouds), "the clouds")
    red, _, blue = read_cloud(drawn).records["rgb"].copy().view(np.uint8).reshape(-1, 4).T[2::-1]
    assert 0.1 < np.mean(red > blue) < 0.9  # an orange sensor and a blue one
    (tmp_path / "end").touch()
    assert robot.node.child.wait(PATIENCE_S) == 1
    robot.node.wait_for("FAILED: /dead")
    assert (tmp_path / "out" / "calibration.yaml").exists()
