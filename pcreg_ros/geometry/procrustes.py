"""The rigid motion that best maps matched points onto each other."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

POWER_ROUNDS = 4  # each raises to the 16th power


def weighted_procrustes(source: Tensor, target: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Minimise sum w |R s + t - q|^2 over rotations R and translations t.

    Points are (..., N, 3) and weights (..., N); batch shapes broadcast.
    Returns R (..., 3, 3) and t (..., 3).
    """
    weights = (weights / weights.sum(-1, keepdim=True).clamp_min(1e-12)).unsqueeze(-2)
    source_mean, target_mean = weights @ source, weights @ target
    products = (target.unsqueeze(-1) * source.unsqueeze(-2)).flatten(-2)
    covariance = torch.unflatten((weights @ products).squeeze(-2), -1, (3, 3))
    rotation = nearest_rotation(covariance - target_mean.mT * source_mean)
    return rotation, (target_mean - source_mean @ rotation.mT).squeeze(-2)


def nearest_rotation(matrix: Tensor) -> Tensor:
    """U diag(1, 1, det(U V^T)) V^T, for the SVD U S V^T of (..., 3, 3) matrices: never a reflection.

    torch's SVD waits for the GPU and has no gradient at equal singular values. So this takes Horn's
    route to the same rotation: its quaternion is the leading eigenvector of a 4 x 4 matrix.
    """
    basis = _quaternion_basis(matrix.device, matrix.dtype)
    flat = matrix.flatten(-2)
    flat = flat / flat.norm(dim=-1, keepdim=True).clamp_min(1e-30)
    # No eigenvalue is below -sqrt(3), so after this shift the leading one is also the largest in size.
    power = torch.unflatten(flat @ basis.T, -1, (4, 4)) + 1.75 * torch.eye(
        4, device=flat.device, dtype=flat.dtype
    )
    for _ in range(POWER_ROUNDS):
        power = torch.linalg.matrix_power(power / power.norm(dim=(-2, -1), keepdim=True), 16)
    strongest = power.diagonal(dim1=-2, dim2=-1).argmax(-1)[..., None, None]
    wxyz = torch.take_along_dim(power, strongest, -2).squeeze(-2)
    return rotation_matrices(wxyz / wxyz.norm(dim=-1, keepdim=True))


def rotation_matrices(wxyz: Tensor) -> Tensor:
    """(..., 3, 3) from unit quaternions (..., 4)."""
    products = (wxyz.unsqueeze(-1) * wxyz.unsqueeze(-2)).flatten(-2)
    return torch.unflatten(products @ _quaternion_basis(wxyz.device, wxyz.dtype), -1, (3, 3))


@cache
def _quaternion_basis(device: torch.device, dtype: torch.dtype) -> Tensor:
    """(16, 9): R = (w^2 - v.v) I + 2 v v^T + 2 w [v]x, as a linear map of the quaternion's products."""
    basis, eye = np.zeros((4, 4, 3, 3)), np.eye(3)
    basis[0, 0] = eye
    for i in range(3):
        basis[0, i + 1] = basis[i + 1, 0] = np.cross(eye, eye[i])
        for j in range(3):
            basis[i + 1, j + 1] = np.outer(eye[i], eye[j]) + np.outer(eye[j], eye[i]) - eye[i, j] * eye
    with torch.inference_mode(False):  # training uses it too
        return torch.tensor(basis.reshape(16, 9), device=device, dtype=dtype)
