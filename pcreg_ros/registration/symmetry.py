"""Motions that map a boxy scene onto itself. Scan patterns can hide them from the network."""

import numpy as np
from scipy.spatial.transform import Rotation

from pcreg_ros.geometry.arrays import Floats, Points, Transform
from pcreg_ros.geometry.surface import Surface
from pcreg_ros.geometry.transforms import apply, rigid
from pcreg_ros.geometry.voxels import spread_indices

SAMPLES = 300
PARALLEL_COSINE = 0.97
MIN_BOXY_SHARE = 0.35
MIN_MAPPED_SHARE = 0.4
MIN_REPEATED_SHARE = 0.35
MIN_PERIOD = 4  # in voxels
# In the axes of the walls: half turns about each, and a third of a turn about a corner's diagonal.
HALF_TURNS = Rotation.from_rotvec(np.pi * np.eye(3)).as_matrix()
THIRD_TURNS = np.stack([np.roll(np.eye(3), shift, 0) for shift in (1, 2)])


def self_maps(surface: Surface) -> list[Transform]:
    """The turns and shifts under which much of a surface lands on itself."""
    chosen = spread_indices(len(surface.points), SAMPLES)
    points, normals = surface.points.take(chosen, 0), surface.planes(chosen)[:, :3]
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
    maps = [T for T in maps if _lands(surface, apply(T, points))]
    for axis, wall, face in zip(axes, walls, faces.T, strict=True):
        for shift_m in _periods(wall, surface.voxel_m) if face.any() else ():
            if _lands(surface, points[face] + shift_m * axis, MIN_REPEATED_SHARE) and _lands(
                surface, points + shift_m * axis
            ):
                maps.append(rigid(None, shift_m * axis))
    return maps


def _lands(surface: Surface, points: Points, share: float = MIN_MAPPED_SHARE) -> bool:
    return bool((surface.tree.nearest(points, 2 * surface.voxel_m) >= 0).mean() > share)


def _periods(places_m: Floats, voxel_m: float) -> tuple[float, ...]:
    """The commonest distance between parallel faces, either way, if there are three or more faces."""
    places_m = np.sort(places_m)
    faces_m = places_m[np.diff(places_m, prepend=-np.inf) > voxel_m]
    gaps_m = (faces_m[:, None] - faces_m).ravel()
    gaps_m = np.sort(gaps_m[gaps_m > MIN_PERIOD * voxel_m])
    if len(gaps_m) < 3:
        return ()
    period_m = float(gaps_m[(np.abs(gaps_m[:, None] - gaps_m) < voxel_m / 2).sum(1).argmax()])
    return period_m, -period_m


def _commonest(normals: Points) -> Floats:
    cosines = normals @ normals.T
    alike = np.abs(cosines) > PARALLEL_COSINE
    best = alike.sum(1).argmax()
    mean: Floats = (cosines[best] * alike[best]).astype(float) @ normals
    return mean / float(np.linalg.norm(mean))
