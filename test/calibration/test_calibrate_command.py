import ast
import json
from dataclasses import replace
from itertools import chain

import numpy as np
import pytest
import yaml
from commands import pcreg
from support import assert_bad_input, assert_pose, data_folder, needs_open3d, rig_pair

from pcreg_ros.geometry.transforms import roll_pitch_yaw
from pcreg_ros.io.files import read_file
from pcreg_ros.io.urdf import Urdf

needs_open3d()

from pcreg_ros.simulation import scenes, vehicles  # noqa: E402
from pcreg_ros.simulation.drives import Drive, straight  # noqa: E402

FRONT = ("--reference", "/front/points")


def record(path, vehicle, *legs):
    """Each leg is a drive and its seconds."""
    rng, starts_s = np.random.default_rng(0), np.cumsum([0, *(seconds for _, seconds in legs)])
    parts = (
        vehicles.deliveries(vehicle, drive, rng, s, at_s)
        for (drive, s), at_s in zip(legs, starts_s, strict=False)
    )
    vehicles.record_deliveries(path, chain(*parts))
    return path


def calibrate(*arguments, status=0):
    done = pcreg("calibrate", *arguments, "--json")
    assert done.returncode == status, done.stderr
    return {sensor["frame"]: sensor for sensor in map(json.loads, done.stdout.splitlines())}, done.stderr


@pytest.fixture(scope="module")
def ring():
    return vehicles.ring(np.random.default_rng(0))


@pytest.fixture(scope="module")
def parked(ring, tmp_path_factory):
    return record(tmp_path_factory.mktemp("rig") / "bag", ring, (vehicles.on_the_road(0, 0), 0.6))


def test_a_bag_and_a_urdf_give_a_new_urdf_with_the_true_mountings(ring, parked, tmp_path):
    drawn = vehicles.urdf(ring).replace("<robot", "<!-- as drawn -->\n<robot")
    (tmp_path / "car.urdf").write_text(drawn)
    out = tmp_path / "out"
    sensors, said = calibrate(parked, *FRONT, "--urdf", tmp_path / "car.urdf", "--output", out)
    for edge in Urdf(out / "car.urdf").edges:
        assert_pose(edge.T_parent_child, ring[edge.child].T_true, 0.05, 0.01)
    lines = zip(drawn.splitlines(), (out / "car.urdf").read_text().splitlines(), strict=True)
    assert [before.split()[0] for before, after in lines if before != after] == ["<origin"] * 3
    assert len(sensors["rear"]["through"]) == 1
    assert "3 of 3 sensors calibrated" in said
    whole = yaml.safe_load((out / "calibration.yaml").read_text())
    ground, T_front = (
        whole["reference"]["above_ground"],
        vehicles.on_the_road(0, 0).pose(0) @ ring["front"].T_true,
    )
    assert ground["height_m"] == pytest.approx(T_front[2, 3], abs=0.05)
    assert [ground["roll_deg"], ground["pitch_deg"]] == pytest.approx(
        np.degrees(roll_pitch_yaw(T_front)[:2]), abs=0.2
    )
    assert whole["loops"][0]["closure_m"] < 0.02
    assert len(np.unique(read_file(out / "merged.ply").records[["red", "green", "blue"]])) == 4
    assert (out / "calibration.png").read_bytes().startswith(b"\x89PNG")


def test_a_front_and_a_rear_sensor_are_calibrated_while_driving_with_their_clocks(tmp_path):
    car = dict(vehicles.front_and_rear(np.random.default_rng(0)))
    car["rear"] = replace(car["rear"], clock_offset_s=0.03)
    bag = record(tmp_path / "bag", car, (vehicles.on_the_road(0, 15), 6))
    sensors, said = calibrate(bag, *FRONT, "--output", tmp_path / "out")
    assert_pose(sensors["rear"]["T_reference_sensor"], vehicles.true_mountings(car)["rear"], 0.2, 0.05)
    assert sensors["rear"]["clock_offset_s"] == pytest.approx(0.03, abs=0.003)
    assert "its clock is off: add +" in said


