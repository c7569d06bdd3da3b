import json
import multiprocessing
import subprocess
import sys
from itertools import islice

import numpy as np
import pytest
from scipy.stats import chi2
from support import (
    POSE_A,
    UTM,
    assert_pose,
    assert_script_passes,
    data_folder,
    needs_open3d,
    real_cases,
    rig_pair,
)
from threadpoolctl import threadpool_info, threadpool_limits

from pcreg_ros import Registrar, Settings, register
from pcreg_ros.geometry.transforms import apply, from_rpy, invert, perturb, pose_error, rigid
from pcreg_ros.learning import modelnet
from pcreg_ros.registration.cloud import example_cloud
from pcreg_ros.registration.prepare import prepare
from pcreg_ros.registration.priors import Priors
from pcreg_ros.runtime.blas import one_blas_thread
from pcreg_ros.runtime.stopwatch import Stopwatch


@pytest.mark.parametrize("method", ["gicp", "point_to_plane"])
@pytest.mark.parametrize("scene", ["street", "room"])
def test_two_sensors_are_aligned_with_no_settings(request, scene, method):
    pair = request.getfixturevalue(scene)
    result = register(pair.source, pair.target, polish_method=method)
    assert result.accepted
    assert result.method == "network"
    assert_pose(result.T_target_source, pair.T_target_source)
    assert 0.3 < result.fitness <= result.overlap <= 1
    assert 0 < result.rmse < 0.3
    assert np.linalg.eigvalsh(result.covariance).min() > 0
    plain = json.loads(json.dumps(result.to_json(), allow_nan=False))
    assert (plain["accepted"], plain["code"]) == (True, "aligned")


@pytest.mark.parametrize(
    "dataset", ["kitti00", "opencalib_multilidar", "sevenscenes_kitchen", "3dmatch_hotel2", "stanford_bunny"]
)
def test_real_scans_are_solved(dataset):
    cases = real_cases(dataset)[:7]
    assert sum(case.error(register(case.source, case.target).T_target_source) <= 1 for case in cases) >= 6


def test_the_network_alone_is_close_and_the_polish_is_closer(street):
    rough, fine = (register(street.source, street.target, polish=on).T_target_source for on in (False, True))
    assert_pose(rough, street.T_target_source, 2, 0.5)
    assert pose_error(fine, street.T_target_source)[1] < pose_error(rough, street.T_target_source)[1]


def test_a_polish_that_fits_worse_is_not_kept():
    """With twin points the guess is exact, and ICP between two differently cropped views is not."""
    points = np.random.default_rng(0).normal(size=(1000, 3))
    points *= (
        (1 + 0.3 * np.sin(3 * points[:, :1])) / np.linalg.norm(points, axis=1, keepdims=True) * (1, 0.7, 0.5)
    )
    source, target = points[points[:, 0] < 0.6], apply(POSE_A, points[points[:, 1] < 0.4])
    assert np.abs(register(source, target, guess=POSE_A).T_target_source - POSE_A).max() < 1e-12


def test_a_good_guess_spares_the_network_and_a_bad_one_does_no_harm(street):
    near = perturb(street.T_target_source, np.array([0.4, -0.3, 0.1, 0.01, 0.01, 0.03]))
    good, bad = (register(street.source, street.target, guess=T) for T in (near, POSE_A @ invert(near)))
    assert (good.method, good.timings["network"], bad.method) == ("guess", 0, "network")
    assert_pose(good.T_target_source, street.T_target_source)
    assert_pose(bad.T_target_source, street.T_target_source)


def test_candidates_compete_with_the_network(street):
    """PCRNet cannot turn a cloud upside down, so only the right candidate can win."""
    flip = from_rpy((np.pi, 0, 0))
    T_true = street.T_target_source @ invert(flip)
    result = register(
        apply(flip, street.source), street.target, model="pcrnet", candidates=[np.eye(4), T_true]
    )
    assert result.method == "candidate"
    assert result.timings["network"] > 0
    assert_pose(result.T_target_source, T_true)


@pytest.mark.parametrize("attempts", [1, 2, 5])
def test_the_network_tries_again_only_while_in_doubt(street, attempts):
    registrar = Registrar(Settings(attempts=attempts))

    def runs(source):
        clouds = registrar.load(source, "source"), registrar.load(street.target, "target")
        *_, verdict = registrar.search(*next(prepare(*clouds, Priors())), Stopwatch())
        return len(verdict.hypotheses.proposals)

    assert runs(street.source) == 1
    assert runs(rig_pair("lidar", 1).source) == attempts


