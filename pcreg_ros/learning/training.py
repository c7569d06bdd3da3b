"""The training loop, for every model. Under torchrun, each process takes its own share of the pairs."""

import os
import platform
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import distributed
from tqdm import trange

from pcreg_ros.learning import feed
from pcreg_ros.learning.checkpoint import Progress, load_checkpoint, save_checkpoint, save_weights
from pcreg_ros.learning.examples import Examples
from pcreg_ros.learning.muon import Muon
from pcreg_ros.learning.objectives.objective import Objective
from pcreg_ros.learning.recipe import Recipe
from pcreg_ros.models.weights import ModelFile, TrainingRun
from pcreg_ros.runtime.device import choose_device
from pcreg_ros.simulation.known_pairs import Source

WEIGHT_DECAY = 0.02


@dataclass(frozen=True)
class Machine:
    device: str
    threads: int
    checkpoint_every: int
    report: Callable[[str], None]
    workers: int | None = None


def train(
    out: Path, recipe: Recipe, machine: Machine, source: Source | None = None, command: str = ""
) -> Path:
    """Train into the folder `out`, resuming its checkpoint if it has one. Returns the best weights."""
    threadpool_limits(1, "blas")
    torch.set_num_threads(machine.threads)
    device, rank, ranks = _join(choose_device(machine.device))
    torch.manual_seed(recipe.seed)
    objective, start = recipe.objective()
    source, command = source or recipe.source(), command or recipe.command
    objective.to(device).train()
    optimisers = _optimisers(objective)
    checkpoint, best = out / "checkpoint.safetensors", out / f"{objective.model.name}.safetensors"
    progress = Progress(command)
    if checkpoint.exists():
        progress = load_checkpoint(checkpoint, objective, optimisers, command)
        machine.report(f"resuming at step {progress.step}")
    elif best.exists():
        raise ValueError(f"{best} exists and has no checkpoint to resume; use a new folder")

    # The same pairs whatever the training seed, so that runs compare.
    held_out = list(islice(source.independent_pairs(0, "validation"), 0 if rank else recipe.validation_pairs))
    split = f"training from {progress.step}" + (f" on rank {rank}" if rank else "")
    workers = machine.workers
    if workers is None:  # a GPU learns from a pair far sooner than one core prepares it
        workers = len(os.sched_getaffinity(0)) // ranks - 1 if device.type == "cuda" else 0
    examples = feed.fresh_examples(objective, source, recipe.seed, split, recipe.batch, max(workers, 0))
    rng = np.random.default_rng([recipe.seed, progress.step])
    batches = feed.batches(examples, recipe.batch, objective.reuse, rng)
    torch.manual_seed(recipe.seed + progress.step + rank)
    hardware = (
        f"{ranks} x {torch.cuda.get_device_name()}"
        if device.type == "cuda"
        else f"{ranks * machine.threads} x {platform.machine()} core"
    )
    losses, started_s = [], time.monotonic() - 60 * progress.minutes
    for step in trange(
        progress.step, recipe.steps, initial=progress.step, total=recipe.steps, disable=bool(rank) or None
    ):
        losses.append(_learn(objective, optimisers, next(batches), recipe.rate(step)))
        progress.step = step + 1
        if rank or (progress.step % machine.checkpoint_every and progress.step < recipe.steps):
            continue
        score = objective.eval().validate(held_out)
        objective.train()
        progress.minutes = (time.monotonic() - started_s) / 60
        if score.total > progress.best_score:
            progress.best_score = score.total
            run = TrainingRun(
                command,
                recipe.seed,
                progress.step,
                progress.minutes,
                hardware,
                score.recall,
                score.precision,
                source.description,
            )
            save_weights(best, ModelFile(objective.model, start.verdict, (*start.runs, run)))
        save_checkpoint(checkpoint, objective, optimisers, progress)
        machine.report(
            f"step {step + 1}, {progress.minutes:.1f} min: loss {np.mean(losses):.3f}, validation {score}"
        )
        losses.clear()
    if distributed.is_initialized():
        distributed.destroy_process_group()
    return best


def _join(device: torch.device) -> tuple[torch.device, int, int]:
    """This process's device and rank, and the number of processes."""
    if "RANK" not in os.environ:
        return device, 0, 1
    if device.type == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    return device, distributed.get_rank(), distributed.get_world_size()


def _optimisers(objective: Objective) -> list[torch.optim.Optimizer]:
    """Muon for the hidden matrices and AdamW for the rest."""
    hidden = [p for p in objective.parameters() if p.ndim == 2 and min(p.shape) >= 32]
    rest = [p for p in objective.parameters() if all(p is not other for other in hidden)]
    return [
        Muon(hidden, WEIGHT_DECAY),
        torch.optim.AdamW(rest, weight_decay=0, betas=(0.9, 0.98), fused=True),
    ]


def _learn(
    objective: Objective, optimisers: list[torch.optim.Optimizer], examples: Examples, rate: float
) -> float:
    losses = []
    for chunk in examples.split(objective.chunk(len(examples))):
        losses.append(objective(chunk))
        losses[-1].backward()
    if distributed.is_initialized():
        for parameter in objective.parameters():
            if parameter.grad is not None:
                distributed.all_reduce(parameter.grad)
    # Matches that all fall on one point give no finite gradient; such a step is skipped.
    sound = torch.nn.utils.clip_grad_norm_(objective.parameters(), 1.0).isfinite()
    for optimiser in optimisers:
        optimiser.param_groups[0]["lr"] = rate
        if sound:
            optimiser.step()
        optimiser.zero_grad()
    return torch.stack(losses).mean().item()
