"""pcreg finetune"""

import math
import tempfile
from itertools import islice
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from pcreg_ros.cli.common import REJECTED, Device, VerdictTrials, check_new_weights, say

BATCH = 4
CHECKPOINTS = 3


def finetune(
    inputs: Annotated[
        list[Path], Argument(metavar="BAG_OR_FILES", help="Bags, cloud files, or folders of cloud files.")
    ],
    output: Annotated[Path, Option(help="The new weights file.")] = Path("finetuned.safetensors"),
    model: Annotated[str, Option(help="The model to start from: a name or a weights file.")] = "prnet",
    topic: Annotated[list[str] | None, Option(help="Use only this topic of a bag. Repeatable.")] = None,
    steps: Annotated[int, Option(min=1)] = 600,
    learning_rate: Annotated[float, Option(min=0)] = 3e-4,
    validation_pairs: Annotated[int, Option(min=1)] = 150,
    seed: Annotated[int, Option(min=0)] = 0,
    device: Device = "auto",
    verdict_trials: VerdictTrials = 400,
) -> None:
    """Adapt a model to your own scans, with no labels. Exits 1 and writes nothing if it is no better."""
    from pcreg_ros.learning import own_clouds, training
    from pcreg_ros.learning.checkpoint import save_weights
    from pcreg_ros.learning.recipe import Recipe
    from pcreg_ros.learning.validation import validate
    from pcreg_ros.learning.verdict_fitting import Fitting, fit_verdict
    from pcreg_ros.models import weights

    check_new_weights(output)
    start = weights.load(model).model
    source = own_clouds.own_source(
        own_clouds.read_clouds(inputs, topic or []), any_rotation=start.name == "prnet"
    )
    recipe = Recipe(steps, seed, BATCH, learning_rate, validation_pairs, model)
    machine = training.Machine(device, 1, math.ceil(steps / CHECKPOINTS), say)
    with tempfile.TemporaryDirectory() as folder:
        command = f"pcreg finetune CLOUDS --steps {steps} --learning-rate {learning_rate} --seed {seed}"
        best = training.train(Path(folder), recipe, machine, source, command)
        # Other pairs than those that chose the checkpoint, which would flatter it.
        held_back = list(islice(source.independent_pairs(seed, "comparison"), validation_pairs))
        before, after = validate(start, held_back), validate(weights.load(str(best)).model, held_back)
        print(f"on held-back clouds, before: {before}\non held-back clouds, after:  {after}")
        if after.recall < before.recall or after.total <= before.total:
            print("no better, so nothing was written")
            raise Exit(REJECTED)
        fitting = Fitting(verdict_trials, seed, own=source)
        save_weights(output, fit_verdict(weights.load(str(best)), fitting))
    print(f"wrote {output}")
