import numpy as np
import pytest
from support import POSE_A, POSE_B, assert_pose

from pcreg_ros.geometry.transforms import from_rpy
from pcreg_ros.io.messages import Edge
from pcreg_ros.io.urdf import Urdf
from pcreg_ros.stream.calibration.joints import JointFinder
from pcreg_ros.stream.tf.tree import FrameTree

MEASURED = {"left": POSE_A, "right": POSE_B}
TREES = {
    "side by side": ("base>top base>left base>right", {"left", "right"}),
    "drivers' frames": ("base>top base>l l>left base>r r>right", {"l", "r"}),
    "one bracket": ("base>top base>bar bar>left bar>right", {"left", "right"}),
    "one on the other": ("base>top base>left left>right", {"left", "right"}),
    "one on the other's housing": ("base>top base>l l>left l>right", {"left", "right"}),
    "the reference on a sensor": ("base>left left>top base>right", {"top", "right"}),
    "no tree": ("", {"left", "right"}),
}
URDF = b"""<?xml version='1.0' encoding="ISO-8859-1"?>\r
<!-- caf\xe9 <origin xyz="9 9 9"/> -->\r
<robot name="r">\r
\t<joint name="a>" type="fixed">\r
\t\t<origin note='xyz="8 8 8" >'\r
\t\t        rpy = '0 0 1' ></origin>\r
\t\t<parent link="base"/><child link="left"/>\r
\t</joint>\r
\t<transmission><joint name="a>"><origin xyz="7 7 7"/></joint></transmission>\r
\t<joint name="b" type="fixed">\r
\t\t<parent link="base"/>\r
\t\t<child link="right"/>\r
\t</joint>\r
</robot>"""


def tree_of(text):
    tree, rng = FrameTree(), np.random.default_rng(0)
    for joint in text.split():
        tree.add(Edge(*joint.split(">"), from_rpy(*rng.normal(size=(2, 3))), 0, static=True))
    return tree


@pytest.mark.parametrize("name", TREES)
def test_the_new_joints_give_every_measured_mounting(name):
    text, children = TREES[name]
    tree = tree_of(text)
    joints = JointFinder(tree, "top")(MEASURED)
    assert {joint.child for joint in joints.values()} == children
    for joint in joints.values():
        tree.add(Edge(joint.parent, joint.child, joint.T_parent_child, 0, static=True))
    for frame, T in MEASURED.items():
        assert_pose(tree.lookup("top", frame, 0), T, 1e-6, 1e-6)


def test_no_joint_is_composed_through_a_sensor_that_failed():
    find = JointFinder(tree_of("base>top base>left left>right"), "top")
    assert find({"left": None, "right": POSE_B}) == {}


def test_a_joint_names_those_that_it_takes_on_trust():
    joints = JointFinder(tree_of("base>left base>right"), "left")({"right": POSE_B})
    assert joints["right"].rests_on == ("left",)


def test_only_the_origins_of_a_urdf_change(tmp_path):
    (tmp_path / "r.urdf").write_bytes(URDF)
    origin = {"xyz": "1 2 3", "rpy": "4 5 6"}
    wanted = URDF.replace(b"rpy = '0 0 1'", b"rpy = '4 5 6' xyz=\"1 2 3\"").replace(
        b'<child link="right"/>', b'<origin xyz="1 2 3" rpy="4 5 6"/>\r\n\t\t<child link="right"/>'
    )
    assert Urdf(tmp_path / "r.urdf").with_origins({"left": origin, "right": origin}) == wanted


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (URDF[:-3], "line 14"),
        (URDF.replace(b"0 0 1", b"0,0,1"), "joint a> needs three numbers"),
        (URDF.replace(b"0 0 1", b"0 0 nan"), "joint a> needs three numbers"),
        (URDF.replace(b"right", b"left"), "child of two joints"),
        (URDF.decode("latin-1").encode("utf-16"), "not UTF-8"),
        (b"<sdf/>", "no URDF"),
    ],
)
def test_a_bad_urdf_is_refused_with_the_cause(tmp_path, text, words):
    (tmp_path / "r.urdf").write_bytes(text)
    with pytest.raises(ValueError, match=words):
        Urdf(tmp_path / "r.urdf")


def test_xacro_is_known_by_its_macros(tmp_path):
    (tmp_path / "r.urdf").write_bytes(URDF.replace(b"0 0 1", b"0 0 ${pi/2}"))
    assert Urdf(tmp_path / "r.urdf").is_xacro


def test_a_link_that_carries_other_things_is_not_moved():
    joints = JointFinder(tree_of("base>top base>chassis chassis>wheel chassis>left"), "top")({"left": POSE_A})
    assert joints["left"].child == "left"
