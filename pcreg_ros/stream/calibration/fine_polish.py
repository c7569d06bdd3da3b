"""The last polish of a mounting, at the data's own resolution: many sweeps against one surface.

Sweep k lies at A(t_k + offset) T in the surface's frame, where A is the pose of the sensor that saw the
surface. ICP's derivatives by that pose are chained to the six of T and to the offset between the clocks.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Mask, Points, Transform, dots
from pcreg_ros.geometry.planes import Planes
from pcreg_ros.geometry.surface import Surface
from pcreg_ros.geometry.transforms import apply, perturb, turn_both
from pcreg_ros.registration.icp import Fit, Pairs, Schedule, Step, near_samples
from pcreg_ros.registration.verify.covariance import sandwich_covariance
from pcreg_ros.registration.verify.stiffness import Stiffness

OFFSET_DEVIATION_S = 0.05  # a loose prior, which keeps an offset that nothing measures where it is
NOISE = 0.3  # in voxels: weighs that prior against the gaps
SPREAD = 6.0  # on the sandwich covariance, so that its 95% region holds on simulated rigs
MIN_PAIRS = 100
TOUCHING = 0.5  # in voxels


@dataclass(frozen=True)
class Scenery:
    """What the one sensor saw."""

    surface: Surface
    origins_m: Points | None  # for each of its points, where it was seen from
    poses: Callable[[float], Floats]  # for a clock offset: that sensor's at each of the other's sweeps


@dataclass(frozen=True)
class Shot:
    """One sweep of the other sensor, in its own frame."""

    surface: Surface
    twist: Floats


@dataclass(frozen=True)
class Polished:
    T: Transform
    clock_offset_s: float
    covariance: Floats  # (7, 7): of the pose, and of the offset
    stiffness: Stiffness  # along the axes of the sensor that saw the scenery
    fitness: float  # the share of the samples in reach that touch the surface
    skew: float  # the share of the misfit that goes if each point's time follows its bearing


@dataclass(frozen=True)
class _Terms:
    rows: Floats  # (8, terms, pairs), as `Step` takes them
    strengths: Floats
    points: Points  # in the surface's frame
    arms: Floats  # the rest are along the axes of the sensor that saw the scenery
    normals: Floats
    other_normals: Floats
    rays: Floats  # (pairs, 6): each sensor's unit line of sight, in its own frame

    @classmethod
    def joined(cls, parts: list["_Terms"]) -> "_Terms":
        rows, strengths, *others = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(np.concatenate(rows, -1), np.concatenate(strengths, -1), *map(np.concatenate, others))


def polish(
    scenery: Scenery, shots: list[Shot], T: Transform, offset_s: float, schedule: Schedule
) -> Polished | None:
    """None if too little of the two lies near each other."""
    voxel_m, first_offset_s = scenery.surface.voxel_m, offset_s
    reach_m, width_m = schedule.reach * voxel_m, schedule.first_width * voxel_m
    samples = []
    for shot, T_surface_carrier in zip(shots, scenery.poses(offset_s), strict=True):
        count = schedule.samples // len(shots)
        chosen = near_samples(shot.surface, scenery.surface, T_surface_carrier @ T, count, reach_m)
        samples.append((shot.surface.points.take(chosen, 0), shot.surface.planes(chosen)))
    prior = np.zeros((8, 7))
    prior[6, 6] = (NOISE * voxel_m / OFFSET_DEVIATION_S) ** 2
    for _ in range(schedule.rounds):
        sweeps = zip(shots, samples, scenery.poses(offset_s), strict=True)
        terms = _Terms.joined([_terms(scenery, shot, *own, A, T, reach_m) for shot, own, A in sweeps])
        if len(terms.points) < MIN_PAIRS:
            return None
        radius_m = float(np.sqrt(dots(terms.arms, terms.arms).mean()))
        prior[7, 6] = prior[6, 6] * (offset_s - first_offset_s)
        step = Step.of(terms.rows, terms.strengths, prior, width_m, radius_m, voxel_m)
        T, offset_s, width_m = perturb(T, step.change[:6]), offset_s + step.change[6], step.width_m
        if step.is_last(schedule.settled * voxel_m):
            break
    touching = np.abs(terms.rows[7, 0]) < TOUCHING * voxel_m
    stiffness = Stiffness.of(
        terms.arms[touching], terms.normals[touching], terms.other_normals[touching], np.eye(6), voxel_m
    )
    fit = Fit(T, step.hessian + prior[:7], terms.points, np.einsum("atp,tp->pa", terms.rows[:7], step.pulls))
    covariance = SPREAD * sandwich_covariance(fit, voxel_m)
    # A prior has no scatter, so the sandwich would take an offset that only it holds for an exact one.
    by_prior = np.linalg.inv(fit.hessian)[6] * prior[6, 6] * OFFSET_DEVIATION_S
    return Polished(
        T,
        float(offset_s),
        covariance + np.outer(by_prior, by_prior),
        stiffness,
        float(touching.mean()),
        _skew(terms, touching),
    )


def _skew(terms: _Terms, touching: Mask) -> float:
    """By least squares with further unknowns: each is a clock offset that varies round one sensor."""
    rows, weights = terms.rows[:, 0, touching].T, np.sqrt(terms.strengths[0, touching])[:, None]
    rigid_rows, gaps_m = weights * rows[:, :7], weights[:, 0] * rows[:, 7]
    skewed_rows = np.hstack([rigid_rows, rigid_rows[:, 6:] * terms.rays[touching]])
    without, with_skew = (
        np.square(gaps_m - columns @ np.linalg.lstsq(columns, gaps_m, rcond=None)[0]).sum()
        for columns in (rigid_rows, skewed_rows)
    )
    return float(1 - with_skew / without) if without else 0.0


def _terms(
    scenery: Scenery,
    shot: Shot,
    points: Points,
    planes: Planes,
    T_surface_carrier: Transform,
    T: Transform,
    reach_m: float,
) -> _Terms:
    T_surface_sensor = T_surface_carrier @ T
    pairs = Pairs.of(points, planes, scenery.surface, T_surface_sensor, reach_m, gicp=True)
    own = points.take(pairs.found, 0)
    placed, normals = apply(T_surface_sensor, own), pairs.partner_planes.normals
    kept, own_rays = np.ones(len(own), bool), placed - T_surface_sensor[:3, 3].astype(np.float32)
    other_rays = own_rays
    if scenery.origins_m is not None:  # the two sides of a pole or a sign are not one surface
        other_rays = placed - scenery.origins_m.take(pairs.partners, 0)
        for facing in (normals, planes.normals[pairs.found] @ T_surface_sensor[:3, :3].T.astype(np.float32)):
            kept &= dots(facing, other_rays) * dots(facing, own_rays) > 0
    rays = [_unit(own), _unit(other_rays @ T_surface_carrier[:3, :3])]
    by_unknown = np.zeros((8, 7), np.float32)  # the type that `Step` is compiled for
    by_unknown[:6, :6] = turn_both(T_surface_carrier).T
    by_unknown[6, :6], by_unknown[7, 6] = turn_both(T_surface_sensor) @ shot.twist, 1
    own_normals = planes.normals[pairs.found][kept] @ T[:3, :3].T
    other_normals = normals[kept] @ T_surface_carrier[:3, :3]
    return _Terms(
        np.tensordot(by_unknown, pairs.rows[..., kept], 1),
        pairs.strengths.compress(kept, 1),
        placed[kept],
        own[kept] @ T[:3, :3].T,
        own_normals * np.sign(dots(own_normals, other_normals))[:, None],
        other_normals,
        np.hstack(rays)[kept],
    )


def _unit(rays: Floats) -> Floats:
    unit: Floats = rays / (np.sqrt(dots(rays, rays))[:, None] + 1e-12)
    return unit
