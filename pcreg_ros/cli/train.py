"""pcreg train"""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def train(
    out: Annotated[Path, Argument(help="A folder for the weights. A run found there is resumed.")],
    steps: Annotated[int, Option(min=1)] = 14_000,
    seed: Annotated[int, Option(min=0)] = 0,
    batch: Annotated[int, Option(min=1, max=64, help="Pairs in a step.")] = 4,
    learning_rate: Annotated[float, Option(min=0)] = 0.003,
    validation_pairs: Annotated[int, Option(min=1)] = 300,
    init: Annotated[str | None, Option(help="Start from this model's name or weights file.")] = None,
    device: Annotated[str, Option(help="auto, cpu or cuda.")] = "auto",
    threads: Annotated[int, Option(min=1)] = 1,
    checkpoint_every: Annotated[int, Option(min=1, help="Steps between checkpoints.")] = 1000,
) -> None:
    """Train the default model on simulated scans."""
    from tqdm import tqdm

    from pcreg_ros.learning import training

    recipe = training.Recipe(steps, seed, batch, learning_rate, validation_pairs, init)
    best = training.train(
        out,
        recipe,
        device=device,
        threads=threads,
        checkpoint_every=checkpoint_every,
        report=lambda line: tqdm.write(line, sys.stderr),
    )
    print(best)
