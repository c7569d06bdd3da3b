"""What the default PRNet is trained to do: match each point, and know when it will."""

import torch
from torch import Tensor
from torch.nn import functional

from pcreg_ros.models.network import SHARPNESS

NEARNESS_SIGMA = 0.5  # in scales: of two true partners, the nearer is worth more
KEYPOINT_WEIGHT = 1.0


def match_loss(
    descriptors: Tensor, logits: Tensor, real: Tensor, partners: Tensor, distances: Tensor
) -> Tensor:
    """Cross-entropy of matching in both directions, plus that of the keypoint scores.

    Clouds 2i and 2i + 1 are a pair. `partners` (clouds, points, k) index the other cloud, or are -1.
    """
    descriptors = descriptors * real[..., None]
    source, target = descriptors[0::2], descriptors[1::2]
    # Cosines are bounded, so one exponential serves the softmax of both directions.
    likelihood = (SHARPNESS * source @ target.mT).exp()
    totals = torch.stack([likelihood.sum(2), likelihood.sum(1)], 1).flatten(0, 1)
    other = torch.stack([target, source], 1).flatten(0, 1)
    cloud = torch.arange(len(other), device=other.device)[:, None, None]
    true = (SHARPNESS * (other[cloud, partners] * descriptors[:, :, None]).sum(-1)).exp()
    true = true * (partners >= 0) / totals[..., None]
    nearness = (-(distances.square() - distances[..., :1].square()) / (2 * NEARNESS_SIGMA**2)).exp()
    matched = partners[..., 0] >= 0
    surprise = -((true * nearness).sum(-1) + 1e-12).log() * matched
    matching = (surprise.sum(1) / matched.sum(1).clamp_min(1)).mean()
    # The root lifts the many middling points, which consensus can still use.
    chance = true.sum(-1).detach().clamp(0, 1).sqrt()
    scoring = functional.binary_cross_entropy_with_logits(logits, chance, real.float())
    return matching + KEYPOINT_WEIGHT * scoring
