"""LiDAR odometry: each sweep against a local map, and through the whole engine where that fails."""

from dataclasses import replace

import numpy as np

from pcreg_ros.geometry.transforms import invert, turn_both, twist_of
from pcreg_ros.geometry.uncertain import UncertainPose, variances
from pcreg_ros.motion.kinematics import Kinematics, first_agility
from pcreg_ros.motion.placement import Placement
from pcreg_ros.motion.sweep import Sweep
from pcreg_ros.motion.sweep_icp import SweepFit
from pcreg_ros.motion.track import Track
from pcreg_ros.motion.velocity import Velocity
from pcreg_ros.registration.cloud import Cloud, example_sweep
from pcreg_ros.registration.codes import Code
from pcreg_ros.registration.prepare import UnusableError, check_points
from pcreg_ros.registration.registrar import Registrar
from pcreg_ros.registration.result import Registration
from pcreg_ros.registration.verify.escort import escorted_reason
from pcreg_ros.runtime.blas import one_blas_thread
from pcreg_ros.runtime.stopwatch import Stopwatch

LOST_AFTER = 5  # usable sweeps rejected in a row
STARTING = variances(0.2, 0.1)  # of the velocity that the first two sweeps give
STARTING_ROUNDS = 3


class Odometry:
    """A rejected sweep changes nothing: it is never a target, and the motion goes on through it."""

    def __init__(self, registrar: Registrar) -> None:
        self.registrar = registrar
        self._track: Track | None = None
        self._first: Sweep | None = None  # of a track, until a second gives its velocity
        self._tracks = self._rejections = 0

    @one_blas_thread()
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
        if first is None:
            return []
        return [Placement(first, Registration.rejected(Code.LOST, "lost: no later scan matches it"))]

    def _begin(self, sweep: Sweep, hint: Velocity | None) -> None:
        self._first, self._rejections = sweep, 0
        self._track = Track(self._tracks, sweep, hint.later(sweep.middle_s) if hint else Velocity())

    def _start(self, track: Track, first: Sweep, second: Sweep, hint: Velocity | None) -> list[Placement]:
        result = track.search(self.registrar, second, track.predict(second, hint))
        if not result.accepted:
            return [Placement(second, result)]
        velocity = _first_velocity(first, second, result.pose, track.seconds_to(second))
        self._track = track = Track(self._tracks, first, velocity)
        self._first = None
        self._tracks += 1
        origin, predicted = track.last.pose, track.predict(second, hint)
        fit = track.fit(second, predicted) or track.found(second, predicted, result)
        placed = self._place(track, second, fit, result)
        known = replace(velocity.later(-first.middle_s), covariance=track.last.state.velocity.covariance)
        return [Placement(first, replace(result, T_target_source=np.eye(4)), origin, known), placed]

    def _follow(self, track: Track, sweep: Sweep, hint: Velocity | None) -> Placement:
        watch, predicted = Stopwatch(), track.predict(sweep, hint)
        with watch.stage("polish"):
            fit = track.fit(sweep, predicted) if track.is_sure_of(predicted) else None
        if fit and (shift_m := track.escorted_shift_m(sweep, fit)):
            return Placement(sweep, Registration.rejected(Code.AMBIGUOUS, escorted_reason(shift_m)))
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


def warm_up(registrar: Registrar) -> None:
    """The engine's kernels, and those that a moving sensor needs too."""
    registrar.warm_up()
    cloud = Cloud.clean(example_sweep())
    rows = np.arange(len(cloud.points))
    sweep = Sweep(0, cloud, rows, np.linspace(0, 0.1, len(rows), dtype=np.float32), 0.05)
    track = Track(0, sweep, Velocity())
    track.icp(sweep, track.predict(sweep, None))


def _first_velocity(first: Sweep, second: Sweep, T_first_second: UncertainPose, seconds: float) -> Velocity:
    """At mid-sweep. The step between two sweeps gives its mean, and how their skews differ its change."""
    velocity = Velocity(twist_of(T_first_second.T) / seconds, covariance=STARTING)
    changes = seconds**2 * np.diag(first_agility(velocity))
    step = T_first_second.widened((seconds / 4) ** 2 * changes)
    for _ in range(0 if second.offsets_s is None else STARTING_ROUNDS):
        track = Track(0, first, velocity)
        expected = Kinematics.start(
            UncertainPose.exact(track.last.state.T) @ step,
            replace(velocity.later(seconds), covariance=changes),
        )
        fit = track.icp(second, expected)
        if fit is None:
            break
        step = UncertainPose(invert(track.last.state.T) @ fit.state.T, step.covariance)
        acceleration = (fit.state.twist - velocity.twist) / seconds
        velocity = Velocity(twist_of(step.T) / seconds, acceleration, STARTING).later(-seconds / 2)
    return velocity
