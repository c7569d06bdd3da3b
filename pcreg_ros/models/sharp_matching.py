"""PRNet's matching as published: a predicted temperature, and Gumbel-softmax."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pcreg_ros.geometry.procrustes import weighted_procrustes
from pcreg_ros.models.layers import perceptron
from pcreg_ros.models.unit_sphere import Motion

MAX_SHARPNESS = 100.0


class SharpMatcher(nn.Module):
    """`matching` is gumbel or soft. A `temperature` of 0 is predicted for each pair."""

    def __init__(self, width: int, matching: str, temperature: float) -> None:
        super().__init__()
        self.matching, self.temperature = matching, temperature
        self.head = (
            None if temperature else nn.Sequential(perceptron(width, 128, 128, 128), nn.Linear(128, 1))
        )

    def temperatures(self, source_features: Tensor, target_features: Tensor) -> Tensor | float:
        if self.head is None:
            return self.temperature
        disparity = (source_features.mean(1) - target_features.mean(1)).abs()
        # Softplus where the paper's code has a ReLU, which starts half of all runs with no gradient.
        predicted = functional.softplus(self.head(disparity).float())
        return predicted.clamp(1 / MAX_SHARPNESS, MAX_SHARPNESS)[..., None]

    def forward(
        self, source: Tensor, target: Tensor, logits: Tensor, temperature: Tensor | float
    ) -> tuple[Motion, Tensor]:
        """The motion, and each source point's partner. `logits` are (pairs, source, target)."""
        with torch.autocast(source.device.type, enabled=False):
            logits = logits.float()
            if self.matching == "soft":
                partners = (logits / temperature).softmax(-1) @ target
            elif self.training:
                gumbel = -(-torch.rand_like(logits).clamp_min(1e-10).log()).log()
                soft = ((logits + gumbel) / temperature).softmax(-1)
                # Straight through: one partner going forward, the soft choice's gradient going back.
                partners = take(target, soft.argmax(-1)) + (soft - soft.detach()) @ target
            else:
                partners = take(target, logits.argmax(-1))
            return Motion(*weighted_procrustes(source, partners, torch.ones_like(source[..., 0]))), partners


def take(rows: Tensor, indices: Tensor) -> Tensor:
    """(clouds, points, width) rows at (clouds, chosen) indices."""
    return rows.gather(1, indices[..., None].expand(-1, -1, rows.shape[-1]))
