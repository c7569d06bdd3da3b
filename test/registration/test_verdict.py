from itertools import pairwise

import numpy as np
import pytest
from support import ROOT, bare_pair, real_cases, rig_pair

from pcreg_ros import Code, register
from pcreg_ros.geometry.transforms import from_rpy, pose_error


@pytest.mark.parametrize(
    "points",
    [
        *(np.random.default_rng(0).random((n, 3)) for n in (0, 1, 3, 10)),
        np.full((500, 3), np.nan),
        np.ones((500, 3)),
    ],
    ids=["0", "1", "3", "10", "all NaN", "all alike"],
)
def test_too_few_points_are_rejected_with_the_count(street, points):
    for result in (register(points, street.target), register(street.source, points)):
        assert not result.accepted
        assert result.code == Code.TOO_FEW_POINTS
        assert np.array_equal(result.T_target_source, np.eye(4))


@pytest.mark.parametrize("shift_m", [0, 1])
@pytest.mark.parametrize("guessed", [False, True])
def test_a_corridor_is_rejected_with_its_free_direction(shift_m, guessed):
    pair = bare_pair((900, 3, 2.6), from_rpy((0, 0, 0), (shift_m, 0.3, 1)), from_rpy((0, 0, 0), (0, 0.3, 1)))
    result = register(pair.source, pair.target, guess=pair.T_target_source if guessed else None)
    assert not result.accepted
    assert result.code == Code.UNCONSTRAINED
    assert result.fitness > 0.7
    assert len(result.unconstrained) == 1
    assert abs(result.unconstrained[0, 0]) > 0.95


def test_open_ground_leaves_three_motions_free():
    pair = bare_pair((900, 900, 900), from_rpy((0, 0, 1), (3, 0, 2)), from_rpy((0, 0, 0), (0, 0, 2)))
    result = register(pair.source, pair.target)
    assert not result.accepted
    assert len(result.unconstrained) == 3
    assert np.abs(result.unconstrained[:, 2:5]).max() < 0.1


@pytest.mark.parametrize("size_m", [(8, 5, 3), (6, 6, 2.5), (14, 9, 4)])
def test_a_symmetric_room_is_ambiguous_until_there_is_a_guess(size_m):
    pair = bare_pair(size_m, from_rpy((0.1, 0.2, 1), (1, -0.5, 1.3)), from_rpy((0, 0.3, 0), (-1, 0.6, 1)))
    assert register(pair.source, pair.target).code == Code.AMBIGUOUS
    assert register(pair.source, pair.target, guess=pair.T_target_source).accepted


@pytest.mark.parametrize("yaw_rad", [0.3, -0.6, 1.0])
def test_of_poses_that_fit_alike_the_least_turned_is_the_estimate(yaw_rad):
    pair = bare_pair(
        (8, 5, 3), from_rpy((0.1, 0.2, yaw_rad), (1, -0.5, 1.3)), from_rpy((0, 0.3, 0), (-1, 0.6, 1))
    )
    result = register(pair.source, pair.target)
    assert not result.accepted
    assert pose_error(result.T_target_source, pair.T_target_source)[0] < 1


@pytest.mark.parametrize(("period_m", "yaw_rad"), [(4, 0), (5, 1), (7, 2)])
def test_sensors_one_period_apart_in_a_colonnade_are_not_put_in_one_place(period_m, yaw_rad):
    pillars_m = [(number * period_m, 2.5) for number in range(-30, 31)]
    poses = from_rpy((0, 0, yaw_rad), (1 + period_m, 0.2, 1.2)), from_rpy((0, 0, 0), (1, 0.2, 1.2))
    pair = bare_pair((900, 7, 4), *poses, pillars_m)
    assert register(pair.source, pair.target).code == Code.AMBIGUOUS


