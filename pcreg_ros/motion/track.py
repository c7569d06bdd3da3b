"""One unbroken stretch of odometry: its filter, its local map, and the two ways to place a sweep."""

from collections import deque
from dataclasses import dataclass, replace
from statistics import median

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Transform
from pcreg_ros.geometry.transforms import invert, pose_error
from pcreg_ros.geometry.uncertain import UncertainPose, variances
from pcreg_ros.io.messages import NS
from pcreg_ros.motion.kinematics import Kinematics
from pcreg_ros.motion.local_map import LocalMap
from pcreg_ros.motion.placement import TrackPose
from pcreg_ros.motion.sweep import USUAL_PERIOD_NS, Sweep
from pcreg_ros.motion.sweep_icp import SweepFit, SweepIcp
from pcreg_ros.motion.velocity import Velocity
from pcreg_ros.registration.cloud import Cloud
from pcreg_ros.registration.pair import Pair
from pcreg_ros.registration.planar import scan_normal
from pcreg_ros.registration.registrar import Registrar
from pcreg_ros.registration.result import Registration
from pcreg_ros.registration.verify.escort import far_shift_m

VOXEL = 0.2  # in scales, as are the next two
MAX_DEVIATION = 0.5  # of a prediction that ICP alone may follow: no look-alike lies within its reach
MAX_SURPRISE = 0.5
MAX_SURPRISE_DEG = 15.0
MIN_FITNESS_RATIO = 0.7  # to the recent sweeps'
MIN_FITNESS = 0.25
MEMORY = 0.8  # of the recent scale and fitness, from one sweep to the next
SKEW_S = 0.03  # times the error of the velocity: that of a rigid fit to a sweep
STILL, STILL_DEG = 0.1, 1.0  # in scales, and degrees
MOMENT_NS = NS // 2  # in which even a slow convoy moves by a voxel
TIMED_SWEEPS = 9
JITTER_MEMORY = 0.95
FIRST_JITTER_S = 0.005


def is_as_predicted(T: Transform, T_predicted: Transform, scale_m: float) -> bool:
    surprise_deg, surprise_m = pose_error(T, T_predicted)
    return surprise_m < MAX_SURPRISE * scale_m and surprise_deg < MAX_SURPRISE_DEG


@dataclass(frozen=True)
class Reference:
    """The last sweep that was placed."""

    sweep: Sweep
    state: Kinematics  # at mid-sweep
    pose: TrackPose

    @property
    def cloud(self) -> Cloud:
        return self.sweep.deskewed(self.state.velocity, self.sweep.middle_s)


