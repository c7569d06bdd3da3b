"""torch is told that there is a GPU, as it says on a Jetson whose kernels all fail."""

import pytest
import torch
from support import assert_pose

from pcreg_ros import Registrar, Settings
from pcreg_ros.models import weights

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")


@pytest.fixture(autouse=True)
def claimed_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)


def stand_in(monkeypatch, change):
    """The GPU is the CPU in bfloat16, with each parameter changed."""

    def to(model, device):
        for parameter in model.parameters() if device.type == "cuda" else ():
            change(parameter.data)
        return model

    monkeypatch.setattr(torch.nn.Module, "to", to)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (9, 0))


@pytest.mark.parametrize(
    "change",
    [None, torch.Tensor.zero_, lambda values: values.fill_(torch.nan)],
    ids=["fails", "zeros", "NaN"],
)
def test_auto_passes_over_a_gpu_that_fails_or_disagrees(street, monkeypatch, caplog, change):
    if change:
        stand_in(monkeypatch, change)
    result = Registrar().register(street.source, street.target)
    assert "the GPU does not work, so the network runs on the CPU" in caplog.text
    assert result.accepted
    assert_pose(result.T_target_source, street.T_target_source)


def test_a_gpu_that_was_asked_for_and_fails_is_a_clear_error():
    with pytest.raises(ValueError, match="the GPU does not work"):
        Registrar(Settings(device="cuda"))


@pytest.mark.parametrize("model", list(weights.KINDS))
def test_a_gpu_that_only_rounds_otherwise_is_used(monkeypatch, model):
    stand_in(monkeypatch, lambda values: values.mul_(1.0001))
    assert Registrar(Settings(model=model, device="cuda")).model.name == model
