"""Scenes, messages and assertions that many tests use."""

import gc
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numba.core.registry import CPUDispatcher

from pcreg_ros.geometry.transforms import from_rpy, invert, pose_error
from pcreg_ros.io.bags.writer import build
from pcreg_ros.io.messages import NS, Edge
from pcreg_ros.io.point_cloud import PointCloud
from pcreg_ros.simulation.known_pairs import KnownPair

ROOT = Path(__file__).parents[1]
UTM = np.array([500_000.0, 5_400_000.0, 300.0])
POSE_A = from_rpy((0.1, -0.2, 1.3), (1.0, 2.0, 0.3))
POSE_B = from_rpy((-1.6, 0.05, -1.5), (0.05, -0.02, 0.04))


def needs_open3d():
    pytest.importorskip("open3d", reason="the simulator needs Open3D")


def data_folder():
    if "PCREG_DATA" not in os.environ:
        pytest.skip("set PCREG_DATA to the folder of real scans")
    return Path(os.environ["PCREG_DATA"])


def real_cases(dataset):
    data_folder()
    from benchmarks.protocol import real_cases

    return list(real_cases(dataset))


@cache
def rig(sensors="lidar", seed=0):
    needs_open3d()
    from pcreg_ros.simulation.rig import Rig

    return Rig.of(sensors, seed)


def scan(simulated, seed=0):
    rng = np.random.default_rng(seed)
    return KnownPair("rig", simulated.scan_source(rng), simulated.scan_target(rng), simulated.T_target_source)


def rig_pair(sensors, seed):
    return scan(rig(sensors, seed))


def bare_pair(size_m, T_world_source, T_world_target, pillars_m=()):
    """Two LiDAR scans inside a box that is empty but for pillars at the given x and y."""
    lidar = rig().target
    from pcreg_ros.simulation.mesh import CYLINDER, stand
    from pcreg_ros.simulation.scenes import bare_room

    rng, mesh = np.random.default_rng(0), bare_room(size_m)
    for x_m, y_m in pillars_m:
        mesh.add(CYLINDER, stand(x_m, y_m), (0.8, 0.8, size_m[2]))
    source, target = (lidar.scan(rng, [mesh], T) for T in (T_world_source, T_world_target))
    return KnownPair("bare", source, target, invert(T_world_target) @ T_world_source)


def assert_pose(T, T_wanted, deg=0.2, m=0.03):
    error_deg, error_m = pose_error(np.array(T), T_wanted)
    assert error_deg < deg
    assert error_m < m


def ns(seconds):
    return round(seconds * NS)


def cloud_message(points, frame, stamp_s, builder=build):
    cloud = points if isinstance(points, PointCloud) else PointCloud.from_xyz(points)
    return builder.cloud(cloud, frame, ns(stamp_s))


def tf_message(parent, child, T, stamp_s=0, builder=build):
    return builder.tf([Edge(parent, child, T, ns(stamp_s))])


def pose_message(frame, T, stamp_s=0, builder=build):
    transform = tf_message(frame, "unused", T, builder=builder).transforms[0].transform
    pose = builder.make(
        "geometry_msgs/Pose", position=builder.vector("Point", T[:3, 3]), orientation=transform.rotation
    )
    with_covariance = builder.make("geometry_msgs/PoseWithCovariance", pose=pose, covariance=np.zeros(36))
    header = builder.header(frame, ns(stamp_s))
    return builder.make("geometry_msgs/PoseWithCovarianceStamped", header=header, pose=with_covariance)


def assert_bad_input(run, *words):
    assert run.returncode == 2, run.stderr
    assert len(run.stderr.splitlines()) == 1, run.stderr
    for word in words:
        assert str(word) in run.stderr


# The fields after x, y and z, as name:type@offset, and the point step.
LAYOUTS = {
    "velodyne": ("intensity:f4@12 ring:u2@16 time:f4@18", 22),
    "ouster": ("intensity:f4@16 t:u4@20 reflectivity:u2@24 ring:u2@26 ambient:u2@28 range:u4@32", 48),
    "livox": ("intensity:f4@12 tag:u1@16 line:u1@17 timestamp:f8@18", 26),
    "hesai": ("intensity:f4@12 ring:u2@16 timestamp:f8@18", 26),
    "robosense": ("intensity:f4@12", 16),
    "robosense_xyzif": ("intensity:f4@12 feature:u1@16", 17),
    "robosense_xyzirtf": ("intensity:f4@12 ring:u2@16 timestamp:f8@18 feature:u1@26", 27),
    "realsense": ("rgb:f4@16", 20),
    "untextured": ("", 16),
    "zed": ("rgb:f4@12", 16),
    "depth_image_proc": ("rgb:f4@16", 32),
    "gazebo_lidar": ("intensity:f4@16 ring:u2@24", 32),
    "gazebo_camera": ("rgb:f4@16", 24),
    "autoware": (
        "intensity:u1@12 return_type:u1@13 channel:u2@14 azimuth:f4@16 "
        "elevation:f4@20 distance:f4@24 time_stamp:u4@28",
        32,
    ),
}


def in_layout(points, driver, height=1):
    """The points in a driver's bytes. Everything but x, y and z is random, so rgb is sometimes NaN."""
    extra, step = LAYOUTS[driver]
    names, formats, offsets = zip(
        *(f.replace("@", ":").split(":") for f in f"x:f4@0 y:f4@4 z:f4@8 {extra}".split()), strict=True
    )
    layout = np.dtype(
        {"names": names, "formats": formats, "offsets": list(map(int, offsets)), "itemsize": step}
    )
    points = points[: len(points) // height * height]
    records = np.random.default_rng(0).integers(0, 256, len(points) * step, np.uint8).view(layout)
    records["x"], records["y"], records["z"] = points.T
    return PointCloud(records, height)


# Each driver's time field: its value for a time after the sweep's start, and the header's stamp after that.
POINT_TIMES = {
    "ouster": ("t", lambda start_s, offsets_s: offsets_s * 1e9, 0.0),
    "velodyne": ("time", lambda start_s, offsets_s: offsets_s - 0.1, 0.1),
    "hesai": ("timestamp", lambda start_s, offsets_s: start_s + offsets_s, 0.0),
    "livox": ("timestamp", lambda start_s, offsets_s: (start_s + offsets_s) * 1e9, 0.0),
    "robosense_xyzirtf": ("timestamp", lambda start_s, offsets_s: start_s + offsets_s, 0.1),
    "autoware": ("time_stamp", lambda start_s, offsets_s: offsets_s * 1e9, 0.0),
}


def as_driver_writes(sweep, driver, start_s):
    """A simulated sweep in a driver's layout, and its header's stamp."""
    name, value, stamp_after_s = POINT_TIMES[driver]
    cloud = in_layout(sweep.xyz, driver)
    cloud.records[name] = value(start_s, sweep.records["t"] / 1e9)
    return cloud, start_s + stamp_after_s


def compiled():
    """Each form of each kernel that this process has compiled or loaded."""
    kernels = (thing for thing in gc.get_objects() if type(thing) is CPUDispatcher)
    return {(kernel.__name__, signature) for kernel in kernels for signature in kernel.signatures}


def assert_script_passes(script, *arguments):
    """In a new process, which can import the tests' helpers."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", script, *arguments]
    run = subprocess.run(command, capture_output=True, text=True, check=False, env=environment)
    assert run.returncode == 0, run.stderr
