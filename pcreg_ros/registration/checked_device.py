"""A model on its device. A GPU is used only once it has given the CPU's answer."""

import logging
from copy import deepcopy

import torch

from pcreg_ros.geometry.transforms import apply, from_rpy
from pcreg_ros.models.base import Model
from pcreg_ros.registration.cloud import Cloud, example_cloud
from pcreg_ros.registration.pair import Pair
from pcreg_ros.runtime.device import choose_device, has_fast_bfloat16
from pcreg_ros.runtime.workers import Workers

EXAMPLE_MOTION = from_rpy((0.2, -0.3, 0.4))  # within what the papers' models were trained on
MAX_DISAGREEMENT = 0.5  # in scales: far more than rounding, and far less than that motion


def on_device(model: Model, name: str, workers: Workers) -> Model:
    """`name` is auto, cpu or cuda. Under auto, a GPU that fails is passed over with a warning."""
    device = choose_device(name)
    if device.type == "cpu":
        return _moved(model, device)
    try:
        on_gpu = _moved(deepcopy(model), device)
        _check_agreement(on_gpu, model, workers)
    except Exception as error:  # a driver that does not match torch can raise anything
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        if name == "cuda":
            raise ValueError(
                f"device is cuda, but the GPU does not work ({cause}); use auto or cpu"
            ) from error
        logging.getLogger("pcreg").warning(f"the GPU does not work, so the network runs on the CPU ({cause})")
        return _moved(model, torch.device("cpu"))
    return on_gpu


def _moved(model: Model, device: torch.device) -> Model:
    model = model.to(device)
    return model.bfloat16() if model.runs_in_bfloat16 and has_fast_bfloat16(device) else model


def _check_agreement(on_gpu: Model, on_cpu: Model, workers: Workers) -> None:
    """On two pairs, since a recorded CUDA graph may give its first answer again."""
    points = example_cloud(0)
    for T in (EXAMPLE_MOTION, EXAMPLE_MOTION.T):
        pair = Pair.of(Cloud.clean(points), Cloud.clean(apply(T, points)))
        surfaces = pair.voxelised(on_cpu.surface_voxel)
        T_gpu, T_cpu = (
            model.propose(*surfaces, pair.scale_m, workers).poses[0] for model in (on_gpu, on_cpu)
        )
        if not pair.distance(T_gpu, T_cpu) < MAX_DISAGREEMENT:  # also for NaN
            raise ArithmeticError("its pose for an example pair is not the CPU's")
