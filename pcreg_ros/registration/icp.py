"""Robust ICP between two surfaces: point to plane, or plane to plane (GICP).

It minimises the sum of w rho(r), for residuals r along the normals and the Geman-McClure kernel
rho(r) = r^2 / (1 + r^2 / width^2), by Gauss-Newton steps with iterative reweighting. The width narrows
as the pose settles, which is graduated non-convexity. Steps are those of `transforms.perturb`.
"""

from dataclasses import dataclass

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Indices, Points, Transform, dots, kernel
from pcreg_ros.geometry.planes import LENGTH, THICKNESS, WIDTH, Planes
from pcreg_ros.geometry.statistics import median
from pcreg_ros.geometry.surface import Surface
from pcreg_ros.geometry.transforms import apply, perturb
from pcreg_ros.geometry.voxels import spread_indices, thin

MIN_FLATNESS = 0.006  # a plane's variance across itself, over that along itself
ALONG_WEIGHT = 0.001  # offsets along a surface mostly mislead: they pull scan line onto scan line
ROUGH_ALONG_WEIGHT = 0.5  # in foliage, which has no surface, they count as much as the gap
RESIDUAL_SPREADS = 6.0  # the robust weight has fallen to a quarter at this many median residuals
DAMPING = 1e-6  # keeps a motion that nothing resists at zero
REWEIGHTINGS = 3  # far cheaper than finding partners again
MEDIAN_SAMPLES = 200  # its cost grows with the square
NEAR_REACHES = 1.5  # samples this far off may come into reach
NO_PRIOR = np.zeros((7, 6))
AXES = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))


@dataclass(frozen=True)
class Schedule:
    """Lengths are in voxels of the surfaces."""

    samples: int
    rounds: int
    reach: float  # the farthest partner
    first_width: float  # of the robust kernel, which then narrows to the residuals
    settled: float  # a step this small would change few partners, and ends it
    spreads: float = RESIDUAL_SPREADS


ROUGH = Schedule(samples=300, rounds=8, reach=2.5, first_width=2.0, settled=0.25)
FROM_PRIOR = Schedule(samples=300, rounds=20, reach=7.0, first_width=6.0, settled=0.25)
IN_PLACE = Schedule(samples=300, rounds=4, reach=1.5, first_width=0.3, settled=0.25)
FROM_SLIDE = Schedule(samples=300, rounds=6, reach=2.0, first_width=0.8, settled=0.15)
# A narrower kernel would throw away much of what clean clouds say.
FINE = Schedule(samples=2400, rounds=12, reach=1.5, first_width=1.0, settled=0.08, spreads=12.0)


@dataclass(frozen=True)
class Fit:
    T_target_source: Transform
    hessian: Floats
    points: Points  # the source samples that found a partner
    gradients: Floats  # one row for each of them


@dataclass(frozen=True)
class Pairs:
    """Samples of the source with their partners in the target."""

    found: Indices  # among the samples
    partners: Indices  # among the target's points
    partner_planes: Planes
    rows: Floats  # as `linearise` gives them, and the strengths too
    strengths: Floats

    @classmethod
    def of(
        cls, points: Points, planes: Planes, target: Surface, T: Transform, reach_m: float, gicp: bool
    ) -> "Pairs":
        partners = target.partners(apply(T, points), planes, reach_m)
        found = np.flatnonzero(partners >= 0)
        ends, end_planes = target.points.take(partners[found], 0), target.planes(partners[found])
        rows, strengths = linearise(T, points, planes.rows, found, ends, end_planes.rows, gicp)
        return cls(found, partners[found], end_planes, rows, strengths)


@dataclass(frozen=True)
class Step:
    change: Floats  # of the pose, and of any further unknowns that the rows have derivatives for
    hessian: Floats  # without the prior's
    pulls: Floats  # the weighted residuals
    width_m: float  # of the kernel
    needed_width_m: float
    travel_m: float

    @classmethod
    def of(
        cls,
        rows: Floats,
        strengths: Floats,
        prior: Floats,
        width_m: float,
        radius_m: float,
        voxel_m: float,
        spreads: float = RESIDUAL_SPREADS,
    ) -> "Step":
        """`prior` is a quadratic cost on the change: its Hessian, with its gradient as one more row."""
        return cls(*_robust_step(rows, strengths, prior, width_m, radius_m, voxel_m, spreads))

    def is_last(self, settled_m: float) -> bool:
        return self.travel_m < settled_m and self.width_m < 2 * self.needed_width_m