@pytest.mark.parametrize("shape", ["box", "ball", "line", "plane", "sphere", "cylinder", "two points"])
@pytest.mark.parametrize("count", [60, 600, 20_000])
def test_noise_and_featureless_shapes_are_rejected(shape, count):
    def cloud(seed):
        rng = np.random.default_rng(seed)
        uniform, normal = rng.uniform(-5, 5, (count, 3)), rng.normal(size=(count, 3))
        return {
            "box": uniform,
            "ball": normal,
            "line": uniform * (1, 0, 0),
            "plane": uniform * (1, 1, 0.001),
            "sphere": normal / np.linalg.norm(normal, axis=1, keepdims=True),
            "cylinder": np.column_stack(
                [np.cos(4 * uniform[:, 0]), np.sin(4 * uniform[:, 0]), uniform[:, 2]]
            ),
            "two points": np.sign(uniform[:, :1]) * (1, 2, 3),
        }[shape]

    result = register(cloud(0), cloud(1))
    assert not result.accepted, result.reason
    assert np.isfinite(result.T_target_source).all()


@pytest.mark.parametrize("sensors", ["lidar", "depth"])
def test_unrelated_scenes_are_rejected(sensors):
    pairs = [rig_pair(sensors, seed) for seed in range(6)]
    assert not any(register(a.source, b.target).accepted for a, b in pairwise(pairs))


def test_unrelated_real_rooms_are_rejected():
    pairs = zip(real_cases("3dmatch_home1")[:8], real_cases("3dmatch_hotel2"), strict=False)
    assert not any(register(a.source, b.target).accepted for a, b in pairs)


def test_a_ceiling_is_not_laid_on_a_floor():
    pair = bare_pair((30, 20, 3), from_rpy((0, 0, 0), (1, 0, 1.5)), from_rpy((0, 0, 0), (0, 0, 1.5)))
    assert not register(pair.source[pair.source[:, 2] > 1], pair.target[pair.target[:, 2] < -1]).accepted


def test_millimetres_against_metres_is_rejected_with_the_sizes(street):
    for result in (
        register(street.source * 1000, street.target),
        register(street.source, street.target * 1000),
    ):
        assert not result.accepted
        assert "source_unit_m" in result.reason


@pytest.mark.parametrize("scene", ["street", "room"])
def test_a_mirrored_cloud_is_rejected_as_such(request, scene):
    pair = request.getfixturevalue(scene)
    assert register(pair.source * (1, -1, 1), pair.target).code == Code.MIRRORED


@pytest.mark.parametrize(("dataset", "number"), [("3dmatch_home1", 17), ("3dmatch_hotel2", 26)])
def test_a_mirrored_room_is_rejected_though_a_part_of_it_fits(dataset, number):
    case = real_cases(dataset)[number]
    assert not register(case.source * np.float32([1, -1, 1]), case.target).accepted


def test_a_scaled_cloud_is_rejected_though_its_best_pose_leans_the_other_way():
    case = real_cases("sevenscenes_kitchen")[2]
    assert register(case.source * np.float32(1.1), case.target).code == Code.SCALED


@pytest.mark.parametrize("size", [0.9, 1.1])
@pytest.mark.parametrize("guessed", [False, True])
def test_a_scaled_cloud_is_rejected_with_the_factor(room, size, guessed):
    result = register(room.source * size, room.target, guess=room.T_target_source if guessed else None)
    assert result.code == Code.SCALED
    assert f"at {1 / size:.2f} times" in result.reason


def test_every_code_is_explained():
    page = (ROOT / "docs/troubleshooting.md").read_text()
    assert not [code for code in Code if f"`{code}`" not in page]


def test_a_rejected_pose_claims_no_certainty(street):
    result = register(street.source, street.target, min_confidence=1)
    assert not result.accepted
    assert result.covariance.diagonal().min() >= 1e6


def test_of_a_round_things_poses_the_estimate_is_the_one_that_lays_point_on_point():
    rng, T = np.random.default_rng(0), from_rpy((0, 0, 0.6))
    angle_rad, height_m = rng.uniform(0, 2 * np.pi, 900), rng.uniform(0, 1, 900)
    vase = np.column_stack(
        [(0.3 + height_m**2) * np.cos(angle_rad), (0.3 + height_m**2) * np.sin(angle_rad), height_m + 3]
    )
    assert pose_error(register(vase, vase @ T[:3, :3].T, polish=False).T_target_source, T)[0] < 0.1
