"""What several subcommands do alike."""

import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from pcreg_ros.io.safe_outputs import check_outputs
from pcreg_ros.registration.codes import Code
from pcreg_ros.stream.notices import Notice, Throttle, log

if TYPE_CHECKING:
    from pcreg_ros.geometry.arrays import Floats, Transform

REJECTED = 1
PICTURES = (".png", ".jpg", ".pdf", ".svg")

Device = Annotated[Literal["auto", "cpu", "cuda"], Option(help="Where the network runs.")]
VerdictTrials = Annotated[
    int, Option(min=2, help="Pairs on which the verdict is then fitted to the network.")
]


def say(line: str) -> None:
    """To stderr, above any progress bar."""
    from tqdm import tqdm

    tqdm.write(line, sys.stderr)


def log_to_stderr() -> None:
    """Warnings only, and no rejections, since each pair has its line on stdout."""

    def is_rejection(record: logging.LogRecord) -> bool:
        return isinstance(record.msg, Notice) and isinstance(record.msg.code, Code)

    handler = logging.StreamHandler(sys.stderr)
    handler.setLevel(logging.WARNING)
    handler.addFilter(Throttle())
    handler.addFilter(lambda record: not is_rejection(record))
    log.addHandler(handler)
    say_when_compiling()


def say_when_compiling() -> None:
    from pcreg_ros.runtime.compiling import announce_compiling

    announce_compiling(lambda text: say(f"pcreg: {text}"))


def check_picture(plot: Path | None) -> None:
    if plot and plot.suffix.lower() not in PICTURES:
        raise ValueError(f"{plot}: a picture can be written as {' '.join(PICTURES)}")


def check_new_weights(path: Path) -> None:
    card = path.with_suffix(".md")
    if card == path or path.exists() or card.exists():
        raise ValueError(f"{path} or its model card {card} exists; choose another name")
    check_outputs([path, card], [])


def pose_text(T: "Transform", covariance: "Floats | None" = None) -> str:
    from pcreg_ros.io.pose_wording import describe_pose

    return describe_pose(T, covariance)
