"""A mounting and a clock offset from a stretch of driving.

The target's own odometry gives a trail and a small map. The source's sweeps are laid on that map along the
trail, so the two sensors need share no view at any one instant.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from pcreg_ros.geometry.arrays import Floats, Transform
from pcreg_ros.geometry.surface import Surface
from pcreg_ros.geometry.transforms import invert, pose_error, rigid
from pcreg_ros.geometry.uncertain import variances
from pcreg_ros.geometry.voxels import spread_indices
from pcreg_ros.motion.sweep import Sweep
from pcreg_ros.motion.trail import Trail, TrailKeeper
from pcreg_ros.registration.cloud import FINE_VOXEL, Cloud
from pcreg_ros.registration.icp import Schedule
from pcreg_ros.registration.registrar import Registrar
from pcreg_ros.registration.result import Registration
from pcreg_ros.registration.verify.verdict import MIN_STIFFNESS
from pcreg_ros.stream.calibration.failure import DRIVE, SKEWED, Failure
from pcreg_ros.stream.calibration.fine_polish import Polished, Scenery, Shot, polish
from pcreg_ros.stream.calibration.fusion import View
from pcreg_ros.stream.calibration.hand_eye import Motions, compare_motions
from pcreg_ros.stream.calibration.parked import DRAWING_ERROR, find_mounting, log_odds

SHOTS = 10  # of the source's sweeps in a stretch
MIN_SHOTS = 3
FIRST = Schedule(samples=3000, rounds=12, reach=3.0, first_width=1.5, settled=0.03)
LAST = Schedule(samples=10_000, rounds=8, reach=1.5, first_width=0.5, settled=0.01)
TRAIL_ALLOWANCE = 5.0  # on the covariance, for the errors of the odometry
MIN_FITNESS = 0.6
ON_ONE_VEHICLE = variances(3.0, 0.08)  # of a guess that puts both sensors in one place
MAX_SKEW = 0.025  # of the misfit; clouds that need no deskewing leave less to be explained by it
MAX_DRAWN_DEG = 20.0  # a drawing that is further off is not used
MAX_POLISH_DEG = 2.0  # a polish that turns further has left the pose that the engine judged
NO_ODOMETRY = Failure(
    "it never stood still, and the sweeps do not show how it moved",
    "stop for a second, or drive more slowly past buildings or furniture",
    confidence=-1.0,
)


@dataclass(frozen=True, eq=False)
class Stretch:
    """One sensor's sweeps over a few seconds. Its odometry runs only if that is asked for."""

    sweeps: Sequence[Sweep]
    keeper: TrailKeeper

    @cached_property
    def trail(self) -> Trail | None:
        return self.keeper.follow(self.sweeps)

    @cached_property
    def scale_m(self) -> float:
        return float(np.median([sweep.cloud.scale_m for sweep in self.sweeps]))

    @cached_property
    def scenery(self) -> tuple[Surface, Floats, Transform]:
        """The map, where each of its points was seen from, and the trail's frame in the map's."""
        assert self.trail
        T_odom_map = self.trail.known_poses[-1]
        points, origins_m = self.trail.seen(T_odom_map)
        surface = Surface(points, FINE_VOXEL * self.scale_m)
        return surface, origins_m.take(surface.firsts, 0), invert(T_odom_map)


