import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcreg_ros.geometry import transforms as tf


def triples(limit):
    return st.tuples(*[st.floats(-limit, limit)] * 3)


poses = st.builds(tf.from_rpy, triples(np.pi), triples(100))


@given(poses, triples(50))
def test_inverse_undoes_a_transform(T, point):
    assert np.allclose(tf.apply(tf.invert(T), tf.apply(T, np.array([point]))), [point])


@given(poses)
def test_quaternions_round_trip_with_w_last_and_not_negative(T):
    xyzw = tf.quaternion(T)
    assert xyzw[3] >= 0
    assert np.allclose(tf.from_quaternion(xyzw, T[:3, 3]), T)


@given(poses, poses)
def test_perturb_undoes_difference(T, T_reference):
    assert np.allclose(tf.perturb(T_reference, tf.difference(T, T_reference)), T)


def test_a_quarter_turn_about_z_follows_ros_conventions():
    T = tf.from_rpy((0, 0, np.pi / 2), (1, 0, 0))
    assert np.allclose(tf.apply(T, np.array([[1.0, 0, 0]])), [[1, 1, 0]])
    assert np.allclose(tf.quaternion(T), [0, 0, 0.5**0.5, 0.5**0.5])


def test_angles_are_finite_at_no_turn_and_at_half_a_turn():
    assert tf.pose_error(np.eye(4), np.eye(4)) == (0, 0)
    assert tf.pose_error(np.diag([-1.0, -1, 1, 1]), np.eye(4))[0] == pytest.approx(180)


def test_a_moved_covariance_matches_sampling():
    rng, lever = np.random.default_rng(0), np.array([3.0, -2, 1])
    root = rng.normal(size=(6, 6)) * 1e-3
    there = tf.rigid(None, lever)
    moved = [
        tf.difference(tf.perturb(np.eye(4), root @ z) @ there, there) for z in rng.normal(size=(2000, 6))
    ]
    wanted = tf.move_covariance(root @ root.T, lever)
    assert np.abs(np.cov(np.transpose(moved)) - wanted).max() < 0.1 * wanted.max()


@given(triples(np.pi))
def test_quaternions_agree_with_tf_transformations(rpy):
    reference = pytest.importorskip("tf_transformations")
    assert abs(tf.quaternion(tf.from_rpy(rpy)) @ reference.quaternion_from_euler(*rpy)) == pytest.approx(1)
