"""What the dense clouds say about one pose. Distances are in scales unless named otherwise."""

import math
from dataclasses import dataclass

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Mask, Transform
from pcreg_ros.geometry.statistics import count
from pcreg_ros.geometry.transforms import apply, invert
from pcreg_ros.geometry.voxels import thin
from pcreg_ros.registration.cloud import Cloud
from pcreg_ros.registration.pair import Pair
from pcreg_ros.registration.verify.contact import Contact
from pcreg_ros.registration.verify.sight import Sight, log_rate
from pcreg_ros.registration.verify.stiffness import Stiffness
from pcreg_ros.registration.verify.stretch import similarity_step

TIGHT = 0.06  # what ICP reaches on rigid clouds
LOOSE = 0.6  # what it reaches on bent ones
TWIN = 0.12  # a little over half a fine voxel
TWIN_PROBES = 400
PARALLEL_COSINE = 0.85  # 30 degrees, for noisy normals
FACING_COSINE = 0.7  # within 45 degrees of a direction
ROUGH = 0.3  # a rougher plane is an edge, a corner or clutter


@dataclass(frozen=True)
class ContactFeatures:
    """Log odds and log counts of the samples, none of which depends on the unit of length."""

    most_overlap: float
    least_overlap: float
    most_off_plane_overlap: float  # floors fit each other at many wrong poses, so the rest counts apart
    least_off_plane_overlap: float
    contact: float
    loose_contact: float
    tightness: float
    within_noise: float
    parallel: float
    off_plane_contact: float
    weak_axis_contact: float  # of surfaces that face the direction in which the pose is held least
    weak_axis_overlap: float
    twins: float  # foliage touches foliage at any pose, but only the right one lays leaf on leaf
    most_twins: float
    detail: float
    detail_contact: float
    from_behind: float
    stiffness: float
    second_stiffness: float
    stretch: float
    # The rest say what kind of clouds these are.
    viewpoints: float
    hidden_share: float
    smoothness: float
    noise: float
    well_sampled: float
    main_plane_share: float
    scale_ratio: float
    density: float
    planar: float


@dataclass(frozen=True)
class Evidence:
    fitness: float
    overlap: float
    rmse_m: float
    parallel_share: float  # of the touching points, those whose normals agree
    stretch: float  # the change of scale that would fit better, to first order
    stiffness: Stiffness
    agreeing: Mask  # for each sample of both clouds
    twinned: Mask  # for some probes of both clouds
    sight: Sight
    contact_features: ContactFeatures

    @property
    def features(self) -> dict[str, float]:
        """By name, as a weights file lists them."""
        return vars(self.contact_features) | vars(self.sight.features)


