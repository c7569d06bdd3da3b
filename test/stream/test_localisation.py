from functools import cache

import numpy as np
import pytest
from feeder import Feeder
from support import assert_pose, cloud_message, needs_open3d, ns, pose_message, tf_message

from pcreg_ros import Code
from pcreg_ros.geometry.transforms import apply, from_rpy, invert, rigid
from pcreg_ros.geometry.uncertain import UncertainPose, variances
from pcreg_ros.io.messages import NS, Edge
from pcreg_ros.registration.maps.locating import locate
from pcreg_ros.registration.maps.search import Finding, Place
from pcreg_ros.stream.events import MapLoaded
from pcreg_ros.stream.health import Publishers
from pcreg_ros.stream.notices import StreamCode
from pcreg_ros.stream.prediction import Moment
from pcreg_ros.stream.survivors import Survivors

needs_open3d()

from benchmarks.maps import kidnapped, localised_errors_m, map_of, session_in  # noqa: E402
from pcreg_ros.simulation import places  # noqa: E402
from pcreg_ros.simulation.drives import BEAMS_32, Drive, straight  # noqa: E402
from pcreg_ros.simulation.mesh import stand  # noqa: E402

T_BASE_SIDE, T_MAP_ODOM = from_rpy((0, 0, 2), (0.3, 0, 1.2)), from_rpy((0, 0, 0.7), (30, -8, 0))
EPOCH_S = 1.7e9


@cache
def car_park():
    return places.car_park(0), map_of(places.car_park(0), 0.2)


class Robot(Feeder):
    """In the car park, with odometry."""

    def __init__(self, folder, T_map_site=None, **values):
        self.T_map_site = np.eye(4) if T_map_site is None else T_map_site
        np.save(folder / "map.npy", apply(self.T_map_site, car_park()[1]))
        super().__init__(target_file=folder / "map.npy", mode="track", **values)
        self.urdf(("base_link", "side", T_BASE_SIDE))
        self.now_s = EPOCH_S

    def roll_to(self, x_m):
        self.now_s += 0.1
        self.T_map_base = self.T_map_site @ stand(x_m, 0.5)
        self.session.add_tf(
            tf_message("odom", "base_link", invert(T_MAP_ODOM) @ self.T_map_base, self.now_s), static=False
        )

    def look(self, stamp_s=None):
        T_site_side = invert(self.T_map_site) @ self.T_map_base @ T_BASE_SIDE
        points = BEAMS_32.scan(np.random.default_rng(0), [car_park()[0].mesh], T_site_side)
        message = cloud_message(points, "side", stamp_s or self.now_s)
        self.session.add_cloud("source", message, ns(self.now_s), ns(self.now_s))
        self.step()


def test_it_finds_itself_in_a_changed_warehouse_and_again_in_another_aisle():
    errors_m = localised_errors_m(
        session_in(map_of(places.warehouse(1))), kidnapped(places.warehouse(1, 0.2), 1, 2.5)
    )
    assert np.nanmax(errors_m) < 0.1
    assert not np.isnan(errors_m[[5, -1]]).any()


def test_map_to_odom_is_dated_ahead_outlasts_a_dropout_and_then_stops(tmp_path):
    robot = Robot(tmp_path)
    robot.roll_to(0)
    robot.look()
    assert len(robot.events_of(MapLoaded)) == 1
    assert_pose(robot.events[-1].base_pose.T, robot.T_map_base, 0.2, 0.05)
    stamps_s = []
    for x_m in np.arange(0.2, 30, 0.2):
        for edge in robot.edges:
            assert (edge.parent, edge.child) == ("map", "odom")
            assert_pose(edge.T_parent_child, T_MAP_ODOM, 0.2, 0.1)
            assert edge.stamp_ns / NS == pytest.approx(robot.now_s + 0.5, abs=1e-3)
            stamps_s.append(robot.now_s - EPOCH_S)
        robot.roll_to(x_m)
        robot.step()
    assert 4 < stamps_s[-1] < 10
    assert np.diff(stamps_s).max() < 0.25
    assert robot.session.check_health({"source": Publishers("/source", "")}).code is StreamCode.POSE_EXPIRED
    robot.look()
    assert robot.edges
    assert not robot.events_of(MapLoaded)


