"""A training run's state on disk, and the model card of its weights."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from safetensors import safe_open
from safetensors.torch import save_file
from torch.optim import Optimizer

from pcreg_ros.io.atomic import atomic_path
from pcreg_ros.models import weights
from pcreg_ros.models.prnet import PRNet


@dataclass
class Progress:
    command: str
    step: int = 0
    minutes: float = 0.0
    best_score: float = -1.0


def save_checkpoint(path: Path, model: PRNet, optimisers: Sequence[Optimizer], progress: Progress) -> None:
    tensors = dict(model.state_dict())
    for number, optimiser in enumerate(optimisers):
        for parameter, state in optimiser.state_dict()["state"].items():
            tensors |= {f"{number}/{parameter}/{name}": value for name, value in state.items()}
    with atomic_path(path) as draft:
        save_file(tensors, draft, {"progress": json.dumps(asdict(progress))})


def load_checkpoint(path: Path, model: PRNet, optimisers: Sequence[Optimizer]) -> Progress:
    with safe_open(path, "pt") as file:
        progress, tensors = Progress(**json.loads(file.metadata()["progress"])), file.get_tensors()
    model.load_state_dict({name: tensors.pop(name) for name in model.state_dict()})
    states = [optimiser.state_dict() for optimiser in optimisers]
    for key, value in tensors.items():
        number, parameter, name = key.split("/")
        states[int(number)]["state"].setdefault(int(parameter), {})[name] = value
    for optimiser, state in zip(optimisers, states, strict=True):
        optimiser.load_state_dict(state)
    return progress


def save_weights(path: Path, model: PRNet, runs: Sequence[weights.TrainingRun]) -> None:
    """Write the weights, and their model card beside them."""
    with atomic_path(path) as draft:
        draft.write_bytes(weights.to_bytes(model, runs))
    rows = "".join(
        f"| `{run.command}` | {run.seed} | {run.steps} | {run.minutes:.0f} min, {run.hardware} "
        f"| {run.validation_recall:.1%} | {run.validation_precision:.1%} |\n"
        for run in runs
    )
    with atomic_path(path.with_suffix(".md")) as draft:
        draft.write_text(
            f"# Model card: {path.name}\n\n"
            f"PRNet with rotation-invariant edges, {sum(p.numel() for p in model.parameters()):,} "
            f"parameters, weights format {weights.FORMAT_VERSION}.\n"
            "It proposes rigid poses between two overlapping scans of any size and orientation.\n"
            "It was trained on pcreg's simulated scans only.\n\n"
            f"Architecture: `{json.dumps(asdict(model.architecture))}`\n\n"
            "Each run continues from the one above it. Recall is the share of simulated validation\n"
            "pairs that the network's first pose solves, with no polish and no second attempt.\n"
            "Precision is the share of its matches that are right.\n\n"
            "| Command | Seed | Steps | Time | Recall | Precision |\n|---|---|---|---|---|---|\n" + rows,
            "utf-8",
        )
