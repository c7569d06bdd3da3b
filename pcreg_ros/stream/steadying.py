"""A pair with its sensors' motion taken out, so that the pose holds at one instant: the source's stamp."""

from dataclasses import dataclass, replace

import numpy as np

from pcreg_ros.geometry.arrays import Transform
from pcreg_ros.geometry.transforms import apply, invert, rigid
from pcreg_ros.geometry.uncertain import UncertainPose
from pcreg_ros.io.messages import NS
from pcreg_ros.motion.sweep import Sweep
from pcreg_ros.motion.velocity import UNKNOWN, Velocity
from pcreg_ros.registration.cloud import Cloud
from pcreg_ros.registration.result import Registration
from pcreg_ros.stream.scans import Scan, ScanPair
from pcreg_ros.stream.sensor_motion import SensorMotion

SAME_INSTANT_S = 0.0003  # a centimetre at 30 m/s
ARRIVAL_JITTER_S = 0.02  # how well arrivals tell the time between two sweeps


@dataclass(frozen=True)
class SteadyScan:
    cloud: Cloud  # at its own stamp
    velocity: Velocity | None  # if it moves, and that was taken out
    travel: UncertainPose  # T_stamp_instant, with the error of the deskewing too
    is_unmeasured: bool = False  # its velocity matters, and is unknown

    @classmethod
    def fixed(cls, cloud: Cloud) -> "SteadyScan":
        return cls(cloud, None, UncertainPose.exact(np.eye(4)))


def motion_matters(sweep: Sweep, gap_s: float) -> bool:
    return sweep.offsets_s is not None or abs(gap_s) > SAME_INSTANT_S


def instant_after_target_s(pair: ScanPair) -> float:
    """A sweep arrives just after its last point, whichever point its stamp is that of."""
    if not pair.by_arrival:
        return pair.gap_ns / NS
    return pair.gap_ns / NS - pair.source.end_s + pair.target.end_s


def steady(motion: SensorMotion, scan: Scan, gap_s: float = 0.0, by_arrival: bool = False) -> SteadyScan:
    """For the instant `gap_s` after the scan's stamp."""
    sweep = motion.sweep(scan)
    if not (motion_matters(sweep, gap_s) and sweep.cloud.usable):
        return SteadyScan.fixed(sweep.cloud)
    velocity, lever_s = motion.velocity(scan), gap_s - sweep.middle_s
    if velocity is None:
        return SteadyScan(
            sweep.cloud, None, UncertainPose(np.eye(4), lever_s**2 * UNKNOWN), is_unmeasured=True
        )
    if velocity.is_still:
        return SteadyScan.fixed(sweep.cloud)
    beyond_sweep_s = max(abs(lever_s) - abs(sweep.middle_s), 0)
    covariance = lever_s**2 * velocity.aged(beyond_sweep_s / 2).covariance
    if by_arrival:
        covariance = covariance + ARRIVAL_JITTER_S**2 * np.outer(velocity.twist, velocity.twist)
    return SteadyScan(sweep.deskewed(velocity), velocity, UncertainPose(velocity.travel(gap_s), covariance))


@dataclass(frozen=True)
class SteadyPair:
    source: SteadyScan
    target: SteadyScan

    def between_clouds(self, T_target_source: Transform) -> Transform:
        """From a pose at the instant to the one that aligns the two clouds."""
        return self.target.travel.T @ T_target_source

    def at_instant(self, result: Registration) -> Registration:
        """From the registration of the two clouds."""
        pose = self.target.travel.inverse() @ result.pose @ self.source.travel
        matches = result.matches.copy()
        matches[:, 1] = apply(invert(self.target.travel.T), matches[:, 1])
        covariance = pose.covariance if result.accepted else result.covariance
        return replace(result, T_target_source=pose.T, covariance=covariance, matches=matches)

    def target_at_instant(self) -> Cloud:
        cloud = self.target.cloud
        if self.target.velocity is None:
            return cloud
        T_centred = rigid(None, -cloud.centre_m) @ invert(self.target.travel.T) @ rigid(None, cloud.centre_m)
        return cloud.bent(apply(T_centred, cloud.points))