class Track:
    """From a first sweep until the sensor is lost."""

    def __init__(self, number: int, first: Sweep, velocity: Velocity) -> None:
        """`velocity` is at mid-sweep."""
        self._number, self._scale_m, self._fitness = number, first.cloud.scale_m, 0.0
        self._planar = scan_normal(first.cloud) is not None
        state = Kinematics.start(UncertainPose.exact(invert(velocity.travel(-first.middle_s))), velocity)
        self._map = LocalMap(SweepIcp(first, velocity, self._voxel_m).keyframe(state), self._voxel_m)
        self._intervals_s: deque[float] = deque(maxlen=TIMED_SWEEPS)
        self._last_jitter_s = FIRST_JITTER_S
        self._unconstrained: Floats = np.zeros((0, 6))
        self.last = Reference(first, state, TrackPose(number, np.eye(4), np.zeros((6, 6)), np.zeros((6, 6))))
        self._earlier = self.last

    @property
    def _voxel_m(self) -> float:
        return VOXEL * self._scale_m

    def seconds_to(self, sweep: Sweep) -> float:
        last = self.last.sweep
        seconds = (sweep.stamp_ns - last.stamp_ns) / NS + sweep.middle_s - last.middle_s
        return seconds if sweep.stamp_ns > last.stamp_ns and seconds > 0 else USUAL_PERIOD_NS / NS

    def predict(self, sweep: Sweep, hint: Velocity | None) -> Kinematics:
        seconds = self.seconds_to(sweep)
        predicted = self.last.state.predicted(seconds).mistimed(self._jitter_s(seconds))
        return predicted.with_velocity(hint.later(sweep.middle_s)) if hint else predicted

    def _jitter_s(self, seconds: float) -> float:
        """Stamps given on arrival are uneven, though the sweeps are not. A lost scan is no jitter."""
        period_s = median(self._intervals_s or [seconds])
        uneven_s = abs(seconds - max(round(seconds / period_s), 1) * period_s)
        return max(uneven_s, JITTER_MEMORY * self._last_jitter_s)

    def icp(self, sweep: Sweep, predicted: Kinematics) -> SweepFit | None:
        """None for a planar scanner, whose outlines have no planes: only the engine can follow it."""
        if self._planar:
            return None
        return SweepIcp(sweep, predicted.velocity, self._voxel_m).fit(predicted, self._map)

    def fit(self, sweep: Sweep, predicted: Kinematics) -> SweepFit | None:
        """By ICP alone, if that ends near the prediction and fits as well as usual."""
        fit = self.icp(sweep, predicted)
        if fit is None:
            return None
        fits = fit.telling_fitness >= max(MIN_FITNESS_RATIO * self._fitness, MIN_FITNESS)
        return fit if fits and is_as_predicted(fit.state.T, predicted.T, self._scale_m) else None

    def escorted_shift_m(self, sweep: Sweep, fit: SweepFit) -> float | None:
        """How far the distant scene has moved, if the sensor has seemed to stand still for a moment."""
        T_earlier_now = invert(self._earlier.state.T) @ fit.state.T
        turn_deg, shift_m = pose_error(T_earlier_now, np.eye(4))
        if shift_m > STILL * self._scale_m or turn_deg > STILL_DEG:
            return None
        pair = Pair.of(sweep.cloud, self._earlier.sweep.cloud, self._scale_m)
        return far_shift_m(pair, pair.centred(T_earlier_now))

    def is_sure_of(self, predicted: Kinematics) -> bool:
        """Along a free motion there is nothing to mistake, however unsure it is."""
        held = np.eye(3) - np.linalg.pinv(self._unconstrained[:, :3]) @ self._unconstrained[:, :3]
        shifts = held @ predicted.pose.covariance[:3, :3] @ held
        return bool(np.linalg.eigvalsh(shifts)[-1] < (MAX_DEVIATION * self._scale_m) ** 2)

    def search(self, registrar: Registrar, sweep: Sweep, predicted: Kinematics) -> Registration:
        """T_last_sweep, from mid-sweep to mid-sweep."""
        prior = UncertainPose.exact(invert(self.last.state.T)) @ predicted.pose
        cloud = sweep.deskewed(predicted.velocity, sweep.middle_s)
        return registrar.register(cloud, self.last.cloud, guess=prior.T, guess_covariance=prior.covariance)

    def found(self, sweep: Sweep, predicted: Kinematics, result: Registration) -> SweepFit:
        """The engine's pose, refined against the local map where that can be done."""
        measured = UncertainPose.exact(self.last.state.T) @ result.pose
        is_surprise = not predicted.pose.agrees_with(measured)
        if sweep.offsets_s is not None:
            # The stamp may be wrong, so the velocity is left to the points' own times.
            predicted = predicted.unmoored(is_surprise)
            measured = measured.widened(SKEW_S**2 * predicted.velocity.covariance)
        elif is_surprise:
            predicted = self.last.state.predicted_to_reach(measured, self.seconds_to(sweep))
        state = predicted.with_pose(measured)
        self._fitness = 0.0
        loosely = predicted.with_pose(measured.widened(variances(self._voxel_m / 2, 0.01)))
        if fit := self.fit(sweep, replace(state, covariance=loosely.covariance)):
            if sweep.offsets_s is None:
                return fit
            # Its samples were deskewed by the predicted velocity, which may have been far off.
            return self.fit(sweep, replace(fit.state, covariance=loosely.covariance)) or fit
        keyframe = SweepIcp(sweep, state.velocity, self._voxel_m).keyframe(state)
        return SweepFit(state, keyframe, result.fitness, 0.0, result.rmse, np.zeros((0, 6)))

    def advance(self, sweep: Sweep, fit: SweepFit) -> tuple[TrackPose, Velocity]:
        seconds = self.seconds_to(sweep)
        state, self._last_jitter_s = fit.state.adapted(self.last.state, seconds), self._jitter_s(seconds)
        self._intervals_s.append(seconds)
        at_stamp = state.within_sweep(-sweep.middle_s)
        pose = TrackPose(self._number, at_stamp.T, at_stamp.pose.covariance, at_stamp.drift)
        self._scale_m = MEMORY * self._scale_m + (1 - MEMORY) * sweep.cloud.scale_m
        self._fitness = MEMORY * (self._fitness or fit.telling_fitness) + (1 - MEMORY) * fit.telling_fitness
        self._unconstrained = fit.unconstrained
        if self._map.wants(state.T, self._scale_m) or not fit.telling_fitness:
            self._map.add(fit.keyframe, self._voxel_m)
            state = state.anchored()
        self.last = Reference(sweep, state, pose)
        if abs(sweep.stamp_ns - self._earlier.sweep.stamp_ns) >= MOMENT_NS:
            self._earlier = self.last
        return pose, at_stamp.velocity
