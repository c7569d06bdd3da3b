"""LiDAR odometry: each sweep against a local map, and through the whole engine where that fails."""

from dataclasses import dataclass, replace

import numpy as np

from pcreg_ros.geometry.arrays import Floats
from pcreg_ros.geometry.transforms import invert, pose_error, turn_both, twist_of
from pcreg_ros.geometry.uncertain import UncertainPose, variances
from pcreg_ros.io.messages import NS
from pcreg_ros.motion.kinematics import DRIFT, Kinematics
from pcreg_ros.motion.local_map import LocalMap
from pcreg_ros.motion.placement import Placement, TrackPose
from pcreg_ros.motion.sweep import Sweep
from pcreg_ros.motion.sweep_icp import SweepFit, SweepIcp
from pcreg_ros.motion.velocity import Velocity
from pcreg_ros.registration.cloud import Cloud
from pcreg_ros.registration.codes import Code
from pcreg_ros.registration.planar import scan_normal
from pcreg_ros.registration.prepare import UnusableError, check_points
from pcreg_ros.registration.registrar import Registrar
from pcreg_ros.registration.result import Registration
from pcreg_ros.runtime.stopwatch import Stopwatch

VOXEL = 0.2  # in scales, as are the next two
MAX_DEVIATION = 0.5  # of a prediction that ICP alone may follow: no look-alike lies within its reach
MAX_SURPRISE = 0.5
MAX_SURPRISE_DEG = 15.0
MIN_FITNESS_RATIO = 0.7  # to the recent sweeps'
MIN_FITNESS = 0.25
MEMORY = 0.8  # of the recent scale and fitness, from one sweep to the next
USUAL_PERIOD_S = 0.1  # stands in where stamps stand still or go back
LOST_AFTER = 5  # usable sweeps rejected in a row
SKEW_ALLOWANCE = 0.3  # of the travel in a sweep: the error of a rigid fit before its velocity is known
STARTING = variances(0.5, 0.2)  # of the velocity that the first two sweeps give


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
        self._unconstrained: Floats = np.zeros((0, 6))
        self.last = Reference(first, state, TrackPose(number, np.eye(4), np.zeros((6, 6)), np.zeros((6, 6))))

    @property
    def _voxel_m(self) -> float:
        return VOXEL * self._scale_m

    def seconds_to(self, sweep: Sweep) -> float:
        last = self.last.sweep
        seconds = (sweep.stamp_ns - last.stamp_ns) / NS + sweep.middle_s - last.middle_s
        return seconds if sweep.stamp_ns > last.stamp_ns and seconds > 0 else USUAL_PERIOD_S

    def predict(self, sweep: Sweep, hint: Velocity | None) -> Kinematics:
        predicted = self.last.state.predicted(self.seconds_to(sweep))
        return predicted.with_velocity(hint.later(sweep.middle_s)) if hint else predicted

    def fit(self, sweep: Sweep, predicted: Kinematics) -> SweepFit | None:
        """By ICP alone, if that ends near the prediction and fits as well as usual."""
        if self._planar:
            return None
        fit = SweepIcp(sweep, predicted.velocity, self._voxel_m).fit(predicted, self._map)
        surprise_deg, surprise_m = pose_error(fit.state.T, predicted.T)
        near = surprise_m < MAX_SURPRISE * self._scale_m and surprise_deg < MAX_SURPRISE_DEG
        fits = fit.telling_fitness >= max(MIN_FITNESS_RATIO * self._fitness, MIN_FITNESS)
        return fit if near and fits else None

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
        if sweep.offsets_s is not None:
            surprise_deg, surprise_m = pose_error(measured.T, predicted.T)
            measured = measured.widened(SKEW_ALLOWANCE**2 * variances(surprise_m, np.radians(surprise_deg)))
        if not predicted.pose.agrees_with(measured):
            predicted = self.last.state.predicted_to_reach(measured, self.seconds_to(sweep))
        state = predicted.with_pose(measured)
        self._fitness = 0.0
        loosely = predicted.with_pose(measured.widened(variances(self._voxel_m / 2, 0.01)))
        if fit := self.fit(sweep, replace(state, covariance=loosely.covariance)):
            return fit
        keyframe = SweepIcp(sweep, state.velocity, self._voxel_m).keyframe(state)
        return SweepFit(state, keyframe, result.fitness, 0.0, result.rmse, np.zeros((0, 6)))

    def advance(self, sweep: Sweep, fit: SweepFit) -> tuple[TrackPose, Velocity]:
        state = fit.state.adapted(self.last.state, self.seconds_to(sweep))
        at_stamp = state.within_sweep(-sweep.middle_s)
        pose = TrackPose(
            self._number, at_stamp.T, at_stamp.pose.covariance, at_stamp.covariance[DRIFT, DRIFT]
        )
        self._scale_m = MEMORY * self._scale_m + (1 - MEMORY) * sweep.cloud.scale_m
        self._fitness = MEMORY * (self._fitness or fit.telling_fitness) + (1 - MEMORY) * fit.telling_fitness
        self._unconstrained = fit.unconstrained
        if self._map.wants(state.T, self._scale_m) or not fit.telling_fitness:
            self._map.add(fit.keyframe, self._voxel_m)
            state = state.anchored()
        self.last = Reference(sweep, state, pose)
        return pose, at_stamp.velocity


