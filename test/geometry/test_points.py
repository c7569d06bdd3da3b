import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import cKDTree
from scipy.spatial.distance import pdist

from pcreg_ros.geometry.neighbours import KdTree, farthest_points
from pcreg_ros.geometry.surface import Surface
from pcreg_ros.geometry.voxels import SCALE_CELLS, natural_scale, thin, voxelise


@st.composite
def clouds(draw):
    """Round, flat or thin, and sometimes on a grid, which makes ties and duplicates."""
    rng = np.random.default_rng(draw(st.integers(0, 2**31)))
    points = rng.normal(size=(draw(st.integers(1, 400)), 3)) * draw(
        st.sampled_from([(1, 1, 1), (5, 1, 0), (9, 0, 0)])
    )
    return points.round(draw(st.sampled_from([0, 6]))).astype(np.float32)


@given(clouds(), clouds(), st.integers(1, 20), st.sampled_from([0.73, np.inf]))
def test_neighbours_agree_with_scipy(points, queries, k, within):
    found, distances = KdTree(points).query(queries, k, within)
    wanted, _ = cKDTree(points).query(queries, list(range(1, k + 1)), distance_upper_bound=within)
    assert np.array_equal(found >= 0, np.isfinite(wanted))
    assert np.allclose(distances, np.minimum(wanted, within), atol=1e-4)
    assert np.allclose(
        np.linalg.norm(points[found] - queries[:, None], axis=2)[found >= 0], wanted[found >= 0], atol=1e-4
    )


@given(clouds())
def test_voxels_are_the_means_of_their_cells(points):
    cells = np.floor(points.astype(float) * 2)
    wanted = [points[(cells == cell).all(1)].mean(0) for cell in np.unique(cells, axis=0)]
    found = voxelise(points, 0.5)
    assert len(found) == len(wanted)
    assert cKDTree(found).query(wanted)[0].max() < 1e-4


@pytest.mark.parametrize("size", [1e-3, 1, 1e4])
def test_the_natural_scale_fills_the_wanted_cells_at_any_size(size):
    points = (np.random.default_rng(0).uniform(-1, 1, (30_000, 3)) * (size, size, 0)).astype(np.float32)
    assert len(voxelise(points, natural_scale(points))) == pytest.approx(SCALE_CELLS, rel=0.15)


def test_thinning_does_not_lock_onto_a_scan_pattern():
    beams = np.tile(np.arange(64.0), 1024)[:, None]
    assert len(np.unique(thin(beams, 1024))) == 64


def test_farthest_points_keep_their_gap_and_skip_the_ineligible():
    points = np.random.default_rng(0).random((500, 3)).astype(np.float32)
    chosen, gaps = farthest_points(points, 50, points[:, 0] < 0.5)
    assert (points[chosen, 0] < 0.5).all()
    assert pdist(points[chosen]).min() == pytest.approx(gaps[-1], rel=1e-4)


def test_normals_of_a_sphere_are_radial():
    points = np.random.default_rng(0).normal(size=(20_000, 3)).astype(np.float32)
    surface = Surface(points / np.linalg.norm(points, axis=1, keepdims=True), 0.06)
    assert np.abs((surface.all_local_planes.normals * surface.points).sum(1)).min() > 0.98
