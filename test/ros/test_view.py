"""What RViz is sent by the real node, through the displays of the shipped view."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import yaml
from support import ROOT, UTM, assert_pose, pose_message, rig, rig_pair, scan

from pcreg_ros.geometry.transforms import apply, rigid
from pcreg_ros.io.messages import CLOUD_TYPE, read_cloud, read_pose
from pcreg_ros.registration.cloud import Cloud
from pcreg_ros.stream.events import MapLoaded

pytest.importorskip("rclpy", reason="ROS 2 is not installed")

from pcreg_ros.ros.convert import build, message_class
from pcreg_ros.ros.qos import profile
from pcreg_ros.ros.view import View
from pcreg_ros.ros.view_frame import SCENE_RADIUS, ViewFrame
from pcreg_ros.ros.view_markers import COLUMNS, MAX_LINES, verdict_markers
from tools.harness import Peer, wait_for

CONFIG = yaml.safe_load((ROOT / "config/pcreg.rviz").read_text())["Visualization Manager"]
FIXED_FRAME, FOCUS_FRAME = CONFIG["Global Options"]["Fixed Frame"], CONFIG["Views"]["Current"]["Target Frame"]


class Viewer:
    """Subscribes as the shipped view does, and keeps what is on screen."""

    def __init__(self, peer):
        self._peer, self.shown, self._subscriptions = peer, {}, []
        self.ever_filled = set()
        for display in CONFIG["Displays"]:
            topic, is_cloud = display["Topic"]["Value"], display["Class"].endswith("PointCloud2")
            self._subscriptions.append(
                peer.node.create_subscription(
                    message_class(CLOUD_TYPE if is_cloud else "visualization_msgs/msg/MarkerArray"),
                    topic,
                    partial(self._show, topic.split("/")[-1]),
                    profile(1, latched=display["Topic"]["Durability Policy"] == "Transient Local"),
                )
            )

    def _show(self, name, message):
        self.shown[name] = message
        self.ever_filled |= self.filled()

    def close(self):
        for subscription in self._subscriptions:
            self._peer.node.destroy_subscription(subscription)

    def points(self, name):
        return read_cloud(self.shown[name]).xyz if name in self.shown else np.zeros((0, 3))

    def filled(self):
        return {name for name in ("target", "accepted", "rejected") if len(self.points(name))}

    def markers(self):
        markers = self.shown["matches"].markers if "matches" in self.shown else []
        return {marker.ns: marker for marker in markers if marker.action == marker.ADD}

    def says(self, words):
        return "verdict" in self.markers() and words in " ".join(self.markers()["verdict"].text.split())

    def edge(self, child):
        return next((edge for edge in reversed(self._peer.edges("/tf_static")) if edge.child == child), None)


def test_the_source_changes_colour_with_the_verdict_and_the_verdict_expires(start, street):
    robot = start()
    viewer, unrelated = Viewer(robot.peer), replace(street, source=rig_pair("lidar", 1).source)
    wait_for(lambda: viewer.says("no data"), "a first verdict")
    for stamp_s, pair, word in (
        (1, street, "accepted"),
        (1000, unrelated, "rejected"),
        (2000, street, "accepted"),
    ):
        robot.until(
            lambda word=word: (
                viewer.says(f"{word},") and viewer.filled() == {"target", word} and "lamp" in viewer.markers()
            ),
            lambda n, pair=pair, stamp_s=stamp_s: robot.send_pair(pair, stamp_s + n),
        )
    view = viewer.edge(FIXED_FRAME)
    assert (view.parent, viewer.edge(FOCUS_FRAME).parent) == ("top", FIXED_FRAME)
    assert {viewer.shown[name].header.frame_id for name in ("target", "accepted", "source")} == {FIXED_FRAME}
    drawn_m = apply(view.T_parent_child, viewer.points("accepted"))
    assert np.abs(drawn_m - apply(street.T_target_source, street.source)).max() < 0.2

    wait_for(lambda: viewer.says("the last pair was accepted") and viewer.says("no data"), "the expiry")
    assert "lamp" not in viewer.markers()


def test_only_no_data_outlasts_the_node_and_the_lamp_hides_it_until_then():
    markers = {marker.ns: marker for marker in verdict_markers(["accepted " * 99], "green")}
    assert [name for name, marker in markers.items() if not marker.lifetime.sec] == ["no data"]
    assert markers["no data"].pose == markers["lamp"].pose
    rows = markers["verdict"].text.splitlines()
    assert len(rows) == MAX_LINES
    assert max(map(len, rows)) <= COLUMNS


def test_a_late_viewer_gets_the_last_result_and_never_an_earlier_one(start, street):
    robot = start()
    robot.register(street, 1)
    first = Viewer(robot.peer)
    wait_for(lambda: first.filled() == {"target", "accepted"} and first.says("accepted"), "the last result")
    first.close()
    unrelated = replace(street, source=rig_pair("lidar", 1).source)
    robot.status(lambda status: int(status["rejected"]) > 2, lambda n: robot.send_pair(unrelated, 2 + n))
    second = Viewer(robot.peer)
    wait_for(lambda: "accepted" in second.shown and "rejected" in second.filled(), "the rejected cloud")
    assert "accepted" not in second.ever_filled


def test_the_view_follows_a_robot_through_a_utm_map(start, tmp_path):
    lidar, rng = rig(), np.random.default_rng(0)
    places = [lidar.moved((x_m, 0, 0)) for x_m in range(-80, 81, 10)]
    np.save(
        tmp_path / "map.npy",
        np.vstack([apply(at.T_world_target, at.scan_target(rng)[::3]) + UTM for at in places]),
    )
    robot = start(target_file=tmp_path / "map.npy", mode="track")
    viewer = Viewer(robot.peer)
    wait_for(lambda: viewer.filled() == {"target"} and viewer.edge(FOCUS_FRAME), "the map, before any scan")
    assert np.abs(viewer.points("target")).max() < 300
    assert np.array_equal(viewer.edge(FIXED_FRAME).T_parent_child[:3, :3], np.eye(3))
    for stamp_s, x_m in ((1, 20), (1000, 23)):
        there = lidar.moved((x_m, 0, 0))

        def is_looked_at(there=there):
            T_map_focus = viewer.edge(FIXED_FRAME).T_parent_child @ viewer.edge(FOCUS_FRAME).T_parent_child
            return np.linalg.norm(T_map_focus[:3, 3] - UTM - there.T_world_target[:3, 3]) < 0.3

        robot.until(
            is_looked_at, lambda n, at=there, s=stamp_s: robot.send("source", at.scan_target(rng), s + n / 10)
        )


@pytest.mark.parametrize("size", [0.01, 0.1, 1, 10])
def test_a_scene_of_any_size_fills_the_window_and_the_view_holds_still(street, size):
    cloud = Cloud.clean(street.target * size)
    frame = ViewFrame.around(cloud, "top")
    drawn = read_cloud(frame.cloud(cloud)).xyz
    assert SCENE_RADIUS / 2 < np.quantile(np.linalg.norm(drawn, axis=1), 0.97) < 2.5 * SCENE_RADIUS
    assert frame.suits(Cloud.clean(scan(rig().moved((1, 0, 0)), 1).target * size), "top")
    assert not frame.suits(Cloud.clean(street.target * size * 5), "top")


def test_a_click_in_a_magnified_map_is_taken_in_metres(stack, street):
    node, edges, small_map = stack.enter_context(Peer()).node, [], Cloud.clean(street.target / 10)
    view = View(node, edges.extend)
    view.show_map(MapLoaded("map", small_map))
    node.create_subscription(message_class(CLOUD_TYPE), "~/view/target", lambda _: None, profile(1))
    wait_for(lambda: view.draw() or edges, "the view's frame")
    wanted_m = np.array([1.0, 0.5, 0.0])
    drawn = ViewFrame.around(small_map, "map", fixed=True).place(wanted_m)
    click = view.undo_zoom(pose_message(FIXED_FRAME, rigid(None, drawn), 5, build)).pose.pose
    assert_pose(edges[0].T_parent_child @ read_pose(click.position, click.orientation), rigid(None, wanted_m))
