"""What the dense clouds say about one pose. Distances are in scales unless named otherwise."""

from dataclasses import dataclass

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Mask, Points, Transform
from pcreg_ros.geometry.transforms import apply, invert
from pcreg_ros.geometry.voxels import spread_indices
from pcreg_ros.registration.cloud import Cloud
from pcreg_ros.registration.pair import Pair

SAMPLES = 500
REACH = 1.5
ON_SURFACE = 0.2
TIGHT = 0.06
PARALLEL_COSINE = 0.85
FREE_SPACE_MARGIN = 0.5
# A neighbourhood that is thin or stretched is a scan line, whose normal says little.
MIN_WIDTH = 0.5  # of its own length
MAX_LENGTH = 1.25  # of the median length
ROUGH = 0.3  # thickness over width


@dataclass(frozen=True)
class Contact:
    """Samples of one cloud, moved into the other's frame, beside their nearest points there."""

    points: Points
    normals: Points
    other_normals: Points  # signed to agree with `normals`
    gaps: Floats  # along the other's normal
    facing: Mask  # over the other's surface, not beyond its edge
    touching: Mask
    well_sampled: Mask
    parallel: Mask
    detailed: Mask  # either neighbourhood is an edge, a corner or clutter
    alike: Mask
    within_noise: Mask
    violations: int

    @classmethod
    def of(cls, own: Cloud, other: Cloud, T_other_own: Transform, scale_m: float) -> "Contact":
        surface, other_surface = own.surfaces(scale_m).support, other.surfaces(scale_m).support
        chosen = spread_indices(len(surface.points), SAMPLES)
        points = apply(T_other_own, surface.points.take(chosen, 0))
        partners = other_surface.tree.nearest(points, REACH * scale_m)
        planes, other_planes = surface.planes(chosen), other_surface.planes(partners)
        normals = planes.normals @ T_other_own[:3, :3].T.astype(np.float32)
        cosines = np.einsum("ij,ij->i", normals, other_planes.normals)
        offsets_m = points - other_surface.points.take(partners, 0)
        gaps_m = np.abs(np.einsum("ij,ij->i", offsets_m, other_planes.normals))
        facing = (partners >= 0) & (
            np.einsum("ij,ij->i", offsets_m, offsets_m) - gaps_m**2 < other_planes.length_m**2
        )
        roughness = np.stack([p.thickness_m / (p.width_m + 1e-20) for p in (planes, other_planes)])
        spread = np.stack(
            [
                (p.width_m > MIN_WIDTH * p.length_m) & (p.length_m < MAX_LENGTH * _median(p.length_m))
                for p in (planes, other_planes)
            ]
        ).all(0)
        touching = facing & (gaps_m < ON_SURFACE * scale_m + other_planes.thickness_m)
        solid = (roughness[0] < 2 * ROUGH) & (
            planes.length_m < 2 * _median(planes.length_m)
        )  # not dust or ghosts
        return cls(
            points,
            normals,
            other_planes.normals * np.sign(cosines)[:, None],
            gaps_m / scale_m,
            facing,
            touching,
            well_sampled=np.asarray(spread),
            parallel=np.abs(cosines) > PARALLEL_COSINE,
            detailed=roughness.max(0) > ROUGH,
            alike=roughness.min(0) > 0.5 * roughness.max(0),
            within_noise=gaps_m < planes.thickness_m + other_planes.thickness_m + 0.01 * scale_m,
            violations=other.free_space(scale_m).violations(points[solid], FREE_SPACE_MARGIN * scale_m),
        )


@dataclass(frozen=True)
class Features:
    """What the classifier weighs."""

    most_overlap: float
    least_overlap: float
    contact: float
    tightness: float
    within_noise: float
    free_space_both: float
    upright_contact: float
    detail: float
    free_space: float
    viewpoints: float
    stiffness: float
    smoothness: float


@dataclass(frozen=True)
class Evidence:
    fitness: float
    overlap: float
    rmse_m: float
    parallel_share: float  # of the touching points, those whose normals agree
    stiffness: Floats  # (6,) ascending: the share of each motion that the surfaces resist
    motions: Floats  # (6, 6) unit rows: the shift of the overlap's centre, and the turn about it
    features: Features


def fit_samples(cloud: Cloud, scale_m: float) -> None:
    """Work out ahead what evidence needs of one cloud alone, so that two can be done side by side."""
    support = cloud.surfaces(scale_m).support
    support.planes(spread_indices(len(support.points), SAMPLES))
    cloud.free_space(scale_m)


