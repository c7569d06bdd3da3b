"""The points of one cloud on which every hypothesis is judged."""

from dataclasses import dataclass

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Mask, Points, dots
from pcreg_ros.geometry.planes import Planes
from pcreg_ros.geometry.statistics import count
from pcreg_ros.geometry.surface import Surface
from pcreg_ros.registration.verify.visibility import Viewpoint

SURFACE_SAMPLES = 500  # shares are then good to about 2%
MAX_LENGTH = 1.35  # of a densely sampled plane's; a longer one is stretched
GRAZING_COSINE = 0.4  # at a flatter angle, scan lines are far apart on any surface
CLEARANCE = 2.5  # in voxels
PROBES = 3000  # a shut door or a missing pallet is a few dozen of these


@dataclass(frozen=True)
class Samples:
    points: Points  # of the support, balanced
    planes: Planes
    normals: Points  # towards the viewpoint, if there is one
    trusted: Mask  # the plane is a surface, and no figment of the scan pattern
    on_main_plane: Mask
    weights: Floats  # the share of the whole surface that each stands for
    probes: Points  # unaveraged returns, one to a fine voxel, for the other sensor's line of sight

    @classmethod
    def of(cls, returns: Points, fine: Surface, support: Surface, viewpoint: Viewpoint | None) -> "Samples":
        chosen = support.sample(SURFACE_SAMPLES)
        points, planes, on_main_plane = (
            support.points.take(chosen, 0),
            support.planes(chosen),
            support.on_main_plane[chosen],
        )
        normals = planes.normals.copy()
        if viewpoint:
            normals[dots(normals, viewpoint.origin_m - points) < 0] *= -1
        main_share, main_samples = support.on_main_plane.mean(), count(on_main_plane)
        weights = np.where(
            on_main_plane,
            main_share / max(main_samples, 1),
            (1 - main_share) / max(len(chosen) - main_samples, 1),
        )
        probes = returns.take(fine.firsts[fine.sample(PROBES)], 0)
        trusted = trusted_planes(points, planes, viewpoint, support.voxel_m)
        return cls(points, planes, normals, trusted, on_main_plane, weights, probes)


def trusted_planes(points: Points, planes: Planes, viewpoint: Viewpoint | None, voxel_m: float) -> Mask:
    """Far down a corridor, the scan lines on its walls and floor form planes across it that are not there.

    So a stretched plane counts only if it is seen at a flat angle, or if nothing beside it is nearer.
    """
    trusted: Mask = planes.length_m < MAX_LENGTH * np.sort(planes.length_m)[len(points) // 4]
    if viewpoint:
        rays = points - viewpoint.origin_m
        rays /= np.linalg.norm(rays, axis=1, keepdims=True)
        grazed = np.abs(dots(rays, planes.normals)) < GRAZING_COSINE
        just_in_front = (points - CLEARANCE * voxel_m * rays).astype(np.float32)
        trusted |= grazed | (viewpoint.image.gaps_m(np.eye(4)[None], just_in_front)[0] > 0)
    return trusted
