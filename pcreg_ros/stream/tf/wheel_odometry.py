"""A sensor's motion by the odometry that a robot publishes on /tf."""

import numpy as np

from pcreg_ros.geometry.transforms import invert, pose_error, twist_of
from pcreg_ros.geometry.uncertain import UncertainPose, variances
from pcreg_ros.io.messages import NS, Edge
from pcreg_ros.motion.velocity import Velocity
from pcreg_ros.stream.tf.tree import FrameTree

WINDOW_NS = NS // 10  # a sweep
MIN_WINDOW_NS = NS // 50
MAX_LAG_NS = NS // 4  # of the odometry behind the sweep
SLIP = 0.03  # of the speed
LEAST_ERROR = variances(0.02, 0.005)  # of a velocity
# Deviations of a pose.
SHIFT_DRIFT, TURN_DRIFT = 0.05, 0.05  # as shares of the shift and of the turn
TURN_RAD_PER_M = 0.005
IDLE_M_PER_S, IDLE_RAD_PER_S = 0.02, 0.003


def odometry_frame(tree: FrameTree, frame: str) -> str | None:
    """By its name, as REP 105 gives it. Another moving parent may be only a joint, or may jump."""
    return next(
        (above for above in tree.lineage(frame)[1:] if "odom" in above.rpartition("/")[2].lower()), None
    )


def velocity_on_tf(tree: FrameTree, frame: str, stamp_ns: int, middle_s: float) -> Velocity | None:
    """At the stamp, from the odometry that is nearest to the middle of the sweep."""
    odom = odometry_frame(tree, frame)
    known = tree.known_span_ns(odom, frame) if odom else None
    if odom is None or known is None:
        return None
    middle_ns = stamp_ns + round(middle_s * NS)
    end_ns = min(max(middle_ns + WINDOW_NS // 2, known[0] + WINDOW_NS), known[1])
    start_ns = max(end_ns - WINDOW_NS, known[0])
    centre_ns = (start_ns + end_ns) // 2
    if end_ns - start_ns < MIN_WINDOW_NS or abs(centre_ns - middle_ns) > MAX_LAG_NS:
        return None
    T_start, T_end = (tree.latest(odom, frame, time_ns) for time_ns in (start_ns, end_ns))
    if T_start is None or T_end is None:
        return None
    twist = twist_of(invert(T_start) @ T_end) * NS / (end_ns - start_ns)
    slip = variances(SLIP * float(np.linalg.norm(twist[:3])), SLIP * float(np.linalg.norm(twist[3:])))
    return Velocity(twist, covariance=LEAST_ERROR + slip).aged((middle_ns - centre_ns) / NS)


def step_on_tf(earlier: Edge, later: Edge) -> UncertainPose:
    """T_earlier_later, with the drift that wheel odometry usually has."""
    T = invert(earlier.T_parent_child) @ later.T_parent_child
    turn_deg, shift_m = pose_error(T, np.eye(4))
    seconds = abs(later.stamp_ns - earlier.stamp_ns) / NS
    idle_m, idle_rad = IDLE_M_PER_S * seconds, IDLE_RAD_PER_S * seconds
    off_rad = TURN_DRIFT * np.radians(turn_deg) + TURN_RAD_PER_M * shift_m + idle_rad
    return UncertainPose(T, variances(SHIFT_DRIFT * shift_m + idle_m, off_rad))