def test_a_lidar_on_its_own_clock_gives_map_to_odom_in_the_systems(tmp_path):
    robot = Robot(tmp_path)
    for number in range(3):
        robot.roll_to(number / 10)
        robot.look(stamp_s=4280 + number / 10)
        (edge,) = robot.edges
        assert edge.stamp_ns / NS == pytest.approx(robot.now_s + 0.5, abs=0.01)
        assert_pose(edge.T_parent_child, T_MAP_ODOM, 0.2, 0.1)


def test_two_sensors_that_agree_on_a_power_on_clock_give_the_systems_stamp(street):
    feeder = Feeder(live=True)
    for name, points in (("target", street.target), ("source", street.source)):
        feeder.session.add_cloud(name, cloud_message(points, name, 4280), 0, ns(EPOCH_S))
    feeder.step()
    assert [edge.stamp_ns for edge in feeder.edges] == [ns(EPOCH_S)]


def test_a_click_in_rviz_takes_its_height_from_the_map(tmp_path):
    robot = Robot(tmp_path, rigid(None, (0, 0, 120)))
    robot.roll_to(8)
    click = pose_message("map", stand(10, -1, 0, 2.5))
    click.pose.covariance[[0, 7, 35]] = 0.25, 0.25, 0.06853891909122467
    robot.session.add_initial_pose(click)
    robot.look()
    assert robot.events[-1].result.accepted, robot.events[-1].result.reason
    assert_pose(robot.events[-1].base_pose.T, robot.T_map_base, 0.2, 0.05)


def test_a_live_session_goes_on_while_it_searches(tmp_path):
    robot = Robot(tmp_path, live=True)
    robot.roll_to(0)
    robot.look()
    assert robot.events[-1].result.code is Code.NO_POSE_YET
    robot.link._localiser._search.finding.result()
    robot.roll_to(3)
    robot.look()
    assert_pose(robot.events[-1].base_pose.T, robot.T_map_base, 0.2, 0.05)


def test_one_bad_view_rules_no_place_out_but_several_do():
    def view(x_m, scores):
        spots = sorted(
            ((score, stand(x_m + 5 * bay, 0)) for bay, score in enumerate(scores)), key=lambda spot: -spot[0]
        )
        finding = Finding(
            [Place(T, score, is_beaten=False) for score, T in spots], 0.9, is_there=True, complete=True
        )
        return finding, Moment(ns(x_m), Edge("odom", "side", stand(x_m, 0), ns(x_m)), None)

    survivors, left = Survivors.first(*view(0, (0.7, 0.95))), []
    for x_m in range(1, 5):
        finding, moment = view(x_m, (0.95, 0.9))
        survivors = survivors.after(finding, moment, 0.2, variances(0.05, 0.02))
        left.append(len(survivors.narrowed(finding).poses))
    assert left == [2, 2, 2, 1]


def test_tracking_goes_on_through_an_update_of_a_latched_map():
    feeder, (place, points) = Feeder(("side", "map"), mode="track", fixed_target=True), car_park()
    scan = BEAMS_32.scan(np.random.default_rng(0), [place.mesh], stand(0, 0.5, 1.2))
    assert [feeder.feed(scan, points[first::2]).method for first in range(3)] == ["network", "guess", "guess"]


def test_odometry_that_has_frozen_is_given_up(caplog):
    place, points = car_park()
    session, drive = session_in(points), Drive(place.mesh, straight(stand(-10, 0, 1.2), 8), 1.2)
    for time_s in np.arange(-0.2, 1.5, 0.05):
        session.add_tf(tf_message("odom", "source", np.eye(4), EPOCH_S + time_s), static=False)
    assert localised_errors_m(session, drive)[-4:].max() < 0.1
    assert "contradicts the scans" in caplog.text


def test_a_prior_does_not_choose_a_place_that_fits_worse():
    prior = UncertainPose(stand(0, 0), variances(0.1, 0.03))

    def beside_a_place_that_scores(score):
        places = [Place(stand(11, 0), score, is_beaten=False), Place(stand(0, 0), 0.9, is_beaten=False)]
        return locate(Finding(places, 0.9, is_there=True, complete=True), prior)

    assert beside_a_place_that_scores(0.91).found
    assert beside_a_place_that_scores(0.95).code is Code.AMBIGUOUS
