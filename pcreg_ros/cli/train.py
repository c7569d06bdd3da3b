"""pcreg train"""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pcreg_ros.cli.common import Device, VerdictTrials, say
from pcreg_ros.io.safe_outputs import check_outputs


def train(
    out: Annotated[Path, Argument(help="A folder for the weights. A run found there is resumed.")],
    model: Annotated[str | None, Option(help="prnet (the default), prnet-paper or pcrnet.")] = None,
    data: Annotated[Path | None, Option(help="ModelNet40's folder. Without it, scans are simulated.")] = None,
    init: Annotated[str | None, Option(help="Start from this model's name or weights file.")] = None,
    set_: Annotated[
        list[str] | None, Option("--set", help="NAME=VALUE, for the architecture, loss or data.")
    ] = None,
    steps: Annotated[int, Option(min=1)] = 14_000,
    seed: Annotated[int, Option(min=0)] = 0,
    batch: Annotated[int, Option(min=2, max=128, help="Pairs in a step, for each process.")] = 4,
    learning_rate: Annotated[float, Option(min=0)] = 0.003,
    validation_pairs: Annotated[int, Option(min=1)] = 300,
    device: Device = "auto",
    threads: Annotated[int, Option(min=1)] = 1,
    checkpoint_every: Annotated[int, Option(min=1, help="Steps between checkpoints.")] = 1000,
    workers: Annotated[
        int | None,
        Option(min=0, help="Processes that prepare pairs. By default none, or the spare cores for a GPU."),
    ] = None,
    verdict_trials: VerdictTrials = 400,
) -> None:
    """Train a model."""
    from pcreg_ros.learning import training
    from pcreg_ros.learning.checkpoint import save_weights
    from pcreg_ros.learning.recipe import Recipe
    from pcreg_ros.learning.verdict_fitting import Fitting, fit_verdict
    from pcreg_ros.models import weights

    check_outputs([out / "checkpoint.safetensors"], [])
    recipe = Recipe(steps, seed, batch, learning_rate, validation_pairs, init, model, data, tuple(set_ or ()))
    best = training.train(out, recipe, training.Machine(device, threads, checkpoint_every, say, workers))
    if os.environ.get("RANK", "0") == "0":  # under torchrun, the first process writes the files
        fitting = Fitting(verdict_trials, seed, own=recipe.source() if data else None)
        save_weights(best, fit_verdict(weights.load(str(best)), fitting))
        print(best)
