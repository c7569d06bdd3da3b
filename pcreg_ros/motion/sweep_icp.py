"""The engine's ICP for a sensor that moves: it finds the pose, velocity and acceleration at mid-sweep.

A point measured t later has the pose's derivatives times t for the velocity, and times t^2 / 2 for the
acceleration. The filter's prediction is a prior on all three, so this is an iterated Kalman update.
"""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Indices, Mask, Transform
from pcreg_ros.geometry.planes import Planes
from pcreg_ros.geometry.statistics import count
from pcreg_ros.geometry.surface import Surface
from pcreg_ros.geometry.transforms import turn_both
from pcreg_ros.motion.kinematics import ESTIMATED, Kinematics
from pcreg_ros.motion.local_map import Keyframe
from pcreg_ros.motion.sweep import Sweep
from pcreg_ros.motion.velocity import Velocity
from pcreg_ros.motion.weak_motions import WeakMotions
from pcreg_ros.registration.icp import Pairs, Step
from pcreg_ros.registration.samples import trusted_planes

SAMPLES = 1500
ROUNDS = 15
# In voxels.
MIN_WIDTH, MAX_WIDTH = 0.5, 8.0  # of the kernel at first: twice the prediction's deviation, within these
MIN_REACH = 1.5
SETTLED = 0.03
ON_SURFACE = 0.4
FIRST_NOISE, MIN_NOISE = 0.1, 0.01
CORRELATION = 6.0  # neighbouring samples share their errors, so about this many count as one
MIN_HOLDING = 4  # samples that plainly face a motion; with fewer it is free
MAX_ROUGHNESS = 0.45
MIN_FOLIAGE_SHARE = 0.15  # of the rough samples face a motion: half do in foliage, and few along a corner
CORNER_WEIGHT = 0.1
MIN_TELLING = 20  # with fewer, the share of them that fits says little


class Target(Protocol):
    @property
    def surface(self) -> Surface: ...

    def centred(self, T_map_sensor: Transform, /) -> Transform:
        """The same pose in the surface's coordinates."""


@dataclass(frozen=True)
class SweepFit:
    state: Kinematics
    keyframe: Keyframe
    fitness: float  # the share of the samples that lie on the map
    telling_fitness: float  # the least such share off the floor, or among those that hold a weak motion
    rmse_m: float
    unconstrained: Floats  # rows, as the filter's pose errors are


@dataclass(frozen=True)
class Solution:
    state: Kinematics
    touching: Mask  # for each sample
    rmse_m: float


