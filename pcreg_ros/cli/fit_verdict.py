"""pcreg fit-verdict"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pcreg_ros.cli.common import check_new_weights


def fit_verdict(
    out: Annotated[Path, Argument(help="The new weights file.")],
    model: Annotated[str, Option(help="A model's name or a weights file.")] = "prnet",
    trials: Annotated[int, Option(min=2, help="How many simulated pairs to register.")] = 2000,
    afresh: Annotated[
        bool, Option("--afresh", help="Forget the present verdict. Needs thousands of trials.")
    ] = False,
    more: Annotated[
        list[str] | None, Option(help="A kind of scene that gets a tenth as many trials again. Repeatable.")
    ] = None,
    covariance_only: Annotated[
        bool, Option("--covariance-only", help="Leave the choice of poses and their confidence as they are.")
    ] = False,
    seed: Annotated[int, Option(min=0)] = 0,
    processes: Annotated[int, Option(min=1)] = 1,
) -> None:
    """Fit a model's verdict to its network. train and finetune end with a short run of this."""
    from pcreg_ros.learning import verdict_fitting
    from pcreg_ros.learning.checkpoint import save_weights
    from pcreg_ros.models import weights
    from pcreg_ros.simulation.trials import NAMES

    check_new_weights(out)
    if unknown := set(more or ()) - set(NAMES):
        raise ValueError(f"--more must be one of {', '.join(NAMES)}, not {', '.join(sorted(unknown))}")
    fitting = verdict_fitting.Fitting(
        trials, seed, afresh, processes, more=tuple(more or ()), covariance_only=covariance_only
    )
    save_weights(out, verdict_fitting.fit_verdict(weights.load(model), fitting))
    print(f"wrote {out}")
