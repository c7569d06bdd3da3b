"""What several subcommands do alike."""

import logging
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from pcreg_ros.registration.codes import Code
from pcreg_ros.stream.notices import Notice, Throttle, log

if TYPE_CHECKING:
    from pcreg_ros.geometry.arrays import Transform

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


def check_outputs(
    outputs: Iterable[Path | None], inputs: Iterable[Path | None], plot: Path | None = None
) -> None:
    """Refuse, before any work, an output that would replace an input, a bag or another output."""
    if plot and plot.suffix.lower() not in PICTURES:
        raise ValueError(f"{plot}: a picture can be written as {' '.join(PICTURES)}")
    taken = [path.resolve() for path in inputs if path]
    taken += [file for folder in taken if folder.is_dir() for file in folder.iterdir()]
    for path in filter(None, (*outputs, plot)):
        if any(
            path.resolve() == other or (path.exists() and other.exists() and path.samefile(other))
            for other in taken
        ):
            raise ValueError(f"{path} is an input or another output, and is never overwritten")
        if path.is_dir() or (path.exists() and path.suffix in (".mcap", ".db3", ".bag")):
            raise ValueError(f"{path} exists, and a bag or a folder is never overwritten")
        taken.append(path.resolve())


def check_new_weights(path: Path) -> None:
    card = path.with_suffix(".md")
    if card == path or path.exists() or card.exists():
        raise ValueError(f"{path} or its model card {card} exists; choose another name")


def pose_text(T: "Transform") -> str:
    import numpy as np

    from pcreg_ros.geometry.transforms import pose_error, quaternion

    def row(values: Iterable[float], digits: int) -> str:
        return " ".join(f"{round(value, digits) + 0:.{digits}f}" for value in values)

    turn_deg, _ = pose_error(T, np.eye(4))
    return (
        f"xyz {row(T[:3, 3], 4)} m, quaternion (xyzw) {row(quaternion(T), 6)}, a turn of {turn_deg:.2f} deg"
    )