def count(mask: Mask) -> int:
    return int(np.count_nonzero(mask))


def _median(values: Floats) -> float:
    """Without the overhead of numpy's, which outweighs the work on so few values."""
    return float(np.sort(values)[len(values) // 2])


def _odds(good: float, bad: float) -> float:
    return float(np.log((good + 2) / (bad + 2)))


def gather(pair: Pair, T: Transform) -> Evidence:
    forward = Contact.of(pair.source, pair.target, T, pair.scale_m)
    backward = Contact.of(pair.target, pair.source, invert(T), pair.scale_m)

    touching = np.concatenate([forward.touching, backward.touching])
    facing = np.concatenate([forward.facing, backward.facing])
    parallel = np.concatenate([forward.parallel, backward.parallel])
    detailed = np.concatenate([forward.detailed, backward.detailed])
    well_sampled = np.concatenate([forward.well_sampled, backward.well_sampled])
    alike = np.concatenate([forward.alike, backward.alike])
    within_noise = np.concatenate([forward.within_noise, backward.within_noise])
    gaps = np.concatenate([forward.gaps, backward.gaps])
    shares = float(forward.touching.mean()), float(backward.touching.mean())
    rotation = T[:3, :3]
    points = np.concatenate([forward.points, apply(T, backward.points)])
    normals = np.concatenate([forward.normals, backward.normals @ rotation.T])
    other_normals = np.concatenate([forward.other_normals, backward.other_normals @ rotation.T])
    agreeing = touching & parallel
    holding = agreeing & well_sampled
    stiffness, motions = _stiffness(points[holding], normals[holding], other_normals[holding], pair.scale_m)
    # Floors and roads fit each other at many wrong poses, so the rest is counted by itself too.
    main_normal = np.linalg.eigh(normals[agreeing].T @ normals[agreeing])[1][:, -1]
    upright = facing & (np.abs(normals @ main_normal) < 0.7)
    fine_detail = agreeing & detailed & alike
    violations = forward.violations + backward.violations
    viewpoints = sum(cloud.free_space(pair.scale_m).has_viewpoint for cloud in (pair.source, pair.target))
    features = Features(
        most_overlap=float(np.log(max(shares) + 0.01)),
        least_overlap=float(np.log(min(shares) + 0.01)),
        contact=_odds(count(touching), count(facing & ~touching)),
        tightness=_odds(count(facing & (gaps < TIGHT)), count(facing & (gaps >= TIGHT))),
        within_noise=_odds(count(facing & within_noise), count(facing & ~within_noise)),
        free_space_both=float(
            -np.log1p(60 * min(forward.violations, backward.violations) / (count(touching) + 10))
        ),
        upright_contact=_odds(count(upright & agreeing), count(upright & ~agreeing)),
        detail=_odds(count(fine_detail), 0),
        free_space=float(-np.log1p(30 * violations / (count(touching) + 10))),
        viewpoints=float(viewpoints),
        stiffness=_odds(max(stiffness[0], 0) * count(holding) * 4, 0),
        smoothness=_odds(count(~detailed), count(detailed)),
    )
    rmse_m = pair.scale_m * float(np.sqrt(np.square(gaps[touching]).sum() / max(count(touching), 1)))
    return Evidence(
        shares[0],
        max(shares),
        rmse_m,
        count(agreeing) / max(count(touching), 1),
        stiffness,
        motions,
        features,
    )


def _stiffness(
    points: Points, normals: Points, other_normals: Points, scale_m: float
) -> tuple[Floats, Floats]:
    """For the six principal motions: squared movement across the surfaces over all squared movement.

    Each product takes one normal from either cloud, so their independent noise adds nothing.
    """
    if len(points) < 6:
        return np.zeros(6), np.eye(6)
    arms = points - points.mean(0)
    rows, other_rows = (np.hstack([n, np.cross(arms, n)]) for n in (normals, other_normals))
    resisted = rows.T @ other_rows / len(arms)
    spread = arms.T @ arms / len(arms)
    moved = np.eye(6)
    moved[3:, 3:] = (spread.trace() + scale_m**2) * np.eye(3) - spread
    whiten = np.linalg.inv(np.linalg.cholesky(moved))
    stiffness, vectors = np.linalg.eigh(whiten @ (resisted + resisted.T) @ whiten.T / 2)
    motions = vectors.T @ whiten
    motions[:, 3:] *= np.sqrt(spread.trace() + scale_m**2)
    return stiffness, motions / np.linalg.norm(motions, axis=1, keepdims=True)
