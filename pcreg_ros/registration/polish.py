"""Robust ICP between two surfaces, and the uncertainty of its answer."""

from dataclasses import dataclass

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Indices, Points, Transform, kernel
from pcreg_ros.geometry.surface import Surface
from pcreg_ros.geometry.transforms import apply, perturb
from pcreg_ros.geometry.voxels import spread_indices, thin

MIN_FLATNESS = 0.006  # a plane's variance across itself, over that along itself
ALONG_WEIGHT = 0.02  # sampled points have no twins, so offsets along a surface mostly mislead
RESIDUAL_SPREADS = 6.0  # the robust weight has fallen to a quarter at this many median residuals
DAMPING = 1e-6


@dataclass(frozen=True)
class Stage:
    """Lengths are in voxels of the surfaces."""

    samples: int
    iterations: int
    reach: float  # the farthest partner
    first_width: float  # of the robust kernel, which then narrows to the residuals
    settled: float  # a step this small ends the stage


ROUGH = Stage(samples=300, iterations=12, reach=2.5, first_width=2.0, settled=0.08)
FROM_GUESS = Stage(samples=300, iterations=30, reach=7.0, first_width=6.0, settled=0.08)
FINE = Stage(samples=1200, iterations=10, reach=1.5, first_width=0.4, settled=0.03)


@dataclass(frozen=True)
class Fit:
    T_target_source: Transform
    hessian: Floats
    points: Points  # the source samples that found a partner
    gradients: Floats  # one row for each of them


def polish(source: Surface, target: Surface, T: Transform, stage: Stage, method: str) -> Fit:
    """Gauss-Newton steps from `T`, on samples of the source that lie near the target."""
    voxel_m = source.voxel_m
    reach_m = stage.reach * voxel_m
    chosen = _near_samples(source, target, T, stage.samples, reach_m)
    points, planes = source.points.take(chosen, 0), source.planes(chosen)
    radius_m = float(np.sqrt(np.square(points).sum() / max(len(points), 1))) + voxel_m
    damping = np.diag(np.repeat([DAMPING, DAMPING * radius_m**2], 3))
    width_m = stage.first_width * voxel_m
    for _ in range(stage.iterations):
        partners = target.tree.nearest(apply(T, points), reach_m)
        found = np.flatnonzero(partners >= 0)
        partners = partners[found]
        hessian, gradients, gaps_m = _linearise(
            T,
            points,
            planes,
            found,
            target.points.take(partners, 0),
            target.planes(partners),
            width_m,
            method == "gicp",
        )
        hessian += damping * (1 + hessian[:3, :3].trace())
        if not len(found):
            break
        step = -np.linalg.solve(hessian, gradients.sum(0))
        T = perturb(T, step)
        moved_m = np.linalg.norm(step[:3]) + radius_m * np.linalg.norm(step[3:])
        gaps_m.partition(len(gaps_m) // 2)
        needed_m = max(RESIDUAL_SPREADS * gaps_m[len(gaps_m) // 2], 0.03 * voxel_m)
        if moved_m < stage.settled * voxel_m and width_m < 2 * needed_m:
            break
        width_m = float(min(width_m, max(needed_m, width_m / 2, 2 * moved_m)))
    return Fit(T, hessian, points.take(found, 0), gradients)


def _near_samples(source: Surface, target: Surface, T: Transform, count: int, reach_m: float) -> Indices:
    """Look at more of the source until enough of it is near the target."""
    for looked_at in (3 * count // 2, 16 * count):
        chosen = spread_indices(len(source.points), looked_at)
        near = target.tree.nearest(apply(T, source.points.take(chosen, 0)), reach_m) >= 0
        if 3 * near.sum() >= count or len(chosen) == len(source.points):
            break
    return chosen[near].take(spread_indices(int(near.sum()), count))


def misfit(target: Surface, T: Transform, points: Points) -> float:
    """How far source points lie from the target's planes: a sum that outliers cannot sway."""
    moved = apply(T, thin(points, 400))
    partners = target.tree.nearest(moved, FINE.reach * target.voxel_m)
    offsets = moved - target.points.take(partners, 0)
    gaps = np.abs(np.einsum("ij,ij->i", offsets, target.planes(partners)[:, :3])) / target.voxel_m
    return float(np.where(partners < 0, 0.5, np.minimum(gaps, 0.5)).sum())


@kernel
def _flatness(plane: Floats) -> float:
    """Near 0 for a clean plane. Near 1 for foliage, and for a single scan line, whose normal is a guess."""
    thickness, width, length = plane[3], plane[4] + 1e-20, plane[5] + 1e-20
    return float(min(MIN_FLATNESS + 0.3 * (thickness / width) ** 2 + (0.15 * length / width) ** 4, 1.0))


@kernel
def _linearise(
    T: Transform,
    points: Points,
    planes: Floats,
    found: Indices,
    partners: Points,
    partner_planes: Floats,
    width_m: float,
    gicp: bool,
) -> tuple[Floats, Floats, Floats]:
    """The Hessian, each pair's gradient, and each pair's gap along its normal.

    GICP weighs an offset by the inverse of the two planes' summed covariances. That inverse is
    large along the mean of their normals, and is taken as a small constant in the other two directions.
    """
    hessian, gradients, gaps_m = np.zeros((6, 6)), np.zeros((len(found), 6)), np.empty(len(found))
    arm, offset, n, row = np.empty(3), np.empty(3), np.empty(3), np.empty(6)
    for pair in range(len(found)):
        p, plane, m = points[found[pair]], planes[found[pair]], partner_planes[pair]
        for a in range(3):
            arm[a] = T[a, 0] * p[0] + T[a, 1] * p[1] + T[a, 2] * p[2]
            offset[a] = arm[a] + T[a, 3] - partners[pair, a]
            n[a] = T[a, 0] * plane[0] + T[a, 1] * plane[1] + T[a, 2] * plane[2] if gicp else m[a]
        cosine = n[0] * m[0] + n[1] * m[1] + n[2] * m[2]
        sign = 1.0 if cosine >= 0 else -1.0
        flatness = (_flatness(plane) + _flatness(m)) / 2
        for a in range(3):
            n[a] = sign * n[a] + m[a]
        norm = np.sqrt(n[0] ** 2 + n[1] ** 2 + n[2] ** 2)
        gap = (n[0] * offset[0] + n[1] * offset[1] + n[2] * offset[2]) / norm
        gaps_m[pair] = abs(gap)
        weight = 1 / (1 + (gap / width_m) ** 2) ** 2
        across = 1 / (2 - (1 - flatness) * (1 + min(abs(cosine), 1.0)))
        for term in range(4 if gicp else 1):
            for a in range(3):
                row[a] = n[a] / norm if term == 0 else 1.0 * (term == a + 1)
            row[3] = arm[1] * row[2] - arm[2] * row[1]
            row[4] = arm[2] * row[0] - arm[0] * row[2]
            row[5] = arm[0] * row[1] - arm[1] * row[0]
            scale = weight * (across if term == 0 else ALONG_WEIGHT)
            residual = row[0] * offset[0] + row[1] * offset[1] + row[2] * offset[2]
            for a in range(6):
                gradients[pair, a] += scale * residual * row[a]
                for b in range(6):
                    hessian[a, b] += scale * row[a] * row[b]
    return hessian, gradients, gaps_m