class Odometry:
    """A rejected sweep changes nothing: it is never a target, and the motion goes on through it."""

    def __init__(self, registrar: Registrar) -> None:
        self.registrar = registrar
        self._track: Track | None = None
        self._first: Sweep | None = None  # of a track, until a second gives its velocity
        self._tracks = self._rejections = 0

    def add(self, sweep: Sweep, hint: Velocity | None = None) -> list[Placement]:
        """What is now known, oldest first: a track's first sweep waits for its second."""
        try:
            check_points(sweep.cloud, "scan")
        except UnusableError as error:
            return [Placement(sweep, Registration.rejected(error.code, str(error)))]
        if self._track is None:
            self._begin(sweep, hint)
            return []
        placements = (
            self._start(self._track, self._first, sweep, hint)
            if self._first
            else [self._follow(self._track, sweep, hint)]
        )
        self._rejections = 0 if placements[-1].pose else self._rejections + 1
        if self._rejections < LOST_AFTER:
            return placements
        left_out = self.flush()
        self._begin(sweep, hint)
        return left_out

    def flush(self) -> list[Placement]:
        """Give up on a first sweep that nothing has matched."""
        first, self._first, self._track = self._first, None, None
        return (
            [Placement(first, Registration.rejected(Code.LOST, "lost: no later scan matches it"))]
            if first
            else []
        )

    def _begin(self, sweep: Sweep, hint: Velocity | None) -> None:
        self._first, self._rejections = sweep, 0
        self._track = Track(self._tracks, sweep, hint.later(sweep.middle_s) if hint else Velocity())

    def _start(self, track: Track, first: Sweep, second: Sweep, hint: Velocity | None) -> list[Placement]:
        """Two sweeps that are skewed alike give the mean velocity, and how their skews differ its change."""
        result = track.search(self.registrar, second, track.predict(second, hint))
        if not result.accepted:
            return [Placement(second, result)]
        seconds = track.seconds_to(second)
        velocity = Velocity(twist_of(result.T_target_source) / seconds, covariance=STARTING)
        for _ in range(2 if second.offsets_s is not None else 0):
            track = Track(self._tracks, first, velocity)
            predicted = track.predict(second, None)
            loose = Kinematics.start(predicted.pose, replace(predicted.velocity, covariance=4 * STARTING))
            if fit := track.fit(second, loose):
                acceleration = (fit.state.twist - velocity.twist) / seconds
                mean_twist = twist_of(invert(track.last.state.T) @ fit.state.T) / seconds
                velocity = Velocity(mean_twist, acceleration, STARTING).later(-seconds / 2)
        self._track = track = Track(self._tracks, first, velocity)
        self._first, self._tracks, origin = None, self._tracks + 1, track.last.pose
        predicted = track.predict(second, hint)
        placed = self._place(
            track, second, track.fit(second, predicted) or track.found(second, predicted, result), result
        )
        known = replace(velocity.later(-first.middle_s), covariance=track.last.state.velocity.covariance)
        return [Placement(first, replace(result, T_target_source=np.eye(4)), origin, known), placed]

    def _follow(self, track: Track, sweep: Sweep, hint: Velocity | None) -> Placement:
        watch, predicted = Stopwatch(), track.predict(sweep, hint)
        with watch.stage("polish"):
            fit = track.fit(sweep, predicted) if track.is_sure_of(predicted) else None
        if fit:
            reason = f"aligned: {fit.fitness:.0%} overlap"
            result = Registration(
                np.eye(4), True, Code.ALIGNED, reason, 1.0, method="guess", timings=watch.read()
            )
            return self._place(track, sweep, fit, result)
        result = track.search(self.registrar, sweep, predicted)
        if not result.accepted:
            return Placement(sweep, result)
        return self._place(track, sweep, track.found(sweep, predicted, result), result)

    def _place(self, track: Track, sweep: Sweep, fit: SweepFit, result: Registration) -> Placement:
        before = track.last.pose
        pose, velocity = track.advance(sweep, fit)
        step = pose.since(before)
        free = fit.unconstrained @ turn_both(before.T_odom_sensor)
        result = replace(
            result,
            T_target_source=step.T,
            covariance=step.covariance,
            fitness=fit.fitness,
            overlap=max(result.overlap, fit.fitness),
            rmse=fit.rmse_m,
            unconstrained=np.vstack(
                [result.unconstrained, free / np.linalg.norm(free, axis=1, keepdims=True)]
            ),
        )
        return Placement(sweep, result, pose, velocity)
