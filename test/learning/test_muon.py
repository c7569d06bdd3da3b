import pytest
import torch

from pcreg_ros.learning.muon import Muon


@pytest.mark.parametrize("shape", [(32, 48), (48, 32)])
def test_it_takes_the_steps_of_torchs_own(shape):
    generator = torch.Generator().manual_seed(0)
    start = torch.randn(shape, generator=generator)
    ours, theirs = torch.nn.Parameter(start.clone()), torch.nn.Parameter(start.clone())
    optimisers = (
        Muon([ours], 0.5),
        torch.optim.Muon([theirs], weight_decay=0.5, adjust_lr_fn="match_rms_adamw"),
    )
    for _ in range(4):
        ours.grad = theirs.grad = torch.randn(shape, generator=generator)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = 0.1
            optimiser.step()
    assert (ours - theirs).norm() < 0.03 * (theirs - start).norm()