def test_a_later_stop_serves_a_sensor_that_the_first_could_not(ring, tmp_path):
    car = {frame: ring[frame] for frame in ("front", "left")}
    field = Drive(scenes.bare_room((900, 900, 400)), straight(np.eye(4), 0), 1)
    bag = record(tmp_path / "bag", car, (field, 0.5), (vehicles.on_the_road(0, 0), 0.5), (field, 0.5))
    sensors, _ = calibrate(bag, *FRONT, "--output", tmp_path / "out")
    assert_pose(sensors["left"]["T_reference_sensor"], vehicles.true_mountings(car)["left"], 0.05, 0.01)


def test_a_urdf_that_nothing_measures_is_never_given_back_as_a_calibration(ring, tmp_path):
    car = {frame: ring[frame] for frame in ("front", "left")}
    bag = record(
        tmp_path / "bag", car, (Drive(scenes.bare_room((900, 900, 400)), straight(np.eye(4), 0), 1), 0.4)
    )
    (tmp_path / "car.urdf").write_text(vehicles.urdf(car))
    sensors, said = calibrate(
        bag, *FRONT, "--urdf", tmp_path / "car.urdf", "--output", tmp_path / "out", status=1
    )
    assert not sensors["left"]["accepted"]
    assert "park where both sensors see" in sensors["left"]["reason"]
    assert "FAILED: /left/points" in said
    assert not (tmp_path / "out" / "car.urdf").exists()


def test_a_run_with_fewer_sensors_keeps_the_earlier_calibration(parked, tmp_path):
    calibrate(parked, *FRONT, "--source", "/left/points", "--source", "/right/points", "--output", tmp_path)
    before = (tmp_path / "calibration.yaml").read_text()
    assert len(yaml.safe_load(before)["sensors"]) == 2
    calibrate(parked, *FRONT, "--source", "/left/points", "--output", tmp_path)
    assert (tmp_path / "calibration.yaml").read_text() == before
    assert (tmp_path / "calibration.partial1.yaml").exists()


def test_files_are_calibrated_and_odd_frames_stay_text(tmp_path):
    pair, odd = rig_pair("lidar", 0), 'a\'""" $(b) <c>'
    np.save(tmp_path / "top.npy", pair.target)
    np.save(tmp_path / "side.npy", pair.source)
    files = tmp_path / "side.npy", tmp_path / "top.npy"
    sensors, _ = calibrate(
        *files, "--reference", "top.npy", "--frame", f"{files[0]}={odd}", "--output", tmp_path / "out"
    )
    assert_pose(sensors[odd]["T_reference_sensor"], pair.T_target_source, 0.05, 0.01)
    module = ast.parse((tmp_path / "out" / "static_transforms.launch.py").read_text())
    ((*_, parent, _, child),) = next(
        ast.literal_eval(node.value) for node in module.body if isinstance(node, ast.Assign)
    )
    assert (parent, child) == ("top", odd)


def test_all_four_side_lidars_of_a_real_car_are_calibrated(tmp_path):
    folder = data_folder() / "hard" / "hesai_rig"
    pairs = json.loads((folder / "pairs.json").read_text())["pairs"]
    sensors, _ = calibrate(
        folder / "p64.npy", *(folder / pair["source"] for pair in pairs), "--output", tmp_path
    )
    for pair in pairs:
        assert_pose(
            sensors[pair["source"][:-4]]["T_reference_sensor"], np.array(pair["T_target_source"]), 2, 0.3
        )


def test_bad_input_is_refused_before_any_work(ring, parked, tmp_path):
    (tmp_path / "car.urdf").write_text(vehicles.urdf(ring))
    assert_bad_input(pcreg("calibrate", parked), "--reference", "/left/points")
    assert_bad_input(
        pcreg("calibrate", parked, *FRONT, "--urdf", tmp_path / "car.urdf", "--output", tmp_path),
        "is an input",
    )
    assert_bad_input(
        pcreg("bag", parked, "--source", "/left/points", "--source", "/rear/points"), "pcreg calibrate"
    )
    (tmp_path / "calibration.yaml").write_text("camera_matrix: []")
    assert_bad_input(pcreg("calibrate", parked, *FRONT, "--output", tmp_path), "no rig's calibration")
