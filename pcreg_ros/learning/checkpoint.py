"""A training run's state on disk, and the model card of its weights."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from safetensors import safe_open
from safetensors.torch import save_file
from torch import nn
from torch.optim import Optimizer

from pcreg_ros.io.atomic import atomic_path
from pcreg_ros.models import weights


@dataclass
class Progress:
    command: str
    step: int = 0
    minutes: float = 0.0
    best_score: float = -1.0


def save_checkpoint(
    path: Path, model: nn.Module, optimisers: Sequence[Optimizer], progress: Progress
) -> None:
    tensors = dict(model.state_dict())
    for number, optimiser in enumerate(optimisers):
        for parameter, state in optimiser.state_dict()["state"].items():
            tensors |= {f"{number}/{parameter}/{name}": value for name, value in state.items()}
    with atomic_path(path) as draft:
        save_file(tensors, draft, {"progress": json.dumps(asdict(progress))})


def load_checkpoint(path: Path, model: nn.Module, optimisers: Sequence[Optimizer], command: str) -> Progress:
    with safe_open(path, "pt") as file:
        progress, tensors = Progress(**json.loads(file.metadata()["progress"])), file.get_tensors()
    if progress.command != command:
        raise ValueError(
            f"{path.parent} holds another run; resume it with `{progress.command}`, or use a new folder"
        )
    # A run begun with weights format 1 has that format's names.
    first_stage = {name.split(".")[3] for name in model.state_dict() if name.startswith("model.stages.0.")}
    for name in [name for name in tensors if name.startswith("model.")]:
        renamed = weights.current_name(name.removeprefix("model."), len(first_stage))
        tensors[f"model.{renamed}"] = tensors.pop(name)
    model.load_state_dict({name: tensors.pop(name) for name in model.state_dict()})
    states = [optimiser.state_dict() for optimiser in optimisers]
    for key, value in tensors.items():
        number, parameter, name = key.split("/")
        states[int(number)]["state"].setdefault(int(parameter), {})[name] = value
    for optimiser, state in zip(optimisers, states, strict=True):
        optimiser.load_state_dict(state)
    return progress


def save_weights(path: Path, file: weights.ModelFile) -> None:
    """Write the weights, and their model card beside them."""
    model, runs = file.model, file.runs
    with atomic_path(path) as draft:
        draft.write_bytes(weights.to_bytes(file))
    rows = "".join(
        f"| `{run.command}` | {run.seed} | {run.steps} | {run.minutes:.0f} min, {run.hardware} "
        f"| {run.validation_recall:.1%} | {run.validation_precision:.1%} |\n"
        for run in runs
    )
    with atomic_path(path.with_suffix(".md")) as draft:
        draft.write_text(
            f"# Model card: {model.name}\n\n"
            f"{model.summary}\n\n"
            f"Parameters: {sum(p.numel() for p in model.parameters()):,}. "
            f"Weights format: {weights.FORMAT_VERSION}.\n\n"
            f"Trained on: {'; '.join(dict.fromkeys(run.data for run in runs))}.\n\n"
            f"Architecture: `{json.dumps(asdict(model.architecture))}`\n\n"
            f"Verdict: {'; '.join(file.verdict.notes)}.\n\n"
            "Each run continues from the one above it. Recall is the share of validation\n"
            "pairs that the network's first pose solves, with no polish and no second attempt.\n"
            "Precision is the share of its matches that are right. PCRNet has none: its precision is the\n"
            "share of poses four times as close, and its recall when classifying is its accuracy.\n\n"
            "| Command | Seed | Steps | Time | Recall | Precision |\n|---|---|---|---|---|---|\n" + rows,
            "utf-8",
        )
