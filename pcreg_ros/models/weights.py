"""Weights files: safetensors, with the format version, architecture and training as metadata."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from pcreg_ros.models.base import Model
from pcreg_ros.models.paper.model import PaperPRNet
from pcreg_ros.models.pcrnet.model import PCRNet
from pcreg_ros.models.prnet.model import PRNet

FORMAT_VERSION = "1"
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


def build(name: str, architecture: Mapping[str, Any]) -> Model:
    """An untrained model."""
    if name not in KINDS:
        raise ValueError(f"the model must be one of {', '.join(KINDS)}, not {name!r}")
    model: Model = KINDS[name](KINDS[name].architecture_type(**architecture))
    return model


def to_bytes(model: Model, runs: Sequence[TrainingRun]) -> bytes:
    metadata = {
        "format_version": FORMAT_VERSION,
        "model": model.name,
        "architecture": json.dumps(asdict(model.architecture)),
        "training": json.dumps([asdict(run) for run in runs]),
    }
    return save(model.state_dict(), metadata)


def locate(name_or_path: str) -> Path:
    path = (
        SHIPPED / f"{name_or_path}.safetensors" if name_or_path in KINDS else Path(name_or_path).expanduser()
    )
    if not path.is_file():
        raise ValueError(f"model {name_or_path!r} is neither a file nor one of: {', '.join(KINDS)}")
    return path


def load(name_or_path: str) -> tuple[Model, list[TrainingRun]]:
    """A shipped model by name, or a weights file, with the runs that trained it."""
    path = locate(name_or_path)
    try:
        with safe_open(path, "pt") as file:
            metadata, names = file.metadata() or {}, file.keys()
            tensors = {name: file.get_tensor(name) for name in names}
        if (version := metadata["format_version"]) != FORMAT_VERSION:
            raise ValueError(f"it has format {version}, and this release reads {FORMAT_VERSION}")
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise ValueError("it holds NaN or infinite values")
        model = build(metadata["model"], json.loads(metadata["architecture"]))
        model.load_state_dict(tensors)
        return model.eval(), [TrainingRun(**run) for run in json.loads(metadata["training"])]
    except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        cause = f"its metadata lacks {error}" if isinstance(error, KeyError) else str(error)
        raise ValueError(f"{path} is not a pcreg weights file: {cause.splitlines()[0]}") from error