def test_a_wrong_prior_does_not_crop_the_answer_away(street):
    near = street.source[np.linalg.norm(street.source, axis=1) < 16]
    assert_pose(
        register(near, street.target, candidates=[rigid(None, (0, 70, 0))]).T_target_source,
        street.T_target_source,
        0.5,
        0.1,
    )


def spoil(points, kind):
    rng = np.random.default_rng(0)
    extra = {
        "zeros": np.zeros((len(points) * 7 // 3, 3)),
        "offset zeros": np.full((len(points) * 7 // 3, 3), 0.3),
        "not finite": rng.choice([np.nan, np.inf, -np.inf], (len(points), 3)),
        "wild": rng.choice([1e38, -1e38, 1e20, 3e9, 1e5], (20, 3)),
    }[kind]
    return np.insert(points, rng.integers(0, len(points), len(extra)), extra, axis=0)


@pytest.mark.parametrize("kind", ["zeros", "offset zeros", "not finite", "wild"])
def test_invalid_points_change_nothing(street, kind):
    clean, result = (
        register(street.source, street.target),
        register(spoil(street.source, kind), spoil(street.target, kind)),
    )
    assert result.accepted
    assert_pose(result.T_target_source, street.T_target_source)
    if kind in ("zeros", "not finite"):
        assert np.array_equal(result.T_target_source, clean.T_target_source)
        assert result.fitness == clean.fitness


@pytest.mark.parametrize("source_offset", [UTM, np.zeros(3)])
def test_map_coordinates_lose_no_accuracy(street, source_offset):
    result = register(street.source + source_offset, street.target + UTM)
    assert result.accepted
    assert_pose(
        rigid(None, -UTM) @ result.T_target_source @ rigid(None, source_offset), street.T_target_source
    )


def test_very_unequal_densities_are_aligned(street):
    sparse = street.source[np.random.default_rng(0).choice(len(street.source), 1500, replace=False)]
    assert_pose(register(sparse, street.target).T_target_source, street.T_target_source, 1, 0.2)


def test_millimetres_work_on_both_sides_or_when_declared(street):
    both = register(street.source * 1000, street.target * 1000).T_target_source
    assert_pose(rigid(both[:3, :3], both[:3, 3] / 1000), street.T_target_source)
    assert_pose(
        register(street.source * 1000, street.target, source_unit_m=0.001).T_target_source,
        street.T_target_source,
    )


@pytest.mark.parametrize("T", [np.eye(4), from_rpy((0, 0, np.pi))])
def test_a_cloud_against_its_own_copy_gives_finite_results(street, T):
    result = register(street.source, apply(T, street.source))
    assert_pose(result.T_target_source, T, 0.05, 0.01)
    assert np.linalg.eigvalsh(result.covariance).min() > 0


@pytest.mark.parametrize(
    "crop",
    [
        {"source_min_range_m": 500},
        {"target_max_range_m": 0.5},
        {"source_box_m": [0, 0, 90, 1, 1, 91]},
        {"target_box_m": (0, 0, 90, 1, 1, 91)},
    ],
)
def test_crops_apply_to_their_own_cloud(street, crop):
    side = next(iter(crop)).partition("_")[0]
    assert f"the {side} has 0 valid" in register(street.source, street.target, **crop).reason


def test_a_crop_removes_the_robots_body(street):
    body = np.random.default_rng(0).uniform(-0.4, 0.4, (5000, 3)).astype(np.float32)
    cropped = register(np.vstack([street.source, body]), street.target, source_min_range_m=0.8)
    assert np.array_equal(cropped.T_target_source, register(street.source, street.target).T_target_source)


def register_in_child(pair):
    return register(pair.source, pair.target).T_target_source


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_the_same_input_gives_the_same_pose_on_any_thread_count_or_process(street, room):
    first = register_in_child(street)
    register_in_child(room)
    assert np.array_equal(register(street.source, street.target, threads=1).T_target_source, first)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert np.array_equal(pool.apply_async(register_in_child, [street]).get(60), first)


def test_a_loaded_target_gives_the_same_result_whatever_it_met_before(street):
    registrar = Registrar()
    target = registrar.load(street.target, "target")
    registrar.register(street.source[np.linalg.norm(street.source, axis=1) < 12], target)
    again, fresh = registrar.register(street.source, target), register(street.source, street.target)
    assert np.array_equal(again.T_target_source, fresh.T_target_source)
    assert again.confidence == fresh.confidence


def test_inputs_are_not_changed_and_may_be_any_view(street):
    wide = np.asfortranarray(np.column_stack([street.source, street.source]))
    before = wide.copy()
    assert_pose(register(wide[:, :3], street.target.tolist()).T_target_source, street.T_target_source)
    assert np.array_equal(wide, before)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"source": np.zeros((3, 100))}, r"source must be an \(N, 3\)"),
        ({"target": np.zeros((9, 3), complex)}, "target must be"),
        ({"source": np.broadcast_to(np.float32(1), (30_000_001, 3))}, "limit is 30,000,000"),
        ({"guess": np.eye(3)}, "guess must be a 4 x 4"),
        ({"guess": np.diag([1, 1, -1, 1])}, "guess must be rigid"),
        ({"candidates": [POSE_A.T]}, "candidate must be rigid"),
        ({"polsh": False}, "did you mean 'polish'"),
        ({"polish": "no"}, "true or false"),
        ({"device": "gpu"}, "one of auto, cpu, cuda"),
        ({"model": "nowhere"}, "neither a file nor one of: prnet"),
        ({"attempts": 0}, "from 1 to"),
        ({"min_confidence": float("nan")}, "from 0 to 1"),
        ({"source_box_m": (1, 2, 3)}, "six numbers"),
        ({"target_min_range_m": 5, "target_max_range_m": 2}, "must be above"),
    ],
)
def test_a_wrong_call_names_its_fault(arguments, words):
    with pytest.raises(ValueError, match=words):
        register(**{"source": np.ones((9, 3)), "target": np.ones((9, 3)), **arguments})