def gather(pair: Pair, T: Transform) -> Evidence:
    source, target, scale_m, T_source_target = pair.source, pair.target, pair.scale_m, invert(T)
    samples = source.samples(scale_m), target.samples(scale_m)
    sides = Contact.of(source, target, T, scale_m), Contact.of(target, source, T_source_target, scale_m)
    contact = sides[0].joined(sides[1], T)
    facing, touching, gaps = contact.facing, contact.touching, np.abs(contact.gaps)
    parallel, detailed = contact.cosines > PARALLEL_COSINE, contact.roughest > ROUGH
    agreeing, loosely_agreeing = touching & parallel, facing & parallel & (gaps < LOOSE)
    holding = agreeing & contact.well_sampled
    stiffness = Stiffness.of(
        contact.points[holding],
        contact.normals[holding],
        contact.other_normals[holding],
        pair.freedoms,
        scale_m,
    )
    shifts = stiffness.motions[:, :3]
    weak_shift = shifts[np.argmax(np.linalg.norm(shifts, axis=1) > 0.5)]  # the weakest that is no mere turn
    on_weak_axis = np.abs(contact.normals @ weak_shift) > FACING_COSINE * np.linalg.norm(weak_shift)
    overlaps = [float(own.weights[side.touching].sum()) for own, side in zip(samples, sides, strict=True)]
    off_plane_overlaps = [_odds(side.touching, ~side.on_main_plane) for side in sides]
    stretch = _stretch(contact, loosely_agreeing & contact.well_sampled, scale_m)

    twins = _twins(source, target, T, scale_m), _twins(target, source, T_source_target, scale_m)
    twin_shares = [float(side.mean()) for side in twins]
    viewpoints = [cloud.viewpoint for cloud in pair.clouds if cloud.viewpoint]

    features = ContactFeatures(
        most_overlap=math.log(max(overlaps) + 0.01),
        least_overlap=math.log(min(overlaps) + 0.01),
        most_off_plane_overlap=max(off_plane_overlaps),
        least_off_plane_overlap=min(off_plane_overlaps),
        contact=_odds(touching, facing),
        loose_contact=_odds(loosely_agreeing, facing),
        tightness=_odds(gaps < TIGHT, facing),
        within_noise=_odds(contact.within_noise, facing),
        parallel=_odds(parallel, touching),
        off_plane_contact=_odds(agreeing, facing & ~contact.on_main_plane),
        weak_axis_contact=_odds(agreeing, facing & on_weak_axis),
        weak_axis_overlap=_odds(agreeing, on_weak_axis),
        twins=math.log(0.01 + min(twin_shares)),
        most_twins=math.log(0.01 + max(twin_shares)),
        detail=math.log1p(count(agreeing & detailed & (contact.smoothest > contact.roughest / 2))),
        detail_contact=_odds(contact.smoothest > contact.roughest / 2, touching & detailed),
        from_behind=log_rate(count(agreeing & contact.from_behind), count(agreeing)),
        stiffness=math.log1p(stiffness.shares[0] * count(holding)),
        second_stiffness=math.log1p(stiffness.shares[1] * count(holding)),
        stretch=math.log1p(200 * abs(stretch)),
        viewpoints=len(viewpoints),
        hidden_share=math.log(0.01 + max((viewpoint.hidden_share for viewpoint in viewpoints), default=0)),
        smoothness=_odds(~detailed, facing),
        noise=math.log(0.02 + max(_lower_quartile(own.planes.roughness) for own in samples)),
        well_sampled=_odds(contact.well_sampled, facing),
        main_plane_share=min(float(own.weights[own.on_main_plane].sum()) for own in samples),
        scale_ratio=abs(math.log(source.scale_m / target.scale_m)),
        density=math.log(min(len(own.probes) for own in samples)),
        planar=float(pair.planar),
    )
    rmse_m = scale_m * math.sqrt(np.square(gaps[touching]).sum() / max(count(touching), 1))
    parallel_share = count(agreeing) / max(count(touching), 1)
    fitness, overlap = min(overlaps[0], 1), min(max(overlaps), 1)
    return Evidence(
        fitness,
        overlap,
        rmse_m,
        parallel_share,
        stretch,
        stiffness,
        agreeing,
        np.concatenate(twins),
        Sight.of(pair, T),
        features,
    )


def _odds(good: Mask, among: Mask) -> float:
    hits = count(good & among)
    return math.log((hits + 2) / (count(among) - hits + 2))


def _lower_quartile(values: Floats) -> float:
    return float(np.sort(values)[len(values) // 4])


def _twins(own: Cloud, other: Cloud, T_other_own: Transform, scale_m: float) -> Mask:
    """Which of some returns have one of the other cloud's fine voxels right beside them."""
    points = apply(T_other_own, thin(own.samples(scale_m).probes, TWIN_PROBES))
    return other.surfaces(scale_m).fine.tree.nearest(points, TWIN * scale_m) >= 0


def _stretch(contact: Contact, used: Mask, scale_m: float) -> float:
    points, normals = contact.points[used], contact.other_normals[used]
    if not len(points):
        return 0.0
    arms = (points - points.mean(0)) / scale_m
    return float(similarity_step(arms, normals, contact.gaps[used], np.ones(len(arms)))[6])
