"""Muon (Jordan and others, 2024): momentum whose singular values are all brought near 1.

torch's own always does that in bfloat16, which takes minutes a step on a processor that lacks it.
"""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from pcreg_ros.runtime.device import has_fast_bfloat16

MOMENTUM = 0.95
QUINTIC = (3.4445, -4.775, 2.0315)  # of s, s^3 and s^5: steep at 0, and within 0.3 of 1 thereafter
ROUNDS = 5
ADAMW_RMS = 0.2  # steps of this size let the two optimisers share a learning rate


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for matrix in group["params"]:
            if matrix.grad is None:
                continue
            momentum = self.state[matrix].setdefault("momentum_buffer", torch.zeros_like(matrix))
            momentum.lerp_(matrix.grad, 1 - MOMENTUM)
            direction = _orthogonalised(matrix.grad.lerp(momentum, MOMENTUM))
            matrix.mul_(1 - group["lr"] * group["weight_decay"])
            matrix.sub_(direction, alpha=group["lr"] * ADAMW_RMS * max(matrix.shape) ** 0.5)


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Newton-Schulz iteration: each round applies the quintic to every singular value."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    matrix = matrix / matrix.norm().clamp_min(1e-7)
    if has_fast_bfloat16(matrix.device):
        matrix = matrix.bfloat16()
    linear, cubic, quintic = QUINTIC
    for _ in range(ROUNDS):
        gram = matrix @ matrix.T
        matrix = linear * matrix + (cubic * gram + quintic * gram @ gram) @ matrix
    return matrix
