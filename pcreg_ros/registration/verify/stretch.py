"""Whether the source would fit better at another size."""

from dataclasses import replace

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Points, Transform, dots
from pcreg_ros.geometry.surface import Surface
from pcreg_ros.geometry.transforms import apply, invert, perturb, rigid
from pcreg_ros.registration.pair import Pair
from pcreg_ros.registration.verify.stiffness import jacobian

WIDTHS = (0.8, 0.6, 0.4, 0.3, 0.3, 0.2, 0.15, 0.15)  # of the Geman-McClure kernel in each round, in scales
REACH = 1.5  # what 10% moves the rim of a cloud by
DAMPING = np.diag([0.1] * 3 + [10.0] * 3 + [30.0])  # three planes alone leave the size free
WORTH_TRYING = 0.008  # as a first-order estimate, which falls far short of the whole stretch
MIN_STRETCH = 0.04  # depth cameras and drifting reconstructions are off by up to about this
MIN_EVIDENCE = 0.009  # the stretch times the gain in fitting samples: 6% must fit 15% more


def similarity_step(arms: Points, normals: Points, gaps: Floats, weights: Floats) -> Floats:
    """One Gauss-Newton step of point-to-plane ICP, in scales: a shift, a turn and a stretch."""
    rows = np.column_stack([jacobian(arms, normals), dots(arms, normals)]).astype(float)
    weighted = rows.T * weights
    step: Floats = np.linalg.solve(weighted @ rows + DAMPING, -weighted @ gaps)
    return step


def better_size(pair: Pair, T: Transform, first_order: float, *, in_doubt: bool) -> float | None:
    """The factor by which the source should grow, if that fits clearly better."""
    if abs(first_order) < WORTH_TRYING:
        return None
    # A pose that fits only a part of a stretched cloud can lean the wrong way.
    ways = (_shrunk_size, _grown_size) if first_order < 0 else (_grown_size, _shrunk_size)
    return ways[0](pair, T) or (ways[1](pair, T) if in_doubt else None)


def _grown_size(pair: Pair, T: Transform) -> float | None:
    # ICP finds a shrinking more surely than a growing, which pushes points off the other cloud.
    size = _shrunk_size(replace(pair, source=pair.target, target=pair.source), invert(T))
    return None if size is None else 1 / size


def _shrunk_size(pair: Pair, T: Transform) -> float | None:
    _, target = pair.support
    points, size = apply(T, pair.source.samples(pair.scale_m).points), 1.0
    rigid_fit = _weights(_gaps(target, points, pair.scale_m)[0], WIDTHS[-1]).sum()
    for width in WIDTHS:
        gaps, normals = _gaps(target, points, pair.scale_m)
        weights = _weights(gaps, width)
        centre = weights @ points / (weights.sum() + 1e-9)
        step = similarity_step((points - centre) / pair.scale_m, normals, gaps, weights)
        move = perturb(rigid(), np.concatenate([pair.scale_m * step[:3], step[3:6]]))
        points, size = centre + apply(move, (1 + step[6]) * (points - centre)), size * (1 + step[6])
    stretched_fit = _weights(_gaps(target, points, pair.scale_m)[0], WIDTHS[-1]).sum()
    stretch, gain = abs(size - 1), stretched_fit / rigid_fit - 1
    return float(size) if stretch > MIN_STRETCH and stretch * gain > MIN_EVIDENCE else None


def _gaps(target: Surface, points: Points, scale_m: float) -> tuple[Floats, Points]:
    """Along the target's normals, in scales, and those normals. A point over no surface is far off."""
    partners = target.tree.nearest(points, REACH * scale_m)
    planes, offsets_m = target.planes(partners), points - target.points.take(partners, 0)
    gaps_m = dots(offsets_m, planes.normals)
    facing = (partners >= 0) & planes.covers(offsets_m)
    return np.where(facing, gaps_m / scale_m, 1e3), planes.normals


def _weights(gaps: Floats, width: float) -> Floats:
    weights: Floats = 1 / (1 + (gaps / width) ** 2) ** 2
    return weights
