"""KISS-Matcher and Open3D's RANSAC, each given a voxel size and a small_gicp polish."""

import numpy as np
import open3d as o3d
import small_gicp

from benchmarks.protocol import Case
from pcreg_ros.evaluation.baselines import fpfh, to_open3d
from pcreg_ros.geometry.arrays import Points, Transform
from pcreg_ros.geometry.transforms import perturb, rigid

VOXEL_M = {"lidar": 0.5, "rig": 0.3, "depth": 0.05, "fragment": 0.05, "object": 0.003, "realsense_box": 0.01}
KISS_VOXEL = 0.3  # it refuses small voxels, so every scene is scaled to this one
THREADS = 2
COARSE = 1.6  # the voxel multiple at which the peers are fastest for their recall
o3d.utility.set_verbosity_level(o3d.utility.VerbosityLevel.Error)


def voxel_m(case: Case) -> float:
    return VOXEL_M.get(case.dataset, VOXEL_M[case.family])


def gicp(source: Points, target: Points, T: Transform, voxel_m: float) -> Transform:
    result = small_gicp.align(
        target.astype(float),
        source.astype(float),
        T,
        downsampling_resolution=voxel_m,
        max_correspondence_distance=2 * voxel_m,
        translation_epsilon=voxel_m / 300,
        num_threads=THREADS,
    )
    return np.array(result.T_target_source)


def kiss(source: Points, target: Points, voxel_m: float) -> Transform:
    import kiss_matcher  # it has no build for Python 3.14, and most benchmarks do without it

    stretch = np.float32(KISS_VOXEL / voxel_m)
    matcher = kiss_matcher.KISSMatcher(kiss_matcher.KISSMatcherConfig(KISS_VOXEL))
    found = matcher.estimate(source * stretch, target * stretch)
    return gicp(source, target, rigid(found.rotation, np.ravel(found.translation) / stretch), voxel_m)


def ransac(source: Points, target: Points, voxel_m: float) -> Transform:
    """With the settings of Open3D's tutorial on global registration."""
    pipeline = o3d.pipelines.registration
    source_cloud, target_cloud = (to_open3d(points).voxel_down_sample(voxel_m) for points in (source, target))
    source_fpfh, target_fpfh = fpfh(source_cloud, voxel_m), fpfh(target_cloud, voxel_m)
    found = pipeline.registration_ransac_based_on_feature_matching(
        source_cloud,
        target_cloud,
        source_fpfh,
        target_fpfh,
        mutual_filter=True,
        max_correspondence_distance=1.5 * voxel_m,
        checkers=[
            pipeline.CorrespondenceCheckerBasedOnEdgeLength(0.9),
            pipeline.CorrespondenceCheckerBasedOnDistance(1.5 * voxel_m),
        ],
        criteria=pipeline.RANSACConvergenceCriteria(100_000, 0.999),
    )
    return gicp(source, target, np.array(found.transformation), voxel_m)


def point_to_plane(source: Points, target: Points, T: Transform, voxel_m: float) -> Transform:
    pipeline = o3d.pipelines.registration
    source_cloud, target_cloud = (to_open3d(points).voxel_down_sample(voxel_m) for points in (source, target))
    target_cloud.estimate_normals(o3d.geometry.KDTreeSearchParamKNN(10))
    estimation = pipeline.TransformationEstimationPointToPlane()
    return np.array(
        pipeline.registration_icp(source_cloud, target_cloud, 2 * voxel_m, T, estimation).transformation
    )


def near_guess(T_true: Transform, voxel_m: float, seed: int) -> Transform:
    """Two degrees and one voxel off."""
    shift, turn = (v / np.linalg.norm(v) for v in np.random.default_rng(seed).normal(size=(2, 3)))
    return perturb(T_true, np.concatenate([voxel_m * shift, np.radians(2) * turn]))
