from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import POSE_A, POSE_B, ns

from pcreg_ros.geometry.transforms import from_rpy, invert
from pcreg_ros.io.messages import Edge
from pcreg_ros.stream.events import StaticTransformsChanged
from pcreg_ros.stream.settings import StreamSettings
from pcreg_ros.stream.tf.broadcast import Broadcaster, fit_into_tree
from pcreg_ros.stream.tf.tree import FrameTree

NAMES = "abcdef"
frames = st.sampled_from(NAMES)


@st.composite
def forests(draw):
    """Static edges, and each frame's pose in a common world."""
    rng = np.random.default_rng(draw(st.integers(0, 2**31)))
    world = {name: from_rpy(*rng.normal(size=(2, 3))) for name in NAMES}
    parents = {child: draw(st.sampled_from([None, *NAMES[:i]])) for i, child in enumerate(NAMES)}
    edges = [Edge(p, c, invert(world[p]) @ world[c], 0, static=True) for c, p in parents.items() if p]
    return draw(st.permutations(edges)), world


def tree_of(edges):
    tree = FrameTree()
    for edge in edges:
        tree.add(edge)
    return tree


@given(forests(), frames, frames)
def test_a_lookup_is_right_or_missing_but_never_identity_by_default(forest, a, b):
    edges, world = forest
    tree = tree_of(edges)
    if tree.lineage(a)[-1] == tree.lineage(b)[-1]:
        assert np.allclose(tree.lookup(a, b, 7), invert(world[a]) @ world[b])
    else:
        assert tree.lookup(a, b, 7) is None


@given(forests(), frames, frames)
def test_our_edge_never_adds_a_second_parent_or_a_loop_and_gives_the_result(forest, target, source):
    edges, _ = forest
    tree = tree_of(edges)
    edge = fit_into_tree(tree, Edge(target, source, POSE_A, 7))
    assert edge.child not in [other.child for other in edges]
    assert edge.child not in tree.lineage(edge.parent)
    assert (edge.child == f"{source}_registered") == (tree.lookup(target, source, 7) is not None)
    tree.add(edge)
    assert np.allclose(tree.lookup(target, edge.child if edge.child not in NAMES else source, 7), POSE_A)


@given(forests(), frames, frames)
def test_lookups_agree_with_tf2(forest, a, b):
    tf2_ros = pytest.importorskip("tf2_ros")
    from rclpy.time import Time

    from pcreg_ros.io.messages import read_edge
    from pcreg_ros.ros.convert import build

    buffer, (edges, _) = tf2_ros.Buffer(), forest
    for stamped in build.tf(edges).transforms:
        buffer.set_transform_static(stamped, "test")
    ours = tree_of(edges).lookup(a, b, 7)
    if a != b:
        assert bool(buffer.can_transform(a, b, Time())) == (ours is not None)
        assert ours is None or np.allclose(
            read_edge(buffer.lookup_transform(a, b, Time()), True).T_parent_child, ours
        )


def moving(seconds):
    return Edge("odom", "base", from_rpy((0, 0, 0.1 * seconds), (seconds, 0, 0)), ns(seconds))


def test_moving_edges_are_interpolated_but_not_extrapolated():
    tree = tree_of([moving(1), moving(2), moving(1.5)])
    assert np.allclose(tree.lookup("odom", "base", ns(1.8)), moving(1.8).T_parent_child)
    assert tree.lookup("odom", "base", ns(2.5)) is None


def test_history_restarts_when_time_goes_back():
    tree = tree_of([moving(100), moving(130), Edge("odom", "base", POSE_A, ns(100))])
    assert np.allclose(tree.lookup("odom", "base", ns(100)), POSE_A)
    assert tree.lookup("odom", "base", ns(130)) is None


def test_other_peoples_loops_do_not_hang_it():
    tree = tree_of(
        [Edge("a", "b", POSE_A, 0, True), Edge("b", "a", POSE_B, 0, True), Edge("c", "c", POSE_A, 0, True)]
    )
    assert (tree.lineage("a"), tree.lineage("c")) == (["a", "b"], ["c"])