def icp(source: Surface, target: Surface, T: Transform, schedule: Schedule, method: str) -> Fit:
    chosen = near_samples(source, target, T, schedule.samples, schedule.reach * source.voxel_m)
    return icp_of_samples(source, chosen, target, T, schedule, method)


def icp_of_samples(
    source: Surface, chosen: Indices, target: Surface, T: Transform, schedule: Schedule, method: str
) -> Fit:
    """Each round pairs samples of the source with the target, and solves for the best small motion."""
    voxel_m = source.voxel_m
    reach_m, width_m = schedule.reach * voxel_m, schedule.first_width * voxel_m
    points, planes = source.points.take(chosen, 0), source.planes(chosen)
    radius_m = float(np.sqrt(np.square(points).sum() / max(len(points), 1))) + voxel_m
    for _ in range(schedule.rounds):
        pairs = Pairs.of(points, planes, target, T, reach_m, method == "gicp")
        step = Step.of(pairs.rows, pairs.strengths, NO_PRIOR, width_m, radius_m, voxel_m, schedule.spreads)
        T, width_m = perturb(T, step.change), step.width_m
        if step.is_last(schedule.settled * voxel_m):
            break
    return Fit(
        T, step.hessian, points.take(pairs.found, 0), np.einsum("atp,tp->pa", pairs.rows[:6], step.pulls)
    )


