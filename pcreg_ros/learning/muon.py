"""Muon (Jordan and others, 2024): momentum whose singular values are all brought near 1.

torch's own always does that in bfloat16, which takes minutes a step on a processor that lacks it.
"""

from collections import defaultdict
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
        # Matrices of one shape go through as a stack, since a GPU would wait for each small call.
        alike: dict[torch.Size, list[Tensor]] = defaultdict(list)
        for matrix in group["params"]:
            if matrix.grad is not None:
                alike[matrix.shape].append(matrix)
        for shape, matrices in alike.items():
            directions = _orthogonalised(torch.stack([self._look_ahead(matrix) for matrix in matrices]))
            for matrix, direction in zip(matrices, directions, strict=True):
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                matrix.sub_(direction, alpha=group["lr"] * ADAMW_RMS * max(shape) ** 0.5)

    def _look_ahead(self, matrix: Tensor) -> Tensor:
        """Update the matrix's momentum, and give Nesterov's step."""
        assert matrix.grad is not None
        if not self.state[matrix]:
            self.state[matrix]["momentum_buffer"] = torch.zeros_like(matrix)
        momentum = self.state[matrix]["momentum_buffer"].lerp_(matrix.grad, 1 - MOMENTUM)
        return matrix.grad.lerp(momentum, MOMENTUM)


def _orthogonalised(matrices: Tensor) -> Tensor:
    """Newton-Schulz iteration: each round applies the quintic to every singular value."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalised(matrices.mT).mT
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp_min(1e-7)
    if has_fast_bfloat16(matrices.device):
        matrices = matrices.bfloat16()
    linear, cubic, quintic = QUINTIC
    for _ in range(ROUNDS):
        gram = matrices @ matrices.mT
        higher_terms = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrices = torch.baddbmm(matrices, higher_terms, matrices, beta=linear)
    return matrices
