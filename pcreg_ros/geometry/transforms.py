"""Rigid transforms as 4 x 4 float64 matrices. Quaternions are x, y, z, w, as in ROS."""

import math
import warnings

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from pcreg_ros.geometry.arrays import Floats, Points, Transform


def rigid(rotation: ArrayLike | None = None, translation: ArrayLike = (0, 0, 0)) -> Transform:
    """The transform that applies a 3 x 3 rotation, then a translation."""
    T = np.eye(4)
    if rotation is not None:
        T[:3, :3] = rotation
    T[:3, 3] = translation
    return T


def invert(T_a_b: Transform) -> Transform:
    return rigid(T_a_b[:3, :3].T, -T_a_b[:3, :3].T @ T_a_b[:3, 3])


def apply(T_a_b: Transform, points_b: Points) -> Points:
    """Move points, in their own precision."""
    T = T_a_b.astype(points_b.dtype)
    moved: Points = points_b @ T[:3, :3].T + T[:3, 3]
    return moved


def from_quaternion(xyzw: ArrayLike, translation: ArrayLike) -> Transform:
    return rigid(Rotation.from_quat(xyzw).as_matrix(), translation)


def quaternion(T: Transform) -> Floats:
    """The rotation as a unit quaternion with w >= 0."""
    xyzw: Floats = Rotation.from_matrix(T[:3, :3]).as_quat()
    return -xyzw if xyzw[3] < 0 else xyzw


def from_rpy(rpy_rad: ArrayLike, translation: ArrayLike = (0, 0, 0)) -> Transform:
    """Roll, pitch and yaw about the fixed x, y and z axes, as in URDF."""
    return rigid(Rotation.from_euler("xyz", rpy_rad).as_matrix(), translation)


def roll_pitch_yaw(T: Transform) -> Floats:
    """The inverse of `from_rpy`, in radians."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # at a pitch of 90 degrees the angles are not unique, but right
        rpy_rad: Floats = Rotation.from_matrix(T[:3, :3]).as_euler("xyz")
    return rpy_rad


def perturb(T: Transform, delta: Floats) -> Transform:
    """Shift by delta[:3] and turn by delta[3:] along the parent's axes, as a ROS covariance does."""
    angle = max(math.hypot(*delta[3:].tolist()), 1e-100)
    skew = cross_matrix(delta[3:]) / angle
    # Rodrigues' formula, because scipy's call costs as much as a round of ICP.
    turn = math.sin(angle) * skew + (1 - math.cos(angle)) * skew @ skew
    return rigid(T[:3, :3] + turn @ T[:3, :3], T[:3, 3] + delta[:3])


def difference(T: Transform, T_reference: Transform) -> Floats:
    """The delta for which perturb(T_reference, delta) is T."""
    turn_rad = Rotation.from_matrix(T[:3, :3] @ T_reference[:3, :3].T).as_rotvec()
    return np.concatenate([T[:3, 3] - T_reference[:3, 3], turn_rad])


def pose_error(T: Transform, T_reference: Transform) -> tuple[float, float]:
    """The geodesic angle in degrees, and the distance between the translations in metres."""
    delta = difference(T, T_reference)
    return float(np.degrees(np.linalg.norm(delta[3:]))), float(np.linalg.norm(delta[:3]))


def move_covariance(covariance: Floats, lever_m: Floats) -> Floats:
    """A pose's covariance, for a point `lever_m` away on the same body."""
    return propagate(lever_jacobian(lever_m), covariance)


def screw(twist: Floats) -> Transform:
    """Where a body ends that moves by twist[:3] and turns by twist[3:], both evenly and in its own axes."""
    return rigid(perturb(np.eye(4), twist)[:3, :3], _path_average(twist[3:]) @ twist[:3])


def twist_of(T: Transform) -> Floats:
    """The inverse of `screw`."""
    turn_rad = Rotation.from_matrix(T[:3, :3]).as_rotvec()
    return np.concatenate([np.linalg.solve(_path_average(turn_rad), T[:3, 3]), turn_rad])


def _path_average(turn_rad: Floats) -> Floats:
    """The mean of the rotations on the way through a turn: the left Jacobian of SO(3)."""
    angle, skew = max(math.hypot(*turn_rad), 1e-4), cross_matrix(turn_rad)
    first, second = (1 - math.cos(angle)) / angle**2, (angle - math.sin(angle)) / angle**3
    average: Floats = np.eye(3) + first * skew + second * np.matmul(skew, skew)
    return average


def cross_matrix(vector: Floats) -> Floats:
    x, y, z = vector.tolist()
    return np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])


def lever_jacobian(lever_m: Floats) -> Floats:
    """From a small motion of a body's point, as `perturb` takes it, to that of a point `lever_m` away."""
    jacobian = np.eye(6)
    jacobian[:3, 3:] = -cross_matrix(lever_m)
    return jacobian


def turn_both(T_a_b: Transform) -> Floats:
    """(6, 6): from a shift and a turn along b's axes to the same along a's."""
    both = np.zeros((6, 6))
    both[:3, :3] = both[3:, 3:] = T_a_b[:3, :3]
    return both


def propagate(jacobian: Floats, covariance: Floats) -> Floats:
    moved: Floats = jacobian @ covariance @ jacobian.T
    return (moved + moved.T) / 2