def first_samples(source: Surface, count: int) -> Indices:
    """Enough to leave `count` if a third of the source is out of the target's reach."""
    return source.sample(3 * count // 2)


def near_samples(source: Surface, target: Surface, T: Transform, count: int, reach_m: float) -> Indices:
    """Looks at more of the source if too little of it is near the target."""

    def near(chosen: Indices) -> Indices:
        partners = target.tree.nearest(apply(T, source.points.take(chosen, 0)), NEAR_REACHES * reach_m)
        return chosen[partners >= 0]

    found = near(first_samples(source, count))
    if 3 * len(found) < count:
        found = near(source.sample(16 * count))
    return found[spread_indices(len(found), count)]


def misfit(target: Surface, T: Transform, points: Points) -> float:
    """How far source points lie from the target's planes: a sum that outliers cannot sway."""
    moved = apply(T, thin(points, 400))
    partners = target.tree.nearest(moved, FINE.reach * target.voxel_m)
    offsets = moved - target.points.take(partners, 0)
    gaps = np.abs(dots(offsets, target.planes(partners).normals)) / target.voxel_m
    return float(np.where(partners < 0, 0.5, np.minimum(gaps, 0.5)).sum())


@kernel
def _flatness(plane: Floats) -> float:
    """Near 0 for a clean plane. Near 1 for foliage, and for a single scan line, whose normal is a guess."""
    thickness, width, length = plane[THICKNESS], plane[WIDTH] + 1e-20, plane[LENGTH] + 1e-20
    return float(min(MIN_FLATNESS + 0.3 * (thickness / width) ** 2 + (0.15 * length / width) ** 4, 1.0))


@kernel
def linearise(
    T: Transform,
    points: Points,
    planes: Floats,
    found: Indices,
    partners: Points,
    partner_planes: Floats,
    gicp: bool,
) -> tuple[Floats, Floats]:
    """Rows (7, terms, pairs) of a residual's six derivatives and its value, and each row's weight.

    The first term is the gap along the normal. GICP weighs an offset by the inverse of the two planes'
    summed covariances, which is large along the mean of their normals; three more terms, along the
    axes, give it a small constant in the other directions.
    """
    terms = 4 if gicp else 1
    rows, strengths = np.empty((7, terms, len(found))), np.empty((terms, len(found)))
    arm, offset, n = np.empty(3), np.empty(3), np.empty(3)
    for pair in range(len(found)):
        p, plane, m = points[found[pair]], planes[found[pair]], partner_planes[pair]
        for a in range(3):
            arm[a] = T[a, 0] * p[0] + T[a, 1] * p[1] + T[a, 2] * p[2]
            offset[a] = arm[a] + T[a, 3] - partners[pair, a]
            n[a] = T[a, 0] * plane[0] + T[a, 1] * plane[1] + T[a, 2] * plane[2] if gicp else m[a]
        cosine = n[0] * m[0] + n[1] * m[1] + n[2] * m[2]
        sign = 1.0 if cosine >= 0 else -1.0
        flatness = (_flatness(plane) + _flatness(m)) / 2
        strengths[0, pair] = 1 / (2 - (1 - flatness) * (1 + min(abs(cosine), 1.0)))
        roughness = min(plane[THICKNESS] / (plane[LENGTH] + 1e-20), m[THICKNESS] / (m[LENGTH] + 1e-20))
        strengths[1:, pair] = ALONG_WEIGHT + ROUGH_ALONG_WEIGHT * min(2 * roughness, 1.0) ** 4
        x, y, z = sign * n[0] + m[0], sign * n[1] + m[1], sign * n[2] + m[2]
        norm = np.sqrt(x * x + y * y + z * z)
        x, y, z = x / norm, y / norm, z / norm
        for term in range(terms):
            if term > 0:
                x, y, z = AXES[term - 1]
            rows[0, term, pair], rows[1, term, pair], rows[2, term, pair] = x, y, z
            rows[3, term, pair] = arm[1] * z - arm[2] * y
            rows[4, term, pair] = arm[2] * x - arm[0] * z
            rows[5, term, pair] = arm[0] * y - arm[1] * x
            rows[6, term, pair] = x * offset[0] + y * offset[1] + z * offset[2]
    return rows, strengths


@kernel
def _travel_m(step: Floats, radius_m: float) -> float:
    shift, turn = step[0] ** 2 + step[1] ** 2 + step[2] ** 2, step[3] ** 2 + step[4] ** 2 + step[5] ** 2
    return float(np.sqrt(shift) + radius_m * np.sqrt(turn))


@kernel
def _robust_step(
    rows: Floats,
    strengths: Floats,
    prior: Floats,
    width_m: float,
    radius_m: float,
    voxel_m: float,
    spreads: float,
) -> tuple[Floats, Floats, Floats, float, float, float]:
    """The fields of `Step`, by reweighted least squares with a kernel that narrows as the step settles."""
    (terms, pairs), unknowns = strengths.shape, len(rows) - 1
    columns = rows.reshape(unknowns + 1, terms * pairs)
    residuals, weights = columns[unknowns].copy(), np.empty(terms * pairs)
    step, hessian, gradient = np.zeros(unknowns), np.empty((unknowns, unknowns)), np.empty(unknowns)
    for _ in range(REWEIGHTINGS):
        for term in range(terms):
            for pair in range(pairs):
                weights[term * pairs + pair] = (
                    strengths[term, pair] / (1 + (residuals[pair] / width_m) ** 2) ** 2
                )
        for a in range(unknowns):
            gradient[a] = _weighted_dot(weights, columns[a], residuals) + prior[unknowns, a]
            for b in range(unknowns):
                gradient[a] += prior[a, b] * step[b]
            for b in range(a + 1):
                hessian[a, b] = hessian[b, a] = _weighted_dot(weights, columns[a], columns[b])
        damping = DAMPING * (1 + hessian[0, 0] + hessian[1, 1] + hessian[2, 2])
        for a in range(6):
            hessian[a, a] += damping * (radius_m**2 if a >= 3 else 1.0)
        change = np.linalg.solve(hessian + prior[:unknowns], gradient)
        for a in range(unknowns):
            step[a] -= change[a]
            for i in range(len(residuals)):
                residuals[i] -= change[a] * columns[a, i]
        gaps_m = np.abs(residuals[: pairs : 1 + pairs // MEDIAN_SAMPLES])
        needed_m = max(spreads * median(gaps_m), 0.03 * voxel_m)
        width_m = min(width_m, max(needed_m, width_m / 2, 2 * _travel_m(step, radius_m)))
    pulls = (weights * residuals).reshape(terms, pairs)
    return step, hessian, pulls, width_m, needed_m, _travel_m(step, radius_m)


@kernel
def _weighted_dot(weights: Floats, a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(weights)):
        total += weights[i] * a[i] * b[i]
    return total
