"""Two sensors through the session that the node and `pcreg bag` share."""

from dataclasses import replace

import numpy as np
import pytest
from feeder import Feeder, drive
from support import assert_pose, assert_script_passes, rig

from pcreg_ros.geometry.transforms import apply, from_rpy
from pcreg_ros.stream.events import StaticTransformsChanged
from pcreg_ros.stream.notices import StreamCode


def calibrated(feeder):
    return feeder.link.describe()["T_target_source"]


@pytest.mark.parametrize(("sensors", "seed"), [("lidar", 0), ("lidar", 3), ("depth", 1)])
def test_a_still_rig_is_calibrated_to_a_twentieth_of_a_degree_and_a_centimetre(sensors, seed):
    feeder = Feeder(mode="calibrate")
    feeder.watch(rig(sensors, seed), 5)
    (changed,) = feeder.events_of(StaticTransformsChanged)
    (edge,) = changed.edges
    assert not feeder.edges
    assert_pose(edge.T_parent_child, rig(sensors, seed).T_target_source, 0.05, 0.01)


@pytest.mark.parametrize("step_m", [1.0, 0.05])
def test_a_creeping_rig_is_not_taken_for_a_parked_one(step_m):
    feeder, rng = Feeder(mode="calibrate"), np.random.default_rng(0)
    for x_m in step_m * np.arange(8):  # with the source half a sweep late
        feeder.feed(
            rig().moved((x_m + step_m / 2, 0, 0)).scan_source(rng), rig().moved((x_m, 0, 0)).scan_target(rng)
        )
    assert feeder.link.describe() is None
    feeder.watch(rig().moved((8, 0, 0)), 7)
    assert_pose(calibrated(feeder), rig().T_target_source, 0.05, 0.01)


def test_a_rig_that_never_stops_is_calibrated_and_told_that_its_clocks_were_trusted():
    feeder = Feeder(mode="calibrate")
    drive(feeder, rig(), 0, 2.3)
    assert_pose(calibrated(feeder), rig().T_target_source, 0.1, 0.03)
    assert (
        "each millisecond between them means 10 mm of sliding along (1, 0, 0)"
        in feeder.link.mounting().notes[0]
    )


NEW_KERNELS = """
import sys
from feeder import Feeder, drive
from support import compiled, rig
feeder = Feeder(mode="calibrate")
feeder.session.warm_up()
before = compiled()
drive(feeder, rig(), 0, 2.3)
assert feeder.link.describe()
sys.exit(str(compiled() - before) if compiled() - before else 0)
"""


def test_calibrating_compiles_nothing_after_the_warm_up():
    rig()  # skips without the simulator
    assert_script_passes(NEW_KERNELS)


def test_clocks_in_doubt_at_one_speed_leave_the_way_ahead_undetermined():
    feeder = Feeder(mode="calibrate")
    drive(feeder, rig(), 0, 2.3, late_s=0.04)
    assert feeder.link.describe() is None
    assert "undetermined: sliding along (1, 0, 0)" in feeder.link.mounting().state.text
    assert "speed up and slow down" in feeder.link.mounting().state.text


def test_against_a_fixed_map_it_is_the_sensor_that_must_stand_still(street, tmp_path):
    np.save(tmp_path / "map.npy", street.target)
    feeder, rng = Feeder(mode="calibrate", target_file=tmp_path / "map.npy"), np.random.default_rng(0)
    for x_m in (0.5, 1, 1.5):
        assert feeder.feed(rig().moved((x_m, 0, 0)).scan_source(rng)).accepted
    assert feeder.link.mounting().state.code is StreamCode.RIG_MOVING
    for _ in range(5):
        feeder.feed(rig().scan_source(rng))
    assert_pose(calibrated(feeder), rig().T_target_source, 0.05, 0.01)


@pytest.mark.parametrize("knock_deg", [5, 0.5])
def test_a_sensor_that_is_knocked_while_parked_is_calibrated_anew_within_a_second(knock_deg, caplog):
    feeder = Feeder(mode="calibrate")
    feeder.watch(rig(), 8)
    knocked = replace(rig(), T_target_source=rig().T_target_source @ from_rpy((0, np.radians(knock_deg), 0)))
    feeder.watch(knocked, 6)
    assert f"source has moved on its mount, by {knock_deg:.1f} deg" in caplog.text
    assert_pose(calibrated(feeder), knocked.T_target_source, 0.05, 0.01)


def test_a_sensor_that_is_knocked_while_driving_is_calibrated_anew(caplog):
    feeder = Feeder(mode="calibrate")
    drive(feeder, rig(), 0, 2.1)
    knocked = replace(rig(), T_target_source=rig().T_target_source @ from_rpy((0, 0, np.radians(5))))
    drive(feeder, knocked, 2.1, 4.6)
    assert "has moved on its mount, by 5.0 deg" in caplog.text
    assert_pose(calibrated(feeder), knocked.T_target_source, 0.1, 0.03)


def test_frames_that_each_show_a_part_of_the_view_are_gathered():
    feeder, rng = Feeder(mode="calibrate"), np.random.default_rng(0)
    for _ in range(15):
        feeder.feed(*(rng.permutation(scan(rng))[:2500] for scan in (rig().scan_source, rig().scan_target)))
    assert_pose(calibrated(feeder), rig().T_target_source, 0.05, 0.015)


def test_what_walks_past_a_stop_is_left_out_of_its_cloud():
    from pcreg_ros.registration.cloud import Cloud
    from pcreg_ros.simulation.mesh import BOX, Mesh, stand
    from pcreg_ros.stream.calibration.stops import Stop

    rng, still = np.random.default_rng(0), rig()

    def sweep(x_m):
        walker = Mesh()
        walker.add(BOX, stand(x_m, 2.5), (0.5, 0.5, 1.8))
        return Cloud.clean(still.target.scan(rng, [still.mesh, walker], still.T_world_target))

    def on_the_walkers_way(cloud):
        x_m, y_m, z_m = apply(still.T_world_target, cloud.sensor_points).T
        return np.count_nonzero(
            (np.abs(x_m - 6.5) < 2) & (np.abs(y_m - 2.5) < 0.3) & (z_m > 0.4) & (z_m < 1.8)
        )

    stop = Stop(sweep(5), 0)
    in_one_sweep = on_the_walkers_way(stop.cloud)
    assert all(stop.extend(sweep(5 + number * 0.4), number / 10) for number in range(1, 8))
    assert on_the_walkers_way(stop.cloud) < in_one_sweep / 4
