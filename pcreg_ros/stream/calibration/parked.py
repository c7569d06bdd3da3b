"""A mounting from two clouds that were gathered while the rig stood still."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import logit

from pcreg_ros.geometry.arrays import Floats, Transform, dots
from pcreg_ros.geometry.statistics import count
from pcreg_ros.geometry.surface import Surface
from pcreg_ros.geometry.transforms import apply, invert, pose_error, rigid
from pcreg_ros.geometry.uncertain import UncertainPose, variances
from pcreg_ros.registration.cloud import Cloud
from pcreg_ros.registration.codes import Code
from pcreg_ros.registration.icp import Schedule, near_samples
from pcreg_ros.registration.pair import Pair
from pcreg_ros.registration.registrar import Registrar
from pcreg_ros.registration.result import Registration
from pcreg_ros.registration.verify.sight import Sight
from pcreg_ros.stream.calibration.failure import Failure
from pcreg_ros.stream.calibration.fine_polish import Scenery, Shot, polish
from pcreg_ros.stream.calibration.fusion import View, weighted_mean

# In scales, finest first. Each grid has errors of its own, which partly cancel, so two are used.
VOXELS = (0.14, 0.2, 0.28, 0.4, 0.56, 0.8)
PLANE_SAMPLES = 400
EDGE_ON_COSINE, MAX_EDGE_ON_SHARE = 0.05, 0.25  # few true surfaces are seen so flatly
FINEST = Schedule(samples=15_000, rounds=15, reach=1.5, first_width=0.5, settled=0.005)
DRAWING_ERROR = variances(0.15, 0.1)  # of a rough mounting
FACING_AWAY_DEG = 90.0
CONTRADICTED = 0.01  # of the probes lie in free space
MAX_LOG_ODDS = 7.0
CROP_RADII = 1.5


def find_mounting(
    registrar: Registrar, source: Cloud, target: Cloud, rough: Sequence[Transform]
) -> Registration:
    """Rough mountings compete with the network, and the first settles a tie only if that is needed."""
    result = registrar.register(source, target, candidates=rough)
    if not rough:
        return result
    if not result.accepted:
        guided = registrar.register(source, target, guess=rough[0], guess_covariance=DRAWING_ERROR)
        result = guided if guided.accepted else result
    if result.accepted and _may_be_a_look_alike(source, target, result.T_target_source, rough[0]):
        reason = (
            "ambiguous: the pose that fits faces away from the drawn one, which nothing in view contradicts"
        )
        return replace(result, accepted=False, code=Code.LITTLE_OVERLAP, reason=reason)
    return result


def _may_be_a_look_alike(source: Cloud, target: Cloud, T: Transform, T_rough: Transform) -> bool:
    """Sensors that stand back to back in a corridor see much the same, and share nothing."""
    if pose_error(T, T_rough)[0] < FACING_AWAY_DEG or not (source.viewpoint and target.viewpoint):
        return False
    pair = Pair.of(source, target)
    return bool(Sight.of(pair, pair.centred(T_rough)).violating.mean() < CONTRADICTED)


def log_odds(result: Registration) -> float:
    return float(min(logit(result.confidence), MAX_LOG_ODDS))


def measure_parked(
    registrar: Registrar, source: Cloud, target: Cloud, rough: Sequence[Transform]
) -> View | Failure:
    if np.array_equal(source.points, target.points) and np.array_equal(source.centre_m, target.centre_m):
        return Failure("the two clouds are one and the same", "check the topics or the files")
    result = find_mounting(registrar, source, target, rough)
    if not result.accepted:
        return Failure.of(result, driven=False)
    if len(result.unconstrained):
        if len(result.unconstrained) == 3:  # two planar scanners, which the engine aligns in their plane
            return replace(View.parked(result.pose), log_odds=log_odds(result))
        return Failure.undetermined(result.unconstrained, result.T_target_source, driven=False)
    T, poses = result.T_target_source, list[UncertainPose | None]()
    for voxel_m in _voxels_m(source, target, T):
        poses.append(_polished(source, target, T, voxel_m))
        if target.viewpoint and (backward := _polished(target, source, invert(T), voxel_m)):
            poses.append(backward.inverse())
    views = [View.parked(pose) for pose in poses if pose] or [View.parked(result.pose)]
    return replace(weighted_mean(views, independent=1), log_odds=log_odds(result))


def _voxels_m(source: Cloud, target: Cloud, T: Transform) -> Floats:
    """The two finest that are above both sensors' noise."""
    voxels_m: Floats = np.multiply(VOXELS, min(source.scale_m, target.scale_m))
    while len(voxels_m) > 2 and (
        _shows_noise(source, target, T, voxels_m[0]) or _shows_noise(target, source, invert(T), voxels_m[0])
    ):
        voxels_m = voxels_m[1:]
    return voxels_m[:2]


def _shows_noise(own: Cloud, other: Cloud, T_other_own: Transform, voxel_m: float) -> bool:
    """Range noise spreads a scan line along its rays, into a plane that is seen edge on."""
    if not (own.viewpoint and other.viewpoint):
        return False
    surface, others = (Surface(cloud.sensor_points, voxel_m) for cloud in (own, other))
    shared = near_samples(surface, others, T_other_own, PLANE_SAMPLES, FINEST.reach * voxel_m)
    rays = surface.points.take(shared, 0)
    facing_m = np.abs(dots(surface.planes(shared).normals, rays))
    return count(facing_m < EDGE_ON_COSINE * np.linalg.norm(rays, axis=1)) > MAX_EDGE_ON_SHARE * len(shared)


def _polished(source: Cloud, target: Cloud, T: Transform, voxel_m: float) -> UncertainPose | None:
    near = target.points_near(apply(T, source.centre_m), CROP_RADII * source.radius_m, source.scale_m / 2)
    surface = Surface(near, voxel_m)
    origins_m = np.tile(-target.centre_m.astype(np.float32), (len(surface.points), 1))
    both_are_views = source.viewpoint and target.viewpoint
    scenery = Scenery(
        surface, origins_m if both_are_views else None, lambda _: rigid(None, -target.centre_m)[None]
    )
    fit = polish(scenery, [Shot(Surface(source.sensor_points, voxel_m), np.zeros(6))], T, 0.0, FINEST)
    return UncertainPose(fit.T, fit.covariance[:6, :6]) if fit else None
