import numpy as np
import pytest
from support import POSE_A

from pcreg_ros.geometry.transforms import apply, perturb
from pcreg_ros.registration.icp import linearise


@pytest.mark.parametrize("gicp", [False, True])
def test_the_jacobian_agrees_with_finite_differences(gicp):
    """Gauss-Newton holds each residual's direction fixed during a step."""
    rng = np.random.default_rng(0)
    points, partners, normals, other_normals = rng.normal(size=(4, 20, 3))
    planes, other_planes = (
        np.column_stack([n / np.linalg.norm(n, axis=1, keepdims=True), np.tile((0.01, 0.5, 0.6), (20, 1))])
        for n in (normals, other_normals)
    )
    rows, _ = linearise(POSE_A, points, planes, np.arange(20), partners, other_planes, gicp)

    def residuals(step):
        return np.einsum("atp,pa->tp", rows[:3], apply(perturb(POSE_A, step), points) - partners)

    assert np.allclose(rows[6], residuals(np.zeros(6)))
    for derivative, step in zip(rows[:6], 1e-6 * np.eye(6), strict=True):
        assert np.allclose(derivative, (residuals(step) - residuals(-step)) / 2e-6, atol=1e-6)
