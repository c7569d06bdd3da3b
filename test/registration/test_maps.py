"""A scan in a whole map, with no guess or a rough one."""

from functools import cache

import numpy as np
import pytest
from support import POSE_A, UTM, assert_pose, needs_open3d

from pcreg_ros import Code, Registrar
from pcreg_ros.geometry.neighbours import KdTree
from pcreg_ros.geometry.transforms import apply, invert, rigid
from pcreg_ros.registration.cloud import Cloud

needs_open3d()

from benchmarks.maps import map_of  # noqa: E402
from pcreg_ros.simulation import places  # noqa: E402
from pcreg_ros.simulation.drives import BEAMS_32, survey  # noqa: E402
from pcreg_ros.simulation.mesh import stand  # noqa: E402
from pcreg_ros.simulation.town import Town  # noqa: E402

registrar = cache(Registrar)


def scan(mesh, T):
    return BEAMS_32.scan(np.random.default_rng(0), [mesh], T)


@cache
def town():
    made = Town.of(0, 2)
    return made, survey(made.mesh, made.stops_m(20), 0.3)


@cache
def loaded(make_place):
    return registrar().load(map_of(make_place(0)), "target")


@pytest.mark.parametrize("map_is_source", [False, True])
def test_a_scan_is_found_whichever_side_the_map_is_and_wherever_its_origin(map_is_source):
    made, points = town()
    T_utm_town, T_town_scan = rigid(None, UTM) @ POSE_A, stand(130, 101, 1.9, 2)
    clouds, T_utm_scan = (
        (scan(made.mesh, T_town_scan), apply(T_utm_town, points.astype(float))),
        T_utm_town @ T_town_scan,
    )
    result = registrar().register(*(clouds[::-1] if map_is_source else clouds))
    assert (result.accepted, result.method) == (True, "network")
    assert_pose(
        invert(result.T_target_source) if map_is_source else result.T_target_source, T_utm_scan, 0.2, 0.1
    )


def test_a_scan_from_another_town_is_not_in_the_map():
    other, rng, whole = Town.of(1, 2), np.random.default_rng(0), registrar().load(town()[1], "target")
    assert not any(registrar().register(scan(other.mesh, other.pose(rng)), whole).accepted for _ in range(3))


@pytest.mark.parametrize("guess_error", [None, stand(2.6, -1, 0, 2), stand(places.warehouse(0).period_m, 0)])
def test_the_pallets_tell_the_bays_of_a_warehouse_apart_though_a_fifth_have_changed(guess_error):
    today = places.warehouse(0, 0.2)
    T = stand(3, today.lanes_m[0], today.height_m, 0.1)
    guess = None if guess_error is None else T @ guess_error
    result = registrar().register(scan(today.mesh, T), loaded(places.warehouse), guess=guess)
    assert result.accepted
    assert_pose(result.T_target_source, T, 0.3, 0.1)


def test_a_warehouse_with_other_pallets_matches_no_one_place():
    other = places.warehouse(0, 1.0)
    result = registrar().register(scan(other.mesh, stand(3, 0, other.height_m)), loaded(places.warehouse))
    assert result.code is Code.AMBIGUOUS


def test_a_rough_guess_does_not_choose_a_rib_of_a_tunnel():
    tunnel, rng = places.tunnel(0), np.random.default_rng(0)
    for x_m in (-50, 10, 60):
        T = stand(x_m, 0.3, tunnel.height_m)
        result = registrar().register(
            scan(tunnel.mesh, T), loaded(places.tunnel), guess=T @ stand(3, 0.5, 0, rng.uniform(1, 5))
        )
        assert not result.accepted or np.linalg.norm((result.T_target_source - T)[:3, 3]) < 0.1


def test_the_map_of_a_straight_tunnel_has_no_viewpoint():
    assert registrar().load(map_of(places.tunnel(21)), "target").viewpoint is None


def test_a_crop_by_blocks_has_the_surface_of_a_plain_one():
    whole = Cloud.clean(np.random.default_rng(0).uniform((-99, -99, 0), (99, 99, 0.1), (600_000, 3)))
    middle_m = np.array([20.0, -30, 0])
    plain, by_blocks = whole.within(middle_m, 25).points, whole.points_near(middle_m, 25, 3.0)
    assert len(by_blocks) < len(plain)
    assert KdTree(by_blocks).query(plain)[1].max() < 0.75
