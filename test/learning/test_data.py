from itertools import islice

import numpy as np
import pytest
from bag_forms import cut_off, write_bag
from scipy.spatial import cKDTree
from support import cloud_message, data_folder, rig

from pcreg_ros.geometry.transforms import apply
from pcreg_ros.learning import modelnet, own_clouds
from pcreg_ros.registration.cloud import Cloud

pytest.importorskip("open3d", reason="the simulator needs Open3D")

from pcreg_ros.simulation.pairs import FAMILIES, simulated


def gaps(pair):
    return cKDTree(pair.target).query(apply(pair.T_target_source, pair.source.astype(float)))[0]


@pytest.mark.parametrize("family", FAMILIES)
def test_simulated_pairs_are_seeded_true_and_never_copies(family):
    first, again, other = (next(simulated(family).independent_pairs(1, split)) for split in "aab")
    assert np.array_equal(first.source, again.source)
    assert not np.array_equal(first.T_target_source, other.T_target_source)
    assert 1e-6 < np.quantile(gaps(first), 0.01) < 0.3 * first.prepared().scale_m


@pytest.mark.parametrize(
    ("protocol", "size", "twins"), [("paper", 768, True), ("independent", 384, False), ("whole", 1024, True)]
)
def test_protocols_differ_in_size_and_in_whether_points_have_twins(protocol, size, twins):
    rng = np.random.default_rng(0)
    pair = modelnet.make_pair(rng, rng.uniform(-0.5, 0.5, (1024, 3)), protocol, noisy=False)
    assert pair.source.shape == pair.target.shape == (size, 3)
    assert (np.quantile(gaps(pair), 0.5 * twins) < 1e-5) == twins


def test_validation_shapes_and_unseen_categories_are_never_trained_on(shapes):
    source, rng = modelnet.training_source(shapes, "whole", 0, 20), np.random.default_rng(0)
    training, validation = ([source.draw(rng, held_out)[0] for _ in range(60)] for held_out in (False, True))
    assert {pair.category for pair in training} == {0, 15}
    assert not {pair.source.max(0).tobytes() for pair in training} & {
        pair.source.max(0).tobytes() for pair in validation
    }


def test_hdf5_files_are_read(tmp_path, shapes):
    h5py, packed = pytest.importorskip("h5py"), modelnet.load(shapes, "test")
    for number, part in enumerate((slice(0, 4), slice(4, None))):
        with h5py.File(tmp_path / f"ply_data_test{number}.h5", "w") as file:
            file["data"], file["label"] = (
                np.tile(packed.points[part], (1, 2, 1)),
                packed.labels[part, None].astype(np.uint8),
            )
    loaded = modelnet.load(tmp_path, "test")
    assert np.array_equal(loaded.points, packed.points)
    assert np.array_equal(loaded.labels, packed.labels)


def test_off_folders_are_read_even_with_modelnets_broken_first_line(tmp_path):
    for category, first_line in (("chair", "OFF\n"), ("bed", "OFF")):
        (tmp_path / category / "test").mkdir(parents=True)
        (tmp_path / category / "test/a.off").write_text(
            f"{first_line}4 2 0\n0 0 0\n90 0 0\n0 90 0\n0 0 90\n3 0 1 2\n3 0 1 3\n"
        )
    loaded = modelnet.load(tmp_path, "test")
    assert (loaded.points.shape, list(loaded.labels)) == ((2, 1024, 3), [0, 1])
    assert np.linalg.norm(loaded.points, axis=2).max() == pytest.approx(1)


def test_the_packed_modelnet_is_read():
    assert modelnet.load(data_folder() / "modelnet40", "test").points.shape == (2468, 1024, 3)


def test_pairs_from_a_users_clouds_share_no_points_and_hold_the_last_cloud_back():
    rng = np.random.default_rng(0)
    clouds = [Cloud.clean(rig().scan_source(rng) * size) for size in (1, 1, 1, 0.01)]
    source = own_clouds.own_source([clouds], any_rotation=True)
    (pair,) = source.draw(rng, False)
    assert 1e-5 < gaps(pair).min() < np.median(gaps(pair)) < clouds[0].scale_m
    assert np.ptp(pair.source) > 10
    assert all(np.ptp(held.source) < 3 for held in islice(source.independent_pairs(0, "a"), 5))


def test_own_files_are_read_in_order_of_number_without_what_lies_beside_them(tmp_path):
    points = np.random.default_rng(0).normal(size=(2000, 3))
    for number in (9, 10, 11):
        np.save(tmp_path / f"{number}.npy", points + np.array([number, 0, 0]))
    (tmp_path / "poses.txt").write_text("no cloud")
    (clouds,) = own_clouds.read_clouds([tmp_path], [])
    assert [round(cloud.centre_m[0]) for cloud in clouds] == [9, 10, 11]


def test_an_own_bag_may_have_notes_beside_it_but_must_be_whole(tmp_path):
    points = np.random.default_rng(0).normal(size=(2000, 3))
    bag = write_bag(tmp_path / "bag", [("/a", s, cloud_message(points, "a", s)) for s in range(1, 80)])
    (bag / "notes.txt").write_text("no cloud")
    assert len(own_clouds.read_clouds([bag], [])[0]) == 79
    (bag / "notes.txt").unlink()
    cut_off(bag, 0.8)
    with pytest.raises(ValueError, match="damaged"):
        own_clouds.read_clouds([bag], [])
