"""The one rule for every output of the node and the commands.

It is never written over an input, and never replaces a result with an empty or a lesser one. That it can
be written is checked before the work starts. `atomic` writes it whole or not at all, and names a full disk.
"""

import os
import tempfile
from collections.abc import Iterable
from itertools import count
from pathlib import Path

from pcreg_ros.io.atomic import naming_full_disk, nearest_existing

BAG_SUFFIXES = (".mcap", ".db3", ".bag", ".zstd")


class OutputError(OSError, ValueError):
    """Both a bad setting and a failed write, depending on when it is found."""


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Call it before any work. An input may be a folder, whose files are then inputs too."""
    taken = [path.resolve() for path in inputs if path]
    taken += [file for folder in taken if folder.is_dir() for file in folder.iterdir()]
    for path in filter(None, outputs):
        if any(_is_same(path, other) for other in taken):
            raise OutputError(f"{path} is an input or another output, and is never overwritten")
        if path.exists() and (not path.is_file() or _is_part_of_bag(path)):
            raise OutputError(f"{path} exists, and a bag, a folder or a device is never overwritten")
        _check_writable(path)
        taken.append(path.resolve())


def places_for(paths: list[Path], *, whole: bool) -> list[Path]:
    """Where the files of one result go. A part of a result goes beside earlier files, not over them."""
    places = paths
    for number in count(1):
        if whole or not any(map(holds_result, places)):
            break
        places = [path.with_suffix(f".partial{number}{path.suffix}") for path in paths]
    return places


def holds_result(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


def _is_same(path: Path, other: Path) -> bool:
    return path.resolve() == other or (path.exists() and other.exists() and path.samefile(other))


def _is_part_of_bag(path: Path) -> bool:
    return path.suffix in BAG_SUFFIXES or path.name == "metadata.yaml"


def _check_writable(path: Path) -> None:
    """By trying, which leaves nothing behind."""
    if path.exists() and not os.access(path, os.W_OK):
        raise OutputError(f"{path} cannot be written: it is read-only")
    folder = nearest_existing(path.resolve().parent)
    try:
        with naming_full_disk(path, folder), tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            probe.write(b"probe")
    except OSError as error:
        cause = f"{path} cannot be written: {folder}: {error.strerror}" if error.strerror else str(error)
        raise OutputError(cause) from error
