"""The rigid motion that best maps matched points onto each other."""

import torch
from torch import Tensor


def weighted_svd(source: Tensor, target: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Minimise sum w |R s + t - q|^2 over rotations R and translations t.

    Points are (..., N, 3) and weights (..., N); batch shapes broadcast.
    Returns R (..., 3, 3) and t (..., 3).
    """
    weights = (weights / weights.sum(-1, keepdim=True).clamp_min(1e-12)).unsqueeze(-2)
    source_mean, target_mean = weights @ source, weights @ target
    products = (target.unsqueeze(-1) * source.unsqueeze(-2)).flatten(-2)
    covariance = torch.unflatten((weights @ products).squeeze(-2), -1, (3, 3))
    u, _, vh = torch.linalg.svd(covariance - target_mean.mT * source_mean)
    # Flat or noisy matches can fit a mirror image better: flip the weakest axis instead.
    handedness = torch.linalg.det(u @ vh).detach().sign()[..., None, None]
    rotation = torch.cat([u[..., :2], u[..., 2:] * handedness], -1) @ vh
    return rotation, (target_mean - source_mean @ rotation.mT).squeeze(-2)
