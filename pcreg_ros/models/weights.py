"""Weights files: safetensors, with the format version, architecture and training as metadata."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from pcreg_ros.models.network import Architecture
from pcreg_ros.models.prnet import PRNet

FORMAT_VERSION = "1"
SHIPPED = Path(__file__).parent / "shipped"


@dataclass(frozen=True)
class TrainingRun:
    command: str
    seed: int
    steps: int
    minutes: float
    hardware: str
    validation_recall: float
    validation_precision: float


def to_bytes(model: PRNet, runs: Sequence[TrainingRun]) -> bytes:
    metadata = {
        "format_version": FORMAT_VERSION,
        "model": "prnet",
        "architecture": json.dumps(asdict(model.architecture)),
        "training": json.dumps([asdict(run) for run in runs]),
    }
    return save(model.state_dict(), metadata)


def load(name_or_path: str) -> tuple[PRNet, list[TrainingRun]]:
    """A shipped model by name, or a weights file, with the runs that trained it."""
    shipped = {path.stem: path for path in SHIPPED.glob("*.safetensors")}
    path = shipped.get(name_or_path, Path(name_or_path).expanduser())
    if not path.is_file():
        raise ValueError(f"model {name_or_path!r} is neither a file nor one of: {', '.join(shipped)}")
    try:
        with safe_open(path, "pt") as file:
            metadata, tensors = file.metadata() or {}, file.get_tensors()
        if (version := metadata["format_version"]) != FORMAT_VERSION:
            raise ValueError(f"it has format {version}, and this release reads {FORMAT_VERSION}")
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise ValueError("it holds NaN or infinite values")
        model = PRNet(Architecture(**json.loads(metadata["architecture"])))
        model.load_state_dict(tensors)
        return model.eval(), [TrainingRun(**run) for run in json.loads(metadata["training"])]
    except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        cause = f"its metadata lacks {error}" if isinstance(error, KeyError) else str(error)
        raise ValueError(f"{path} is not a pcreg weights file: {cause.splitlines()[0]}") from error
