"""Scenes that are built to fool the verdict."""

from dataclasses import replace
from functools import cache
from itertools import islice, product

import numpy as np
import pytest
from support import POSE_A, assert_pose, needs_open3d

from pcreg_ros import Code, Registrar, register
from pcreg_ros.geometry.transforms import apply, invert, pose_error, rigid

needs_open3d()

from pcreg_ros.simulation import places, scenes, sensors, worlds  # noqa: E402
from pcreg_ros.simulation.mesh import BOX, Mesh, stand  # noqa: E402
from pcreg_ros.simulation.pairs import simulated  # noqa: E402
from pcreg_ros.simulation.place_pairs import in_place, place_pairs  # noqa: E402

TELLING = ["corridor", "warehouse", "car_park", "lot", "trucks", "max_range_shell", "orchard", "trailer"]
BEAMS_16 = sensors.Sensor(sensors.spinning_rays(16, 900, -15, 15), 100, 0.02, 0.5)


@cache
def pairs_in(name):
    return [pair for _, pairs in islice(in_place(name).scenes(0, f"test {name}"), 3) for pair in pairs]


def accepted_right(pairs, guess_of):
    """How many are, having checked that none is accepted and wrong."""
    right = 0
    for pair in pairs:
        result = register(pair.source, pair.target, guess=guess_of(pair))
        if result.accepted:
            assert_pose(result.T_target_source, pair.T_target_source, 4, 0.6)
            error_deg, error_m = pose_error(result.T_target_source, pair.T_target_source)
            right += error_deg < 2 and error_m < 0.3
    return right


@pytest.mark.parametrize("guess", [None, np.eye(4)], ids=["no guess", "stale guess"])
@pytest.mark.parametrize("name", TELLING)
def test_details_tell_the_right_pose_from_its_look_alikes(name, guess):
    assert accepted_right(pairs_in(name), lambda _: guess) >= 6


@pytest.mark.parametrize("name", [*TELLING, "tunnel"])
def test_a_right_guess_is_kept_and_accepted(name):
    assert accepted_right(pairs_in(name), lambda pair: pair.T_target_source) >= 8


def test_a_trailer_on_an_empty_field_does_not_pass_for_standing_still():
    for pair, guess in product(pairs_in("field"), (None, np.eye(4))):
        result = register(pair.source, pair.target, guess=guess)
        assert not result.accepted or pose_error(result.T_target_source, pair.T_target_source)[1] < 0.6


@pytest.mark.parametrize("seed", [2, 5, 9, 10, 11, 12])
def test_a_pose_that_a_trailer_drags_off_after_a_short_step_is_not_accepted(seed):
    for pair in place_pairs(np.random.default_rng(seed), "field", apart_m=(0.8, 1.3)):
        result = register(pair.source, pair.target, guess=np.eye(4))
        assert not result.accepted or pose_error(result.T_target_source, pair.T_target_source)[1] < 0.6


@pytest.mark.parametrize("seed", range(10))
def test_a_parked_sensor_is_not_carried_off_by_a_convoy(seed):
    rng, lot = np.random.default_rng(seed), places.lot(seed).mesh

    def scan(travelled_m):
        convoy = Mesh()
        for x_m in (-12, 0, 12):
            convoy.add(BOX, stand(x_m + travelled_m, 3.5), (8, 2.3, 3), (0, 0, 0.3))
        return BEAMS_16.scan(rng, [lot, convoy], stand(2, 0, 1.8))

    result = register(scan(1), scan(0))
    assert not result.accepted or pose_error(result.T_target_source, np.eye(4))[1] < 0.1


def test_an_exact_tie_is_rejected_however_low_the_threshold():
    lidar, room = BEAMS_16, scenes.bare_room((24, 10, 3))
    rng = np.random.default_rng(0)
    source, target = (lidar.scan(rng, [room], T) for T in (stand(3, 1, 1, 0.4), stand(-2, 0.5, 1)))
    assert register(source, target, min_confidence=0.01).code is Code.AMBIGUOUS


@pytest.mark.parametrize("name", ["tunnel", "colonnade"])
def test_where_little_or_nothing_tells_bays_apart_none_is_guessed(name):
    assert accepted_right(pairs_in(name), lambda _: None) < len(pairs_in(name))


def scans(mesh, lidar, T_world_source, T_world_target):
    rng = np.random.default_rng(0)
    source, target = (lidar.scan(rng, [mesh], T) for T in (T_world_source, T_world_target))
    return source, target, invert(T_world_target) @ T_world_source


@pytest.mark.parametrize("place", [places.warehouse, places.corridor, places.car_park])
def test_a_still_sensor_is_accepted_as_still(place):
    source, target, T = scans(place(7).mesh, BEAMS_16, stand(1, 0, 1), stand(1, 0, 1))
    result = register(source, target)
    assert result.accepted
    assert_pose(result.T_target_source, T)


@pytest.mark.parametrize("travel_m", [0.3, 1, 3])
def test_scan_lines_on_level_ground_do_not_pull_the_polish_to_no_motion(travel_m):
    source, target, T = scans(places.lot(3).mesh, BEAMS_16, stand(travel_m, 0, 1.8), stand(0, 0, 1.8))
    assert_pose(register(source, target, guess=T).T_target_source, T, 0.3, 0.08)


def test_a_floor_that_is_seen_only_as_separate_lines_holds_the_height():
    mesh = Mesh()
    mesh.add(BOX, stand(0, 0), (200, 200, 1), (0, 0, -1))
    mesh.add(BOX, stand(9, 1), (0.2, 12, 5))
    mesh.add(BOX, stand(5, 7), (8, 0.2, 5))
    source, target, T = scans(mesh, BEAMS_16, stand(1, 0, 0.5, 0.2), stand(0, 0, 1.9))
    result = register(source, target, guess=T)
    assert result.accepted
    assert_pose(result.T_target_source, T, 0.5, 0.05)


