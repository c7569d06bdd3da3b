from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from support import assert_pose, needs_open3d, ns

from pcreg_ros import Code, Registrar
from pcreg_ros.geometry.transforms import invert
from pcreg_ros.io.point_cloud import PointCloud
from pcreg_ros.motion.odometry import Odometry
from pcreg_ros.motion.point_times import point_times
from pcreg_ros.motion.sweep import Sweep

needs_open3d()

from pcreg_ros.simulation import drives, places, scenes, sensors  # noqa: E402
from pcreg_ros.simulation.mesh import BOX, stand  # noqa: E402

registrar = cache(Registrar)


def follow(drive, instead=None):
    """The placements, by the sweep's number. `instead` has clouds that replace some of the sweeps."""
    odometry, placements = Odometry(registrar()), []
    for number, cloud in enumerate(drive.sweeps(np.random.default_rng(0))):
        cloud, stamp_ns = (instead or {}).get(number, cloud), ns(number / 10)
        placements += odometry.add(
            Sweep.of(cloud, stamp_ns, point_times(cloud, stamp_ns), registrar().settings.source)
        )
    return sorted(placements, key=lambda placement: placement.sweep.stamp_ns)


def truth(drive, placement):
    return invert(drive.pose(0)) @ drive.pose(placement.sweep.stamp_ns / 1e9)


@pytest.mark.parametrize("name", drives.DRIVES)
def test_a_skewed_drive_is_followed_from_its_first_sweep(name):
    drive = replace(drives.DRIVES[name](2), seconds=3)
    placements = follow(drive)
    assert len(placements) == 30
    for placement in placements:
        assert_pose(placement.pose.T_odom_sensor, truth(drive, placement), 1, 0.1)
    assert sum(placement.result.timings["verify"] > 0 for placement in placements) < 6


def test_the_motion_goes_on_through_an_empty_scan_and_a_foreign_one():
    drive = replace(drives.street(2), seconds=1.5)
    empty, foreign = (
        PointCloud.from_xyz(np.zeros((0, 3))),
        drives.warehouse(0).sweep(np.random.default_rng(0), 0),
    )
    placements = follow(drive, {0: empty, 6: empty, 9: foreign})
    assert [number for number, placement in enumerate(placements) if not placement.pose] == [0, 6, 9]
    assert placements[6].result.code is Code.TOO_FEW_POINTS
    assert_pose(placements[-1].pose.T_odom_sensor, invert(drive.pose(0.1)) @ drive.pose(1.4), 0.3, 0.05)


@pytest.mark.parametrize(("speed_m_s", "run_up_s"), [(12, 3), (10, 0)])
def test_a_ribbed_tunnel_is_followed_on_the_right_rib(speed_m_s, run_up_s):
    drive = drives.Drive(
        places.tunnel(2).mesh, drives.straight(stand(-100, 0.3, 1.7), speed_m_s, run_up_s), 4
    )
    for placement in follow(drive):
        assert_pose(placement.pose.T_odom_sensor, truth(drive, placement), 0.5, 0.15)


@pytest.mark.parametrize("noise_m", [drives.BEAMS_32.noise_m, 0.04])
def test_the_velocity_carries_it_along_a_bare_corridor_and_the_covariance_says_so(noise_m):
    mesh = scenes.bare_room((900, 4, 3))
    for x_m in (-3, 2, 6):
        mesh.add(BOX, stand(x_m, 1.6), (1, 0.8, 2))
    lidar = replace(drives.BEAMS_32, max_range_m=20, noise_m=noise_m)
    drive = drives.Drive(mesh, drives.straight(stand(0, 0, 1.2), 8), 5, lidar)
    first, *between, last = follow(drive)
    whole = last.pose.since(first.pose)
    for out_of_sight in [*between[33:], last]:
        (free,) = out_of_sight.result.unconstrained
        assert abs(free[0]) > 0.99
    assert whole.T[0, 3] == pytest.approx(8 * 4.9, rel=0.05)
    assert whole.covariance[0, 0] > 20 * whole.covariance[1, 1]
    assert whole.chi_square(truth(drive, last)) < 30


def test_a_planar_scanner_is_followed_in_its_plane():
    scanner = sensors.Sensor(sensors.spinning_rays(1, 720, 0, 0), 30, 0.005, 0.1)
    room = scenes.room(np.random.default_rng(3), 12)
    drive = drives.Drive(room.mesh, drives.straight(stand(-1, 0, 0.4), 1), 1.2, scanner)
    last = follow(drive)[-1]
    assert_pose(last.pose.T_odom_sensor, truth(drive, last), 1, 0.1)


@pytest.mark.parametrize("fault", ["a dropout while it stops", "a step of the clock", "jitter"])
def test_stamps_that_belie_the_motion_leave_the_poses_right(fault):
    drive, rng, odometry = drives.street(2, 8), np.random.default_rng(0), Odometry(registrar())
    times_s = np.arange(25) / 10
    late_s = {"jitter": rng.uniform(-0.03, 0.03, 25)}.get(fault, 4.0 * (times_s > 1))
    if fault == "a dropout while it stops":
        braking = drive.route
        drive = replace(drive, route=lambda t: braking(np.where(t > 1.095, 2.0, t)))
    for time_s, stamp_s in zip(times_s, 10 + times_s + late_s, strict=True):
        cloud, stamp_ns = drive.sweep(rng, time_s, 0.09), ns(stamp_s)
        placements = odometry.add(
            Sweep.of(cloud, stamp_ns, point_times(cloud, stamp_ns), registrar().settings.source)
        )
    assert_pose(placements[-1].pose.T_odom_sensor, invert(drive.pose(0)) @ drive.pose(2.4), 0.5, 0.15)
