"""Weights files: a network, the verdict fitted to it and their history, as safetensors."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from os.path import expanduser
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from pcreg_ros.models.base import Model
from pcreg_ros.models.paper.model import PaperPRNet
from pcreg_ros.models.pcrnet.model import PCRNet
from pcreg_ros.models.perceptron import Layer, Perceptron, VerdictWeights
from pcreg_ros.models.prnet.model import PRNet

FORMAT_VERSION = "2"
SHIPPED = Path(__file__).parent / "shipped"
KINDS: dict[str, Any] = {kind.name: kind for kind in (PRNet, PaperPRNet, PCRNet)}


@dataclass(frozen=True)
class TrainingRun:
    command: str
    seed: int
    steps: int
    minutes: float
    hardware: str
    validation_recall: float
    validation_precision: float
    data: str = "pcreg's simulated scans"


@dataclass(frozen=True)
class ModelFile:
    model: Model
    verdict: VerdictWeights
    runs: tuple[TrainingRun, ...] = ()


def build(name: str, architecture: Mapping[str, Any]) -> Model:
    """An untrained model."""
    if name not in KINDS:
        raise ValueError(f"the model must be one of {', '.join(KINDS)}, not {name!r}")
    model: Model = KINDS[name](KINDS[name].architecture_type(**architecture))
    return model


def untrained(name: str) -> ModelFile:
    """With the shipped model's verdict, until one is fitted to it."""
    return ModelFile(build(name, {}), load(name).verdict)


def to_bytes(file: ModelFile) -> bytes:
    tensors = dict(file.model.state_dict())
    for name, perceptron in file.verdict.perceptrons.items():
        for depth, layer in enumerate(perceptron.layers):
            tensors[f"verdict.{name}.{depth}.weight"] = torch.tensor(layer.weight).contiguous()
            tensors[f"verdict.{name}.{depth}.bias"] = torch.tensor(layer.bias)
    verdict = {
        name: {"inputs": p.inputs, "depth": len(p.layers)} for name, p in file.verdict.perceptrons.items()
    }
    metadata = {
        "format_version": FORMAT_VERSION,
        "model": file.model.name,
        "architecture": json.dumps(asdict(file.model.architecture)),
        "verdict": json.dumps({"perceptrons": verdict, "notes": file.verdict.notes}),
        "training": json.dumps([asdict(run) for run in file.runs]),
    }
    return save(tensors, metadata)


def locate(name_or_path: str) -> Path:
    path = (
        SHIPPED / f"{name_or_path}.safetensors" if name_or_path in KINDS else Path(expanduser(name_or_path))
    )
    if not path.is_file():
        raise ValueError(f"model {name_or_path!r} is neither a file nor one of: {', '.join(KINDS)}")
    return path


def load(name_or_path: str) -> ModelFile:
    """A shipped model by name, or a weights file."""
    path = locate(name_or_path)
    try:
        with safe_open(path, "pt") as file:
            metadata, names = file.metadata() or {}, file.keys()
            tensors = {name: file.get_tensor(name).clone() for name in names}  # the file may be overwritten
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise ValueError("it holds NaN or infinite values")
        return _assemble(metadata, tensors)
    except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise ValueError(f"{path} is not a pcreg weights file: {cause.splitlines()[0]}") from error


def _assemble(metadata: dict[str, str], tensors: dict[str, Tensor]) -> ModelFile:
    version, name = metadata["format_version"], metadata["model"]
    if version not in ("1", FORMAT_VERSION):
        raise ValueError(f"it has format {version}, and this release reads up to {FORMAT_VERSION}")
    architecture = json.loads(metadata["architecture"])
    if version == "1" and name == PRNet.name:
        architecture, tensors = _migrate_prnet(architecture, tensors)
    model = build(name, architecture)
    # Format 1 had no verdict of its own, and took the package's.
    verdict = (
        load(name).verdict if version == "1" else _take_verdict(json.loads(metadata["verdict"]), tensors)
    )
    model.load_state_dict(tensors)
    runs = tuple(TrainingRun(**run) for run in json.loads(metadata["training"]))
    return ModelFile(model.eval(), verdict, runs)


def _take_verdict(listing: dict[str, Any], tensors: dict[str, Tensor]) -> VerdictWeights:
    def take(prefix: str) -> Layer:
        return Layer(tensors.pop(f"{prefix}.weight").numpy(), tensors.pop(f"{prefix}.bias").numpy())

    perceptrons = {
        name: Perceptron(
            tuple(entry["inputs"]), tuple(take(f"verdict.{name}.{depth}") for depth in range(entry["depth"]))
        )
        for name, entry in listing["perceptrons"].items()
    }
    return VerdictWeights(**perceptrons, notes=tuple(listing["notes"]))


def _migrate_prnet(
    architecture: dict[str, Any], tensors: dict[str, Tensor]
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Format 1 had two stages in one list of blocks, and fixed what it assumed of its input."""
    before, after = architecture.pop("levels_before_attention"), architecture.pop("levels_after_attention")
    layers = "x".join("".join(map(str, levels)) for levels in (before, after))
    assumed = {"points": 768, "keypoints": 512, "surface_voxel": 0.4, "patch_length": 0.7, "edge_length": 1.3}
    renamed = {current_name(name, len(before)): tensor for name, tensor in tensors.items()}
    return {**architecture, **assumed, "layers": layers}, renamed


def current_name(name: str, first_stage_depth: int) -> str:
    """Of a tensor of the default model, which format 1 may have named otherwise."""
    module, _, rest = name.partition(".")
    if module == "attention":
        return f"attentions.0.{rest}"
    if module != "blocks":
        return name
    number, _, rest = rest.partition(".")
    if int(number) < first_stage_depth:
        return f"stages.0.{number}.{rest}"
    return f"stages.1.{int(number) - first_stage_depth}.{rest}"
