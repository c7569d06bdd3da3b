"""Motions that map a boxy scene onto itself. Scan patterns can hide them from the network."""

import numpy as np
from scipy.spatial.transform import Rotation

from pcreg_ros.geometry.arrays import Floats, Mask, Points, Transform
from pcreg_ros.geometry.surface import Surface
from pcreg_ros.geometry.transforms import apply, rigid
from pcreg_ros.geometry.voxels import spread_indices, thin
from pcreg_ros.registration.hypotheses import Hypothesis, Seed
from pcreg_ros.registration.pair import Pair

SAMPLES = 300
PARALLEL_COSINE = 0.97
MIN_BOXY_SHARE = 0.35
MIN_MAPPED_SHARE = 0.4
MIN_REPEATED_SHARE = 0.35
MIN_PERIOD = 4  # in voxels
PERIODS_TRIED = 16
PERIOD_SAMPLES = 24
# In the axes of the walls: half turns about each, and a third of a turn about a corner's diagonal.
HALF_TURNS = Rotation.from_rotvec(np.pi * np.eye(3)).as_matrix()
THIRD_TURNS = np.stack([np.roll(np.eye(3), shift, 0) for shift in (1, 2)])


def rivals(pair: Pair, leader: Hypothesis) -> list[Seed]:
    """The leader's images under the target's symmetries."""
    _, target = pair.support
    return [Seed(T @ leader.T_settled, leader.method) for T in self_maps(target)]


def self_maps(surface: Surface) -> list[Transform]:
    """The turns and shifts under which much of a surface lands on itself."""
    chosen = spread_indices(len(surface.points), SAMPLES)
    points, normals = surface.points.take(chosen, 0), surface.planes(chosen).normals
    first = _commonest(normals)
    across = normals[np.abs(normals @ first) < 0.2]
    if len(across) < 3:
        return []
    third = np.cross(first, _commonest(across))
    third /= np.linalg.norm(third)
    axes = np.stack([first, np.cross(third, first), third])
    faces, local = np.abs(normals @ axes.T) > PARALLEL_COSINE, points @ axes.T
    if faces.any(1).mean() < MIN_BOXY_SHARE:
        return []
    # Along each axis, where the faces across it lie; with none, where the cloud ends.
    walls = [local[face, axis] if face.any() else local[:, axis] for axis, face in enumerate(faces.T)]
    middle = np.array([wall.min() + wall.max() for wall in walls]) / 2
    corner = np.array([np.sort(wall)[len(wall) // 2] for wall in walls])
    inward = np.diag(np.where(local.mean(0) < corner, -1, 1))
    turns = [
        *((turn, middle) for turn in HALF_TURNS),
        *((inward @ turn @ inward, corner) for turn in THIRD_TURNS),
    ]
    maps = [rigid(axes.T @ turn @ axes, (pivot - turn @ pivot) @ axes) for turn, pivot in turns]
    for axis, face in zip(axes, faces.T, strict=True):
        maps += [rigid(None, shift_m * axis) for shift_m in _periods(surface, points[face], axis)]
    return [T for T in maps if _lands(surface, apply(T, points)).mean() > MIN_MAPPED_SHARE]


def _lands(surface: Surface, points: Points) -> Mask:
    partners = surface.tree.nearest(points.reshape(-1, 3), 2 * surface.voxel_m)
    return partners.reshape(points.shape[:-1]) >= 0


def _periods(surface: Surface, points: Points, axis: Floats) -> tuple[float, ...]:
    """The least shift along an axis, either way, that lays most of the points facing it on another face."""
    places_m = _distinct(points @ axis, surface.voxel_m / 2)
    apart_m = places_m[:, None] - places_m
    gaps_m = _distinct(apart_m[apart_m > MIN_PERIOD * surface.voxel_m], surface.voxel_m / 2)
    if len(gaps_m) < 2:  # two faces are only the ends of a room
        return ()
    shifts_m = np.multiply.outer(gaps_m[:PERIODS_TRIED], (1, -1))
    moved = thin(points, PERIOD_SAMPLES) + shifts_m[..., None, None] * axis
    shares = _lands(surface, moved).mean((1, 2))
    shortest = np.argmax(shares > 0.9 * shares.max())  # its multiples fit about as well
    return tuple(shifts_m[shortest]) if shares.max() > MIN_REPEATED_SHARE else ()


def _distinct(values: Floats, tolerance: float) -> Floats:
    """In ascending order."""
    values = np.sort(values)
    _, firsts = np.unique(values // tolerance, return_index=True)
    return values[firsts]


def _commonest(normals: Points) -> Floats:
    cosines = normals @ normals.T
    alike = np.abs(cosines) > PARALLEL_COSINE
    best = alike.sum(1).argmax()
    mean: Floats = (cosines[best] * alike[best]).astype(float) @ normals
    return mean / float(np.linalg.norm(mean))
