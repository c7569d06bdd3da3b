"""Recordings that look as if they gave a mounting."""

from dataclasses import replace

import numpy as np
import pytest
from support import assert_pose, needs_open3d

from pcreg_ros.geometry.transforms import from_rpy
from pcreg_ros.io.bags.writer import build
from pcreg_ros.io.point_cloud import PointCloud
from pcreg_ros.io.urdf import Urdf
from pcreg_ros.stream.calibration.rig_session import RigSession
from pcreg_ros.stream.settings import StreamSettings

needs_open3d()

from pcreg_ros.simulation import places, scenes, vehicles  # noqa: E402
from pcreg_ros.simulation.drives import Drive, straight  # noqa: E402
from pcreg_ros.simulation.sensors import Sensor, spinning_rays  # noqa: E402


@pytest.fixture
def calibrate(tmp_path):
    def run(vehicle, delivered, urdf=None):
        (tmp_path / "r.urdf").write_text(urdf or vehicles.urdf(vehicle))
        reference, source = vehicle
        session = RigSession(
            reference, {source: StreamSettings()}, 3, live=False, urdf=Urdf(tmp_path / "r.urdf")
        )
        for one in delivered:
            session.add_cloud(one.frame, build.cloud(one.cloud, one.frame, one.stamp_ns), one.arrival_ns)
        session.calibrator.finish()
        return session.result().sensors[0]

    return run


def sweeps(vehicle, drive, seconds):
    return list(vehicles.deliveries(vehicle, drive, np.random.default_rng(0), seconds))


def back_to_back():
    rays = spinning_rays(32, 900, -20, 20)
    sensor = Sensor(rays[np.abs(np.arctan2(rays[:, 1], rays[:, 0])) <= np.pi / 3], 60, 0.02, 0.5)
    front, rear = from_rpy((0, 0, 0), (0.5, 0.3, 0.8)), from_rpy((0.01, 0.02, 3.12), (-0.5, -0.3, 0.82))
    drawn = rear @ from_rpy((0, 0, 0.02), (0.02, 0, 0))
    return {"front": vehicles.Mounted(sensor, front, front), "rear": vehicles.Mounted(sensor, drawn, rear)}


def front_and_left():
    return {
        frame: one
        for frame, one in vehicles.ring(np.random.default_rng(1)).items()
        if frame in ("front", "left")
    }


@pytest.mark.parametrize("seed", [2, 4])
def test_sensors_back_to_back_in_a_corridor_are_not_laid_on_each_other(calibrate, seed):
    parked = Drive(places.corridor(seed).mesh, straight(from_rpy((0, 0, 0.035), (0.7, 0.1, 0)), 0), 1)
    assert not calibrate(back_to_back(), sweeps(back_to_back(), parked, 0.4)).mounting.accepted


def test_skewed_sweeps_without_times_are_refused_and_steady_ones_are_not(calibrate):
    car, drive = front_and_left(), vehicles.on_the_road(0, 10)
    skewed = [replace(one, cloud=PointCloud.from_xyz(one.cloud.xyz)) for one in sweeps(car, drive, 2)]
    assert "skewed by the motion" in calibrate(car, skewed).mounting.state.text
    car = {frame: replace(one, sweep_s=0) for frame, one in car.items()}
    mounting = calibrate(car, sweeps(car, drive, 2)).mounting
    assert mounting.accepted
    assert_pose(mounting.pose.T, vehicles.true_mountings(car)["left"], 0.1, 0.03)


def test_a_driver_that_repeats_its_last_cloud_is_named(calibrate):
    car = front_and_left()
    delivered = sweeps(car, vehicles.on_the_road(0, 2), 1)
    stuck = next(one.cloud for one in delivered if one.frame == "left")
    mounting = calibrate(
        car, [replace(one, cloud=stuck) if one.frame == "left" else one for one in delivered]
    ).mounting
    assert "sends the same cloud again" in mounting.state.text


def test_one_cloud_on_two_topics_is_no_calibration(calibrate):
    car = front_and_left()
    front = [one for one in sweeps(car, vehicles.on_the_road(0, 0), 0.4) if one.frame == "front"]
    twice = [replace(one, frame=frame) for one in front for frame in car]
    assert "one and the same" in calibrate(car, twice).mounting.state.text


def test_no_joint_is_composed_through_a_moving_one_that_tf_never_gave(calibrate):
    car = front_and_left()
    turret = (
        '<joint name="pan" type="revolute"><parent link="base_link"/><child link="turret"/></joint></robot>'
    )
    head, _, tail = vehicles.urdf(car).rpartition('"base_link"')
    sensor = calibrate(
        car, sweeps(car, vehicles.on_the_road(0, 0), 0.4), f'{head}"turret"{tail}'.replace("</robot>", turret)
    )
    assert sensor.mounting.accepted
    assert sensor.joint is None


@pytest.mark.parametrize("seed", [2, 3])
def test_a_lidars_range_noise_is_not_taken_for_surfaces_at_a_cameras_resolution(calibrate, seed):
    rng = np.random.default_rng(seed)
    robot = dict(list(vehicles.lidar_and_cameras(rng).items())[:2])
    in_a_room = Drive(scenes.room(rng, 7).mesh, straight(np.eye(4), 0), 1)
    mounting = calibrate(robot, sweeps(robot, in_a_room, 1)).mounting
    assert mounting.accepted
    assert_pose(mounting.pose.T, vehicles.true_mountings(robot)["left_camera"], 0.15, 0.02)
