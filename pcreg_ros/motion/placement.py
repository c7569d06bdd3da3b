"""What odometry says of one sweep."""

from dataclasses import dataclass

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Transform
from pcreg_ros.geometry.transforms import invert, move_covariance, propagate, turn_both
from pcreg_ros.geometry.uncertain import UncertainPose
from pcreg_ros.motion.sweep import Sweep
from pcreg_ros.motion.velocity import Velocity
from pcreg_ros.registration.result import Registration

BIAS_ALLOWANCE = 9.0  # on the covariance: a real sensor's errors lean one way, and so add up faster


@dataclass(frozen=True)
class TrackPose:
    """A sensor's pose in the frame that it had at the first stamp of an unbroken track."""

    track: int
    T_odom_sensor: Transform
    covariance: Floats  # against the local map
    drift: Floats  # of the local map, about the sensor

    def since(self, earlier: "TrackPose") -> UncertainPose:
        """T_earlier_now, for two poses of one track. What had drifted by then does not count."""
        lever_m = self.T_odom_sensor[:3, 3] - earlier.T_odom_sensor[:3, 3]
        extents, axes = np.linalg.eigh(self.drift - move_covariance(earlier.drift, lever_m))
        covariance = (
            axes * np.abs(extents) @ axes.T + self.covariance + move_covariance(earlier.covariance, lever_m)
        )
        T_earlier_odom = invert(earlier.T_odom_sensor)
        return UncertainPose(
            T_earlier_odom @ self.T_odom_sensor, propagate(turn_both(T_earlier_odom), covariance)
        )

    def allowed_since(self, earlier: "TrackPose") -> UncertainPose:
        """The same, wide enough to rule other poses out by."""
        step = self.since(earlier)
        return UncertainPose(step.T, BIAS_ALLOWANCE * step.covariance)


@dataclass(frozen=True)
class Placement:
    """The pose and the velocity hold at the sweep's stamp. A rejected sweep has neither."""

    sweep: Sweep
    result: Registration  # against the last sweep that was placed
    pose: TrackPose | None = None
    velocity: Velocity | None = None
