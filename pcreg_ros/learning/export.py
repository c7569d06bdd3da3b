"""A model's network as ONNX, checked against torch."""

import copy
import logging
import warnings
from dataclasses import fields
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn

from pcreg_ros.io.atomic import atomic_path
from pcreg_ros.models.base import Model
from pcreg_ros.models.pcrnet.model import PCRNet
from pcreg_ros.models.prnet.graph import Graph
from pcreg_ros.models.prnet.model import PRNet
from pcreg_ros.models.prnet.network import Batch
from pcreg_ros.models.unit_sphere import UnitPair
from pcreg_ros.registration.cloud import Cloud, example_cloud
from pcreg_ros.registration.pair import Pair

OPSET = 18
TOLERANCE = {torch.float32: 1e-3, torch.float16: 0.1}
GRAPH_INPUTS = [field.name for field in fields(Batch) if field.name not in ("points", "real")]


class _Descriptors(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        unused = torch.zeros(0)
        outputs: tuple[Tensor, Tensor] = self.model(Batch(unused, unused, *inputs))
        return outputs


class _OnePass(nn.Module):
    def __init__(self, model: PCRNet) -> None:
        super().__init__()
        self.model = model

    def forward(self, source: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        return self.model.regress(self.model.encode(source), self.model.encode(target))


def network_inputs(model: Model, pair: Pair) -> dict[str, Tensor]:
    """What the exported network takes for a pair, in the model's precision."""
    surfaces = pair.voxelised(model.surface_voxel)
    if isinstance(model, PRNet):
        batch = Batch.of(Graph.pair(*surfaces, pair.scale_m, model.architecture), model.like)
        return {name: tensor for name, tensor in vars(batch).items() if name in GRAPH_INPUTS}
    points = torch.from_numpy(UnitPair.of(*surfaces, model.architecture.points).points).to(model.like)
    return {"source": points[:1].clone(), "target": points[1:].clone()}


def wrap(model: Model) -> tuple[nn.Module, list[str]]:
    if isinstance(model, PRNet):
        return _Descriptors(model).eval(), ["descriptors", "keypoint_logits"]
    if isinstance(model, PCRNet):
        return _OnePass(model).eval(), ["quaternion_wxyz", "translation"]
    raise ValueError(f"{model.name} cannot be exported; export prnet or pcrnet")


@torch.no_grad()
def export(model: Model, path: Path, precision: torch.dtype) -> float:
    """Write the file, and return its largest difference from torch's float32 on another pair."""
    cast = copy.deepcopy(model).to(precision)
    network, outputs = wrap(cast)
    traced, checked = (
        Pair.of(Cloud.clean(example_cloud(seed)), Cloud.clean(example_cloud(seed + 1))) for seed in (0, 2)
    )
    inputs = network_inputs(cast, traced)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with atomic_path(path) as draft, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network,
            tuple(inputs.values()),
            draft,
            input_names=list(inputs),
            output_names=outputs,
            opset_version=OPSET,
            external_data=False,
            verbose=False,
        )
        session = onnxruntime.InferenceSession(draft, providers=["CPUExecutionProvider"])
        found = session.run(
            None, {name: value.numpy() for name, value in network_inputs(cast, checked).items()}
        )
        wanted = wrap(model)[0](*network_inputs(model, checked).values())
        difference = max(float(np.abs(a - b.numpy()).max()) for a, b in zip(found, wanted, strict=True))
        if not difference <= TOLERANCE[precision]:
            raise ValueError(
                f"the exported network differs from torch by {difference:.2g}, so it was not written"
            )
    return difference