def test_settings_refuse_an_unknown_name():
    with pytest.raises(ValueError, match="unknown setting 'voxel'"):
        Settings(voxel=0.1)


@pytest.mark.parametrize(("family", "count"), [("depth", 100), ("drive", 100), ("object", 200)])
def test_the_covariance_holds_the_truth_about_as_often_as_it_claims(family, count):
    needs_open3d()
    from pcreg_ros.simulation.pairs import simulated

    def nudged(pair):
        return perturb(pair.T_target_source, np.array([0, 0, 0, 0.01, 0.01, 0.01]))

    pairs = islice(simulated(family).independent_pairs(0, "test"), count)
    results = ((pair, register(pair.source, pair.target, guess=nudged(pair))) for pair in pairs)
    inside = [
        result.pose.chi_square(pair.T_target_source) < chi2.ppf(0.95, 6)
        for pair, result in results
        if result.accepted
    ]
    assert len(inside) > 0.7 * count
    assert 0.85 <= np.mean(inside) <= 0.99


NEW_KERNELS = """
import sys, numpy as np, pcreg_ros
from support import compiled
pcreg_ros.Registrar().warm_up()
before, (source, target, other) = compiled(), np.load(sys.argv[1]).values()
flat = target[np.abs(target[:, 2]) < 0.1] * (1, 1, 0)
for pair in ((source, target), (other, target), (source.astype(float), other), (flat, flat)):
    pcreg_ros.register(*pair)
sys.exit(str(compiled() - before) if compiled() - before else 0)
"""


def test_nothing_is_compiled_after_the_warm_up(tmp_path, street):
    np.savez(tmp_path / "clouds", street.source, street.target, rig_pair("lidar", 1).source)
    assert_script_passes(NEW_KERNELS, tmp_path / "clouds.npz")


def test_blas_has_one_thread_until_the_last_overlapping_call_ends():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        first, second = one_blas_thread(), one_blas_thread()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert 1 in threads()
        register(example_cloud(0), example_cloud(1))
        assert threads() == {2}


def test_importing_is_light_and_the_engine_needs_neither_ros_nor_open3d():
    code = (
        "import sys, pcreg_ros; assert not {'torch', 'open3d', 'rclpy'} & set(sys.modules);"
        "pcreg_ros.Registrar().warm_up(); assert not {'open3d', 'rclpy'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("number", [354, 936, 2308])
def test_without_the_polish_a_rival_that_slid_into_place_is_not_returned_where_it_began(number):
    shape = modelnet.load(data_folder() / "modelnet40", "test").points[number]
    pair = modelnet.make_pair(np.random.default_rng(number), shape, "paper", False)
    result = register(pair.source, pair.target, polish=False)
    assert result.accepted
    assert pose_error(result.T_target_source, pair.T_target_source)[1] < 0.001


@pytest.mark.parametrize("model", ["prnet", "pcrnet"])
def test_without_the_polish_a_rough_guess_is_never_accepted_as_it_was_given(street, model):
    guess = perturb(street.T_target_source, np.array([2.5, 2.0, 0, 0, 0, 0]))
    assert register(street.source, street.target, guess=guess, model=model).accepted
    result = register(street.source, street.target, guess=guess, model=model, polish=False)
    if model == "prnet":
        assert result.accepted
        assert pose_error(result.T_target_source, street.T_target_source)[1] < 0.5
    else:  # it knows only objects
        assert not result.accepted
        assert "turn polish on" in result.reason
