"""What the picture of a registration shows, and how clouds are framed and poses worded."""

from dataclasses import replace

import numpy as np
import pytest
from support import UTM, rig, rig_pair, scan

from pcreg_ros.geometry.transforms import apply, from_rpy, rigid
from pcreg_ros.geometry.uncertain import variances
from pcreg_ros.io.framing import is_optical, upright_axes
from pcreg_ros.io.pose_wording import describe_pose
from pcreg_ros.io.registration_plot import registration_figure
from pcreg_ros.io.residuals import misfits
from pcreg_ros.registration.cloud import Cloud
from pcreg_ros.registration.codes import Code
from pcreg_ros.registration.result import Registration


def accepted(T):
    return Registration(T, True, Code.ALIGNED, "aligned", covariance=variances(0.002, 1e-4))


def panels(source, target, result):
    figure = registration_figure(Cloud.clean(source), Cloud.clean(target), result)
    return {panel.get_label(): panel for panel in figure.axes}


def page_axis(label, limits):
    """The direction in the target's frame in which the page runs."""
    return np.eye(3)["xyz".index(label[0])] * np.sign(limits[1] - limits[0])


@pytest.mark.parametrize(("sensors", "seed"), [*(("lidar", seed) for seed in range(6)), ("depth", 1)])
def test_a_scene_is_drawn_from_above_and_upright_in_the_targets_own_coordinates(sensors, seed):
    camera = sensors == "depth"
    pair = scan(rig(sensors, seed).in_optical_frames()) if camera else rig_pair(sensors, seed)
    source, target, up = pair.source[::4], pair.target[::4], (0, -1, 0) if camera else (0, 0, 1)
    drawn = panels(source, target, accepted(pair.T_target_source))
    after, side = drawn["after"], drawn["side"]
    right, top = (
        page_axis(after.get_xlabel(), after.get_xlim()),
        page_axis(after.get_ylabel(), after.get_ylim()),
    )
    assert np.array_equal(np.cross(right, top), up), "the direction towards the reader"
    assert np.array_equal(page_axis(side.get_ylabel(), side.get_ylim()), up)
    for line, points in zip(after.lines, (target, apply(pair.T_target_source, source)), strict=True):
        assert np.allclose(line.get_xydata(), points @ np.transpose([right, top]), atol=1e-3)


def test_a_scan_in_a_large_map_gets_a_close_up(street):
    town = np.vstack([street.target + UTM + (x_m, 0, 0) for x_m in range(0, 1500, 300)])
    drawn = panels(street.target, town, accepted(rigid(None, np.add(UTM, (300, 0, 0)))))
    left_m, right_m = drawn["after"].get_xlim()
    assert UTM[0] + 200 < left_m < UTM[0] + 300 < right_m < UTM[0] + 400
    assert np.ptp(drawn["first"].get_xlim()) > 1200


def test_the_residuals_show_an_error_of_10_cm(street):
    def median_mm(T):
        (dots,) = panels(street.source, street.target, accepted(T))["residuals"].collections
        return np.ma.median(dots.get_array())

    assert median_mm(street.T_target_source) < 20
    assert 80 < median_mm(rigid(None, (0, 0, 0.1)) @ street.T_target_source) < 120


@pytest.mark.parametrize("error_m", 0.1 * np.eye(3))
def test_an_error_of_10_cm_lights_up_a_street(street, error_m):
    source, target, T = Cloud.clean(street.source), Cloud.clean(street.target), street.T_target_source
    assert len(misfits(source, target, T)) < 20
    assert len(misfits(source, target, rigid(None, error_m) @ T)) > 100


@pytest.mark.parametrize("points", [0, 1, 5000])
def test_no_title_is_clipped_whatever_the_clouds_and_the_reason(street, points):
    result = Registration.rejected(Code.AMBIGUOUS, "costs $5, or $6; " * 30)
    figure = registration_figure(
        Cloud.clean(street.source[:points]), Cloud.clean(street.target + UTM), result
    )
    figure.draw_without_rendering()
    for title in [*figure.texts, *(panel.title for panel in figure.axes)]:
        assert all(figure.bbox.contains(*corner) for corner in title.get_window_extent().corners())


def test_only_a_cameras_cloud_is_taken_for_optical(street):
    camera = rig("depth", 1)
    assert is_optical(Cloud.clean(scan(camera.in_optical_frames()).target))
    for points in (
        scan(camera).target,
        street.target,
        np.add(street.target, (0, 0, 900)),
        street.target + UTM,
    ):
        assert not is_optical(Cloud.clean(points))


@pytest.mark.parametrize("sensors", ["lidar", "depth"])
def test_a_tilted_sensor_is_levelled_by_the_floor(sensors):
    tilted = replace(rig(sensors, 0), T_world_target=from_rpy((0.2, 0.5, 1.0), (0, 0, 1.6)))
    tilted = tilted.in_optical_frames() if sensors == "depth" else tilted
    axes = upright_axes(Cloud.clean(scan(tilted).target), "sensor", level=True)
    assert np.linalg.det(axes) == pytest.approx(1)
    assert (tilted.T_world_target[:3, :3] @ axes)[2, 2] > np.cos(np.radians(2))


def test_optical_frames_change_the_rigs_axes_and_not_what_it_sees():
    body, optical = scan(rig("depth", 1)), scan(rig("depth", 1).in_optical_frames())
    seen = [apply(pair.T_target_source, pair.source).mean(0) for pair in (body, optical)]
    forward, left, up = seen[0]
    assert np.allclose(seen[1], (-left, -up, forward), atol=0.01)


def test_a_pose_has_the_digits_that_its_deviation_allows():
    T = from_rpy(np.radians([1.23456, -0.00001, 170]), (1.23456789, 5400000.5, -1e-9))
    assert describe_pose(T) == "xyz 1.2346 5400000.5000 0.0000 m, roll pitch yaw 1.235 0.000 170.000 deg"
    assert describe_pose(T, variances(0.02, np.radians(0.1))) == (
        "xyz 1.235 5400000.500 0.000 m, roll pitch yaw 1.23 0.00 170.00 deg, deviation 35 mm and 0.17 deg"
    )
