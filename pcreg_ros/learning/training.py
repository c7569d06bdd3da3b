"""The training loop."""

import platform
import time
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor
from tqdm import tqdm

from pcreg_ros.learning.checkpoint import Progress, load_checkpoint, save_checkpoint, save_weights
from pcreg_ros.learning.examples import Example, training_batches
from pcreg_ros.learning.losses import match_loss
from pcreg_ros.learning.validation import validate, validation_examples
from pcreg_ros.models import weights
from pcreg_ros.models.device import choose_device, has_fast_bfloat16
from pcreg_ros.models.network import Architecture, Batch
from pcreg_ros.models.prnet import PRNet

WARM_UP_SHARE = 0.02
DECAY_SHARE = 0.7
WEIGHT_DECAY = 0.02


@dataclass(frozen=True)
class Recipe:
    """What decides a run's result. Each field is an option of `pcreg train`."""

    steps: int
    seed: int
    batch: int
    learning_rate: float
    validation_pairs: int
    init: str | None

    @property
    def command(self) -> str:
        values = {field.name.replace("_", "-"): getattr(self, field.name) for field in fields(self)}
        values["init"] = self.init and Path(self.init).name
        return "pcreg train OUT" + "".join(f" --{k} {v}" for k, v in values.items() if v is not None)

    def rate(self, step: int) -> float:
        done = (step + 0.5) / self.steps
        return self.learning_rate * min(done / WARM_UP_SHARE, 1, (1 - done) / DECAY_SHARE)


def _optimisers(model: PRNet) -> list[torch.optim.Optimizer]:
    """Muon for the hidden matrices and AdamW for the rest."""
    if not hasattr(torch.optim, "Muon"):
        raise ValueError(f"training needs torch 2.9 or later, and this is {torch.__version__}")
    hidden = [p for p in model.parameters() if p.ndim == 2 and min(p.shape) >= 32]
    rest = [p for p in model.parameters() if all(p is not other for other in hidden)]
    return [
        torch.optim.Muon(hidden, weight_decay=WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(rest, weight_decay=0, betas=(0.9, 0.98), fused=True),
    ]


def loss_on(model: PRNet, examples: list[Example]) -> Tensor:
    device = next(model.parameters()).device
    batch = Batch.of([graph for example in examples for graph in example.graphs], next(model.parameters()))
    partners = torch.from_numpy(np.concatenate([e.partners for e in examples])).to(device)
    distances = torch.from_numpy(np.concatenate([e.distances for e in examples])).to(device)
    with torch.autocast(device.type, torch.bfloat16, enabled=has_fast_bfloat16(device)):
        descriptors, logits = model(batch)
    return match_loss(descriptors, logits, batch.real, partners, distances)


def train(
    out: Path,
    recipe: Recipe,
    *,
    device: str,
    threads: int,
    checkpoint_every: int,
    report: Callable[[str], None],
) -> Path:
    """Train into the folder `out`, resuming its checkpoint if it has one. Returns the best weights."""
    threadpool_limits(1, "blas")
    torch.set_num_threads(threads)
    torch.manual_seed(recipe.seed)
    model, earlier_runs = weights.load(recipe.init) if recipe.init else (PRNet(Architecture()), [])
    where = choose_device(device)
    model.to(where)
    hardware = (
        torch.cuda.get_device_name() if where.type == "cuda" else f"{threads} x {platform.machine()} core"
    )
    optimisers = _optimisers(model)
    checkpoint, best = out / "checkpoint.safetensors", out / "prnet.safetensors"
    progress = Progress(recipe.command)
    if checkpoint.exists():
        progress = load_checkpoint(checkpoint, model, optimisers)
        if progress.command != recipe.command:
            raise ValueError(
                f"{out} holds another run; resume it with `{progress.command}` or use a new folder"
            )
        report(f"resuming at step {progress.step}")
    elif best.exists():
        raise ValueError(f"{best} exists and has no checkpoint to resume; use a new folder")

    held_out = validation_examples(recipe.validation_pairs)
    batches = training_batches(recipe.seed, progress.step, recipe.batch)
    # On a CPU, one pair at a time stays in the cache.
    chunk = recipe.batch if where.type == "cuda" else 1
    losses, started_s = [], time.monotonic() - 60 * progress.minutes
    for step in tqdm(
        range(progress.step, recipe.steps), initial=progress.step, total=recipe.steps, disable=None
    ):
        examples = next(batches)
        for first in range(0, recipe.batch, chunk):
            loss = loss_on(model, examples[first : first + chunk])
            torch.autograd.backward(loss)
            losses.append(loss.item())
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = recipe.rate(step)
            optimiser.step()
            optimiser.zero_grad()
        progress.step = step + 1
        if progress.step % checkpoint_every and progress.step < recipe.steps:
            continue
        recall, precision = validate(model, held_out)
        progress.minutes = (time.monotonic() - started_s) / 60
        is_best = recall + precision > progress.best_score
        progress.best_score = max(progress.best_score, recall + precision)
        save_checkpoint(checkpoint, model, optimisers, progress)
        if is_best:
            run = weights.TrainingRun(
                recipe.command, recipe.seed, progress.step, progress.minutes, hardware, recall, precision
            )
            save_weights(best, model, [*earlier_runs, run])
        report(
            f"step {progress.step}, {progress.minutes:.1f} min: loss {np.mean(losses):.3f}, "
            f"validation recall {recall:.1%}, precision {precision:.1%}"
        )
        losses.clear()
    return best
