import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from pcreg_ros.geometry.procrustes import nearest_rotation, weighted_procrustes

seeds = st.integers(0, 2**31)


@given(seeds, st.booleans())
def test_a_motion_is_recovered_and_weightless_matches_are_ignored(seed, flat):
    rng = np.random.default_rng(seed)
    source = rng.normal(size=(20, 3)) * (1, 1, not flat)
    rotation, translation = Rotation.random(random_state=seed).as_matrix(), rng.normal(size=3)
    target, weights = source @ rotation.T + translation, rng.uniform(0.1, 1, 20)
    target[:5], weights[:5] = 99, 0
    found = weighted_procrustes(*map(torch.tensor, (source, target, weights)))
    assert np.allclose(found[0], rotation)
    assert np.allclose(found[1], translation)


@given(seeds)
def test_a_mirror_image_gets_the_best_true_rotation(seed):
    source = np.random.default_rng(seed).normal(size=(20, 3))
    source -= source.mean(0)
    target = source * (1, 1, -1)
    rotation, _ = weighted_procrustes(torch.tensor(source), torch.tensor(target), torch.ones(20).double())
    assert np.allclose(rotation, Rotation.align_vectors(target, source)[0].as_matrix(), atol=1e-6)


def test_gradients_match_finite_differences():
    torch.manual_seed(0)
    inputs = [
        torch.rand(shape, dtype=torch.float64, requires_grad=True) for shape in ((4, 6, 3), (4, 6, 3), (4, 6))
    ]
    assert torch.autograd.gradcheck(weighted_procrustes, inputs)


@given(seeds, st.sampled_from([(1, 1, 1), (1, 0.5, 0), (1, 0.01, 0.005), (1, 0.6, -0.3), (1e6, 1e5, 1e4)]))
def test_the_rotation_is_the_svds_with_its_reflection_guard(seed, singular_values):
    u, v = Rotation.random(2, random_state=seed).as_matrix()
    found = nearest_rotation(torch.tensor(u * singular_values @ v.T, dtype=torch.float32))
    assert np.allclose(found, u @ v.T, atol=1e-4)


def test_matches_that_fix_nothing_still_give_a_rotation():
    rotation, _ = weighted_procrustes(torch.ones(5, 3), torch.ones(5, 3), torch.zeros(5))
    assert torch.allclose(rotation, torch.eye(3))