def broadcaster(tree, **settings):
    made = Broadcaster(StreamSettings(**settings), tree)
    made.start_discovery(0)
    return made


def test_the_first_transforms_wait_for_a_late_urdf_and_are_not_lost():
    tree = FrameTree()
    sender = broadcaster(tree)
    sender.offer(Edge("top", "lidar", POSE_A, 1), 0)
    assert not sender.due(ns(0.5))
    tree.add(Edge("mount", "lidar", POSE_B, 0, True))
    assert [due.edge.child for due in sender.due(ns(1))] == ["mount"]


def test_a_stamp_is_published_once_and_inverting_swaps_the_frames():
    sender = broadcaster(FrameTree(), invert_tf=True)
    for _ in range(2):
        sender.offer(Edge("top", "lidar", POSE_A, 1), 0)
    (edge,) = (due.edge for due in sender.due(ns(2)))
    assert (edge.parent, edge.child) == ("lidar", "top")
    assert np.allclose(edge.T_parent_child, invert(POSE_A))


def test_a_transform_waits_for_odometry_and_is_withheld_without_it(caplog):
    tree = tree_of([moving(1)])
    sender = broadcaster(tree, tf_discovery_s=0)
    for seconds in (2, 9):
        sender.offer(Edge("map", "base", POSE_A, ns(seconds)), 0)
    assert not sender.due(0)
    tree.add(moving(2))
    (edge,) = (due.edge for due in sender.due(ns(5)))
    assert np.allclose(edge.T_parent_child @ moving(2).T_parent_child, POSE_A)
    assert "odom -> base is missing" in caplog.text


def test_a_latched_edge_gives_way_when_its_child_gets_another_parent():
    tree = FrameTree()
    sender = broadcaster(tree, tf_discovery_s=0)
    sender.offer(Edge("top", "lidar", POSE_A, 1, static=True), 0)
    assert [edge.child for edge in sender.due(0)[0].edges] == ["lidar"]
    assert not sender.due(0)
    tree.add(Edge("top", "lidar", POSE_B, 0, True))
    assert [edge.child for edge in sender.due(0)[0].edges] == ["lidar_registered"]
    tree.add(Edge("other", "lidar_registered", POSE_B, 0, True))
    assert sender.due(0) == [StaticTransformsChanged(())]


def published(sender):
    edges = []
    for due in sender.due(0):
        edges += due.edges if isinstance(due, StaticTransformsChanged) else [due.edge]
    return edges


def test_inverting_a_latched_edge_renews_it_for_listeners_instead_of_making_a_loop(caplog):
    sender = broadcaster(FrameTree(), tf_discovery_s=0)
    sender.offer(Edge("top", "lidar", POSE_A, 1, static=True), 0)
    listener = tree_of(published(sender))
    sender.withdraw()
    sender.settings = replace(sender.settings, invert_tf=True)
    assert not published(sender)
    assert "running listeners keep it until lidar gets a new edge" in caplog.text
    sender.offer(Edge("top", "lidar", POSE_B, 2, static=True), 0)
    (edge,) = published(sender)
    listener.add(edge)
    assert (edge.parent, edge.child) == ("top", "lidar")
    assert np.allclose(listener.lookup("top", "lidar", 0), POSE_B)
    assert "lidar -> top would make a loop" in caplog.text


@given(forests(), st.lists(st.tuples(frames, frames, st.booleans(), st.booleans()), max_size=8))
def test_no_change_of_settings_makes_a_loop_with_a_static_edge_that_a_listener_kept(forest, results):
    edges, _ = forest
    sender = broadcaster(tree_of(edges), tf_discovery_s=0)
    parents = {edge.child: edge.parent for edge in edges}
    for stamp_ns, (target, source, static, inverted) in enumerate(results):
        sender.withdraw()
        sender.settings = replace(sender.settings, invert_tf=inverted)
        sender.offer(Edge(target, source, POSE_A, stamp_ns, static), 0)
        (edge,) = published(sender)
        frame = edge.parent
        while frame:
            assert frame != edge.child
            frame = parents.get(frame)
        if static:
            parents[edge.child] = edge.parent
