"""Open3D's classical methods, as baselines."""

from typing import Any

import numpy as np
import open3d as o3d

from pcreg_ros.geometry.arrays import Points, Transform

VOXEL = 0.05  # for shapes in the unit sphere

_pipeline = o3d.pipelines.registration


def to_open3d(points: Points) -> Any:
    return o3d.geometry.PointCloud(o3d.utility.Vector3dVector(points.astype(float)))


def fpfh(cloud: Any, voxel_m: float) -> Any:
    """With the radii of Open3D's tutorial on global registration."""
    search = o3d.geometry.KDTreeSearchParamHybrid
    cloud.estimate_normals(search(2 * voxel_m, 30))
    cloud.orient_normals_towards_camera_location()
    return _pipeline.compute_fpfh_feature(cloud, search(5 * voxel_m, 100))


def icp(source: Points, target: Points) -> Transform:
    """Point to point, from no motion."""
    return np.array(_pipeline.registration_icp(to_open3d(source), to_open3d(target), 1.0).transformation)


def fgr(source: Points, target: Points) -> Transform:
    """Fast Global Registration. Each cloud is described about its own mean, which orients its normals."""
    o3d.utility.random.seed(0)
    features = [fpfh(to_open3d(points - points.mean(0)), VOXEL) for points in (source, target)]
    with o3d.utility.VerbosityContextManager(o3d.utility.VerbosityLevel.Error):
        found = _pipeline.registration_fgr_based_on_feature_matching(
            to_open3d(source), to_open3d(target), *features
        )
    return np.array(found.transformation)
