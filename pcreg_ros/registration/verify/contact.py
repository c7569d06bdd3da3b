"""How the samples of one cloud lie on the other's surface."""

from dataclasses import dataclass, replace

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Mask, Points, Transform, dots
from pcreg_ros.geometry.transforms import apply
from pcreg_ros.registration.cloud import Cloud

REACH = 1.5  # in scales, as is the next
ON_SURFACE = 0.2  # half a support voxel
NOISE_FLOOR = 0.01  # in scales, for clouds without noise


@dataclass(frozen=True)
class Contact:
    """Samples beside their nearest points of the other cloud."""

    points: Points
    normals: Points
    other_normals: Points  # signed to agree with `normals`
    gaps: Floats  # from the other's plane, along its normal, in scales
    cosines: Floats
    facing: Mask  # over the other's surface, not beyond its edge
    touching: Mask
    within_noise: Mask
    from_behind: Mask  # the two sensors would have seen opposite sides of it
    well_sampled: Mask
    on_main_plane: Mask
    roughest: Floats  # of the two planes
    smoothest: Floats

    @classmethod
    def of(cls, own: Cloud, other: Cloud, T_other_own: Transform, scale_m: float) -> "Contact":
        """In the other cloud's frame."""
        samples, surface = own.samples(scale_m), other.surfaces(scale_m).support
        points, planes = apply(T_other_own, samples.points), samples.planes
        normals = samples.normals @ T_other_own[:3, :3].T.astype(np.float32)
        partners = surface.partners(points, planes, REACH * scale_m)
        other_planes = surface.planes(partners)
        cosines = dots(normals, other_planes.normals)
        other_normals = other_planes.normals * np.where(cosines < 0, -1, 1).astype(np.float32)[:, None]
        offsets_m = points - surface.points.take(partners, 0)
        gaps_m = dots(offsets_m, other_normals)
        facing = (partners >= 0) & other_planes.covers(offsets_m)
        from_behind = np.zeros(len(points), bool)
        if own.viewpoint and other.viewpoint:
            from_behind = dots(normals, other.viewpoint.origin_m - points) < -scale_m
        noise_m = planes.thickness_m + other_planes.thickness_m + NOISE_FLOOR * scale_m
        roughness, other_roughness = planes.roughness, other_planes.roughness
        return cls(
            points,
            normals,
            other_normals,
            gaps_m / scale_m,
            np.abs(cosines),
            facing,
            touching=facing & (np.abs(gaps_m) < ON_SURFACE * scale_m + other_planes.thickness_m),
            within_noise=facing & (np.abs(gaps_m) < noise_m),
            from_behind=from_behind,
            well_sampled=samples.trusted & planes.is_wide & other_planes.is_wide,
            on_main_plane=samples.on_main_plane,
            roughest=np.maximum(roughness, other_roughness),
            smoothest=np.minimum(roughness, other_roughness),
        )

    def joined(self, backward: "Contact", T_target_source: Transform) -> "Contact":
        """The source's contact with the target's, as if the source had been moved in both."""
        rotation = T_target_source[:3, :3].astype(np.float32)
        turned = replace(
            backward,
            points=apply(T_target_source, backward.points),
            normals=backward.normals @ rotation.T,
            other_normals=backward.other_normals @ rotation.T,
            gaps=-backward.gaps,
        )
        return Contact(*map(np.concatenate, zip(vars(self).values(), vars(turned).values(), strict=True)))