class SweepIcp:
    def __init__(self, sweep: Sweep, velocity: Velocity, voxel_m: float) -> None:
        """Voxelises the sweep, deskewed by a first estimate of its velocity."""
        self._cloud, self._first_velocity = sweep.cloud, velocity
        points = sweep.cloud.sensor_points
        offsets_s = np.zeros(len(points), np.float32)
        if sweep.offsets_s is not None:
            offsets_s = sweep.offsets_s - np.float32(sweep.middle_s)
            points = velocity.deskew(points, offsets_s)
        self.surface = Surface(points, voxel_m)
        self._offsets_s = offsets_s.take(self.surface.firsts)
        self._radius_m = sweep.cloud.radius_m / 2  # of a usual point

    def keyframe(self, state: Kinematics) -> Keyframe:
        return Keyframe(self._correction(state).deskew(self.surface.points, self._offsets_s), state.T)

    def fit(self, predicted: Kinematics, local_map: Target) -> SweepFit:
        """Motions that the scene leaves free are left as predicted."""
        samples = self.surface.sample(SAMPLES)
        planes, to_map = self.surface.planes(samples), predicted.T[:3, :3].T.astype(np.float32)
        arms_m = self.surface.points.take(samples, 0) @ to_map
        is_surface = self._is_surface(samples, planes)
        weak = WeakMotions.of(arms_m, planes.normals @ to_map, is_surface, self.surface.voxel_m)
        holding = _holding(weak.facing, is_surface & (planes.roughness > MAX_ROUGHNESS))
        speaking = weak.facing & (holding.sum(1, keepdims=True) >= MIN_HOLDING)
        solution = self._solve(predicted, local_map, samples, replace(weak, facing=speaking))
        touching = solution.touching
        held = (holding * (speaking & touching)).sum(1)
        telling = [~self.surface.on_main_plane[samples], *speaking[speaking.sum(1) >= MIN_TELLING]]
        return SweepFit(
            solution.state,
            self.keyframe(solution.state),
            fitness=count(touching) / len(samples),
            telling_fitness=min(count(touching & among) / max(count(among), 1) for among in telling),
            rmse_m=solution.rmse_m,
            unconstrained=weak.motions[held < MIN_HOLDING],
        )

    def _is_surface(self, samples: Indices, planes: Planes) -> Mask:
        """Not a figment of the scan pattern, which would move with the sensor."""
        returns = self._cloud.points.take(self.surface.firsts[samples], 0)
        return planes.is_wide & trusted_planes(
            returns, planes, self._cloud.viewpoint, 2 * self.surface.voxel_m
        )

    def _correction(self, state: Kinematics) -> Velocity:
        first = self._first_velocity
        return Velocity(state.twist - first.twist, state.acceleration - first.acceleration)

    def _solve(
        self, predicted: Kinematics, local_map: Target, samples: Indices, weak: WeakMotions
    ) -> Solution:
        voxel_m, planes = self.surface.voxel_m, self.surface.planes(samples)
        skewed, offsets_s = self.surface.points.take(samples, 0), self._offsets_s.take(samples)
        information = np.linalg.inv(predicted.covariance[ESTIMATED, ESTIMATED])
        deviation_m = predicted.pose.deviation_m(self._radius_m)
        width_m = float(np.clip(2 * deviation_m, MIN_WIDTH * voxel_m, MAX_WIDTH * voxel_m))
        state, variance = predicted, (FIRST_NOISE * voxel_m) ** 2
        for _ in range(ROUNDS):
            points, T = self._correction(state).deskew(skewed, offsets_s), local_map.centred(state.T)
            reach_m = max(width_m, MIN_REACH * voxel_m)
            pairs = Pairs.of(points, planes, local_map.surface, T, reach_m, gicp=True)
            by_pose = weak.silenced(pairs.rows[:6, 0], weak.facing[:, pairs.found])
            rows = _timed_rows(by_pose, pairs.rows[6, 0], turn_both(T), offsets_s.take(pairs.found))
            prior = CORRELATION * variance * np.vstack([information, information @ state.minus(predicted)])
            step = Step.of(rows, pairs.strengths[:1], prior, width_m, self._radius_m, voxel_m)
            state, width_m = state.changed(step.change), step.width_m
            gaps_m = rows[-1, 0] + step.change @ rows[:-1, 0]
            variance = float(step.pulls[0] @ gaps_m) / max(len(gaps_m), 1) + (MIN_NOISE * voxel_m) ** 2
            if step.is_last(SETTLED * voxel_m):
                break
        near, touching = np.abs(gaps_m) < ON_SURFACE * voxel_m, np.zeros(len(samples), bool)
        touching[pairs.found[near]] = True
        rmse_m = float(np.sqrt(np.square(gaps_m[near]).sum() / max(count(near), 1)))
        return Solution(state.informed(step.hessian / (CORRELATION * variance)), touching, rmse_m)


def _holding(facing: Mask, rough: Mask) -> Floats:
    """How much each sample counts for each motion. In a corner, a normal may point any way."""
    is_foliage = (facing & rough).sum(1, keepdims=True) >= MIN_FOLIAGE_SHARE * count(rough)
    return np.where(rough & ~is_foliage, CORNER_WEIGHT, 1.0) * facing


def _timed_rows(by_pose: Floats, gaps_m: Floats, to_map: Floats, offsets_s: Floats) -> Floats:
    """(19, 1, pairs). Only gaps along the normals count: others would pull scan line onto scan line."""
    by_twist = to_map.T @ by_pose * offsets_s
    return np.vstack([by_pose, by_twist, by_twist * offsets_s / 2, gaps_m])[:, None]