@dataclass(frozen=True)
class DrivenPair:
    registrar: Registrar
    source: Stretch
    target: Stretch
    clock_offset_s: float  # as far as is known

    def inverse(self) -> "DrivenPair":
        return DrivenPair(self.registrar, self.target, self.source, -self.clock_offset_s)

    def follow(self, start: View) -> View | Failure:
        """From a pose that is known already, if that still fits."""
        if failure := self._unusable():
            return failure
        view = self._polished(start.T_target_source)
        if isinstance(view, Failure):
            return view
        if not view.agrees_with(start):
            return Failure("the pose from one stretch does not fit another", DRIVE, view.T_target_source)
        return replace(view, needs_second_view=start.needs_second_view)

    def search_sweeps(self, rough: Sequence[Transform]) -> View | Failure:
        return self._unusable() or self._from_search(self._by_single_sweeps(rough))

    def search_maps(self, rough: Sequence[Transform]) -> View | Failure:
        """For sensors that share no view."""
        if failure := self._unusable():
            return failure
        if (own := self.source.trail) is None:
            return NO_ODOMETRY
        view = self._from_search(self._by_maps(own, rough))
        if isinstance(view, Failure):
            return view
        if self._motions(view) is not Motions.AGREE:
            return Failure(
                "the pose that fits the two sensors' maps does not fit their motions",
                DRIVE,
                view.T_target_source,
            )
        return replace(view, needs_second_view=True)

    @property
    def trail(self) -> Trail:
        assert self.target.trail
        return self.target.trail

    def _unusable(self) -> Failure | None:
        if self.target.trail is None:
            return NO_ODOMETRY
        if len(self._sweeps) < MIN_SHOTS:
            return Failure("the two sensors' sweeps do not overlap in time", "check their stamps")
        return None

    def _from_search(self, result: Registration) -> View | Failure:
        if not result.accepted:
            return Failure.of(result, driven=True)
        view = self._polished(result.T_target_source)
        if isinstance(view, Failure):
            return view
        if self._motions(view) is Motions.REFUTE:
            cause = "the pose that fits the scene is a look-alike, which the sensors' motions contradict"
            return Failure(cause, DRIVE, view.T_target_source, is_refuted=True)
        return replace(view, log_odds=log_odds(result))

    @cached_property
    def _sweeps(self) -> list[Sweep]:
        covered = [
            sweep for sweep in self.source.sweeps if self.trail.covers(sweep.time_s + self.clock_offset_s)
        ]
        return [covered[number] for number in spread_indices(len(covered), SHOTS)]

    def _by_single_sweeps(self, rough: Sequence[Transform]) -> Registration:
        """At one instant. They have viewpoints, so the verdict is at its surest."""
        sweep = self._sweeps[len(self._sweeps) // 2]
        time_s = sweep.time_s + self.clock_offset_s
        nearest = min(self.target.sweeps, key=lambda other: abs(other.time_s - time_s))
        own = self.source.trail
        source = (
            Cloud.clean(own.deskewed(sweep, np.eye(4))) if own and own.covers(sweep.time_s) else sweep.cloud
        )
        T_nearest_now = invert(self.trail.pose(nearest.time_s)) @ self.trail.pose(time_s)
        target = Cloud.clean(self.trail.deskewed(nearest, np.eye(4)))
        result = find_mounting(self.registrar, source, target, [T_nearest_now @ T for T in rough])
        return replace(result, T_target_source=invert(T_nearest_now) @ result.T_target_source)

    def _by_maps(self, own: Trail, rough: Sequence[Transform]) -> Registration:
        """All that each has seen. Their motion and the ground give the turn, and they are near each other."""
        time_s = float(np.clip(self._sweeps[len(self._sweeps) // 2].time_s, own.times_s[0], own.times_s[-1]))
        trails = (own, time_s), (self.trail, time_s + self.clock_offset_s)
        source, target = (
            Cloud.clean(trail.seen(trail.pose(at_s))[0]).without_viewpoint() for trail, at_s in trails
        )
        directions = [
            np.stack([_unit(trail.velocity(at_s, np.eye(4)).twist[:3]), _floor_normal(cloud)])
            for (trail, at_s), cloud in zip(trails, (source, target), strict=True)
        ]
        turn, _ = Rotation.align_vectors(directions[1], directions[0])
        guess, covariance = rigid(turn.as_matrix()), ON_ONE_VEHICLE
        if rough and pose_error(rough[0], guess)[0] < MAX_DRAWN_DEG:
            guess, covariance = rough[0], DRAWING_ERROR
        return self.registrar.register(
            source, target, guess=guess, guess_covariance=covariance, candidates=rough
        )

    def _polished(self, T: Transform) -> View | Failure:
        fit = self._polish(T, self.clock_offset_s, FIRST)
        fit = fit and self._polish(fit.T, fit.clock_offset_s, LAST)
        if fit is None or fit.fitness < MIN_FITNESS or pose_error(fit.T, T)[0] > MAX_POLISH_DEG:
            return Failure("the sweeps of one sensor do not all fit the other's map", DRIVE, T)
        is_untimed = any(stretch.sweeps[0].offsets_s is None for stretch in (self.source, self.target))
        if is_untimed and fit.skew > MAX_SKEW:
            return replace(SKEWED, T_target_source=fit.T)
        if (free := fit.stiffness.shares < MIN_STIFFNESS).any():
            return Failure.undetermined(fit.stiffness.motions[free], fit.T, driven=True)
        return View(
            fit.T,
            fit.clock_offset_s,
            TRAIL_ALLOWANCE * fit.covariance,
            len(self.source.sweeps),
            is_driven=True,
        )

    def _polish(self, T: Transform, offset_s: float, schedule: Schedule) -> Polished | None:
        surface, origins_m, T_map_odom = self.target.scenery
        times_s = np.array([sweep.time_s for sweep in self._sweeps])
        shots = [
            Shot(
                Surface(self.trail.deskewed(sweep, T, offset_s), surface.voxel_m),
                self.trail.velocity(sweep.time_s + offset_s, T).twist,
            )
            for sweep in self._sweeps
        ]
        scenery = Scenery(
            surface, origins_m, lambda offset_s: T_map_odom @ self.trail.poses(times_s + offset_s)
        )
        return polish(scenery, shots, T, offset_s, schedule)

    def _motions(self, view: View) -> Motions:
        own = self.source.trail
        shared_s = [sweep.time_s for sweep in self._sweeps if own and own.covers(sweep.time_s)]
        if own is None or len(shared_s) < MIN_SHOTS:
            return Motions.UNCLEAR
        times_s = np.array([shared_s[0], shared_s[-1]])
        (start, end), (first, last) = own.poses(times_s), self.trail.poses(times_s + view.clock_offset_s)
        return compare_motions(
            invert(start) @ end, invert(first) @ last, view.T_target_source, self.source.scale_m
        )


def either_way(
    pair: DrivenPair,
    forward: Callable[[DrivenPair], View | Failure],
    backward: Callable[[DrivenPair], View | Failure],
) -> View | Failure:
    """Either sensor may carry the other: the one in front has mapped what the one behind will see."""
    first = forward(pair)
    if isinstance(first, View):
        return first
    second = backward(pair.inverse()).inverse()
    return second if isinstance(second, View) or second.confidence > first.confidence else first


def _unit(vector: Floats) -> Floats:
    unit: Floats = vector / (np.linalg.norm(vector) + 1e-12)
    return unit


def _floor_normal(cloud: Cloud) -> Floats:
    """Of the largest plane, towards the sensor."""
    surface = cloud.surfaces(cloud.scale_m).support
    floor = surface.points[surface.on_main_plane]
    normal = np.linalg.eigh(np.cov(floor.T))[1][:, 0]
    towards: Floats = -np.sign(normal @ (floor.mean(0) + cloud.centre_m)) * normal
    return towards