@pytest.mark.parametrize("mounting_m", [(0, 0, 0), (1, 0, 1.8)])
@pytest.mark.parametrize("noise_m", [0, 0.02])
def test_missed_rays_at_the_maximum_range_are_dropped_and_nothing_else(street, noise_m, mounting_m):
    rng, near = np.random.default_rng(0), street.target[np.linalg.norm(street.target, axis=1) < 29]
    shell = sensors.spinning_rays(8, 900, 1, 15) * rng.normal(30, noise_m, (7200, 1))
    load = Registrar().load
    assert len(load(np.vstack([near, shell]) + mounting_m, "target").points) == len(near)
    assert len(load(near + mounting_m, "target").points) == len(near)


def test_only_a_sensors_origin_is_a_viewpoint(street, room):
    rng, load = np.random.default_rng(0), Registrar().load
    model = scenes.single_object(np.random.default_rng(4)).sample(rng, 20_000)
    mesh = places.warehouse(0).mesh
    site = np.concatenate(
        [apply(stand(x, 0, 1), BEAMS_16.scan(rng, [mesh], stand(x, 0, 1))) for x in range(-24, 25, 3)]
    )
    assert all(
        load(points, "source").viewpoint
        for points in (street.source, apply(rigid(POSE_A[:3, :3]), room.source))
    )
    assert not any(
        load(points, "source").viewpoint
        for points in (apply(stand(0, 0, 3), model), apply(stand(4, 0), model[::4]), site)
    )


@pytest.mark.parametrize("T_turned", [np.eye(4), POSE_A], ids=["z is 0", "any frame"])
def test_planar_scans_are_aligned_in_their_plane(T_turned):
    accepted = 0
    for pair in islice(simulated("planar").independent_pairs(0, "test"), 8):
        result = register(pair.source, apply(T_turned, pair.target.astype(float)))
        if result.accepted:
            accepted += 1
            assert_pose(invert(T_turned) @ result.T_target_source, pair.T_target_source, 1, 0.1)
            assert len(result.unconstrained) == 3
            assert np.linalg.eigvalsh(result.covariance).min() > 0
    assert accepted >= 6


def test_a_planar_pose_stays_in_the_plane_and_claims_nothing_outside_it():
    scanner = sensors.Sensor(sensors.spinning_rays(1, 720, 0, 0), 30, 0.01, 0.1)
    mesh = worlds.hall(np.random.default_rng(1)).mesh
    source, target, T = scans(mesh, scanner, stand(0.6, 0.3, 0.3, 0.8), stand(0, 0, 0.3))
    result = register(source, target)
    assert result.accepted
    assert_pose(result.T_target_source, T, 0.3, 0.02)
    assert np.allclose(result.T_target_source[2], (0, 0, 1, 0), atol=1e-6)
    deviations = np.sqrt(result.covariance.diagonal())
    assert deviations[[0, 1, 5]].max() < 0.05 < 0.9 < deviations[[2, 3, 4]].min()


def test_a_planar_scan_of_a_bare_corridor_is_free_to_slide():
    scanner = sensors.Sensor(sensors.spinning_rays(1, 720, 0, 0), 20, 0.01, 0.1)
    source, target, T = scans(scenes.bare_room((900, 3, 3)), scanner, stand(1, 0.2, 1), stand(0, 0, 1))
    assert register(source, target, guess=T).code == Code.UNCONSTRAINED


def test_a_convoy_that_hides_most_of_the_street_does_not_pass_for_standing_still():
    lidar = sensors.Sensor(sensors.spinning_rays(64, 512, -22, 22), 50, 0.015, 0.5)
    rng, street = np.random.default_rng(0), scenes.street(np.random.default_rng(6))

    def scan_at(x_m):
        trucks = Mesh()
        for ahead_m, aside_m in ((1, 3), (-1, -3), (11, 0), (-11, 0)):
            trucks.add(BOX, stand(x_m + ahead_m, aside_m), (13, 2.5, 3.4), (0, 0, 0.4))
        return lidar.scan(rng, [street, trucks], stand(x_m, 0, 1.9))

    result = register(scan_at(2.5), scan_at(0), guess=np.eye(4))
    assert result.code is Code.AMBIGUOUS or pose_error(result.T_target_source, stand(2.5, 0))[1] < 0.3


def test_traffic_that_passes_a_still_sensor_does_not_make_it_move():
    rng = np.random.default_rng(0)
    for street in (scenes.street(rng) for _ in range(3)):
        source, target = (
            BEAMS_16.scan(rng, [street, scenes.traffic(rng)], stand(0, 0, 1.8)) for _ in range(2)
        )
        result = register(source, target, guess=np.eye(4))
        assert result.accepted
        assert_pose(result.T_target_source, np.eye(4))


def test_noisy_missed_rays_are_dropped_in_the_frame_of_the_base_too():
    rng, T_base_sensor = np.random.default_rng(0), stand(1.2, 0, 2)
    lidar = replace(BEAMS_16, max_range_m=20, reports_misses=True)
    points = lidar.scan(rng, [places.lot(0).mesh], T_base_sensor)
    ranges_m = np.linalg.norm(points, axis=1, keepdims=True)
    noisy = apply(T_base_sensor, points * (1 + rng.normal(0, 0.03, ranges_m.shape) / ranges_m))
    assert len(Registrar().load(noisy, "source").points) < np.count_nonzero(ranges_m < 19.9) + 20
