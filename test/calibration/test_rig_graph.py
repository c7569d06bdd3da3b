from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from support import POSE_A, POSE_B, assert_pose

from pcreg_ros.geometry.transforms import from_rpy, invert, perturb
from pcreg_ros.geometry.uncertain import UncertainPose, variances
from pcreg_ros.stream.calibration.fusion import View, fuse
from pcreg_ros.stream.calibration.hand_eye import Motions, compare_motions
from pcreg_ros.stream.calibration.rig_graph import RigGraph

TRUTH = {"a": np.eye(4), "b": POSE_A, "c": POSE_B, "d": POSE_A @ POSE_B}
ERROR = variances(0.003, 0.0003)
SLIP = from_rpy((0, 0, 0), (2.8, 0, 0))


def view(T, log_odds=5.0):
    return replace(View.parked(UncertainPose(T, ERROR)), log_odds=log_odds)


def measured(names, error=None, log_odds=5.0):
    T = invert(TRUTH[names[0]]) @ TRUTH[names[1]]
    return fuse([view(T if error is None else T @ error, log_odds)])


def test_views_outvote_a_wrong_one_and_many_shrink_the_covariance_only_so_far():
    rng = np.random.default_rng(0)
    fusion = fuse([view(POSE_B)] * 5 + [view(perturb(POSE_A, rng.normal(0, 2e-4, 6))) for _ in range(20)])
    assert (fusion.agreeing, fusion.is_clear) == (20, True)
    assert_pose(fusion.mean.T_target_source, POSE_A, 0.01, 0.001)
    assert np.allclose(fusion.mean.pose.covariance, ERROR / 4, atol=1e-12)


def test_two_answers_cannot_both_settle():
    assert not fuse([view(POSE_A), view(POSE_B)]).is_clear


def test_a_sensor_that_sees_only_another_is_placed_through_it_and_less_surely():
    graph = RigGraph.of("a", {names: measured(names) for names in [("a", "b"), ("c", "b")]})
    assert graph.routes["c"].sensors == ("a", "b", "c")
    assert_pose(graph.poses["c"].T, TRUTH["c"], 1e-4, 1e-5)
    assert graph.poses["c"].deviation_m() > 1.4 * graph.poses["b"].deviation_m()


@pytest.mark.parametrize("wrong", list(combinations(TRUTH, 2)))
def test_any_wrong_pair_of_four_sensors_is_outvoted_however_sure_it_is(wrong):
    pairs = {names: measured(names) for names in combinations(TRUTH, 2)}
    graph = RigGraph.of("a", pairs | {wrong: measured(wrong, SLIP, log_odds=7)})
    assert (graph.outvoted, graph.disputed) == ([wrong], {})
    for name, T in TRUTH.items():
        assert_pose(graph.poses[name].T, T, 1e-4, 1e-5)
    assert max(loop.closure_m for loop in graph.loops) == pytest.approx(2.8)


@pytest.mark.parametrize(("log_odds", "disputed"), [(5, {"b", "c"}), (1, set())])
def test_a_lone_loop_that_does_not_close_is_settled_only_by_a_clearly_less_sure_pair(log_odds, disputed):
    pairs = {names: measured(names, log_odds=5.1) for names in combinations("abc", 2)}
    graph = RigGraph.of("a", pairs | {("b", "c"): measured(("b", "c"), SLIP, log_odds)})
    assert graph.disputed.keys() == disputed


def test_a_newest_view_that_a_knock_would_explain_withholds_the_result():
    earlier = [view(POSE_A)] * 3
    assert not fuse([*earlier, view(POSE_A @ from_rpy((0, 0, 0.05)))]).is_clear
    assert fuse([*earlier, view(POSE_A @ SLIP)]).is_clear


@pytest.mark.parametrize(
    ("source_step_m", "verdict"),
    [((-9, 0, 0), Motions.AGREE), ((9, 0, 0), Motions.REFUTE), ((0, 0, 0), Motions.UNCLEAR)],
)
def test_motions_refute_a_mounting_only_if_both_odometries_could_be_right(source_step_m, verdict):
    facing_back, ahead = from_rpy((0, 0, np.pi), (-4, 0, 0)), from_rpy((0, 0, 0), (9, 0, 0))
    assert compare_motions(from_rpy((0, 0, 0), source_step_m), ahead, facing_back, 1.0) is verdict
