"""The quality of service of our publishers, and of what we need from others."""

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

TF_DEPTH = 100  # as tf2_ros has it


def profile(depth: int, *, reliable: bool = True, latched: bool = False) -> QoSProfile:
    return QoSProfile(
        depth=depth,
        reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
        durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
    )
