"""Files that appear whole or not at all."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

FULL_BELOW_BYTES = 2**20  # a file system refuses writes a little before its last block


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """A path of the same name to write to, which replaces `path` if the block succeeds."""
    with draft_for(path) as draft:
        yield draft
        put_in_place(draft, path)


@contextmanager
def draft_for(path: Path) -> Iterator[Path]:
    """A path of the same name on the same disk, which is removed after the block."""
    folder = path.resolve().parent
    with naming_full_disk(path, folder):
        folder.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix=".pcreg-", dir=folder)
    with scratch, naming_full_disk(path, folder):
        yield Path(scratch.name, path.name)


def put_in_place(draft: Path, path: Path) -> None:
    # Some file systems report a full disk only here, and a power cut must not leave an empty file.
    for file in draft.iterdir() if draft.is_dir() else [draft]:
        with file.open("rb") as written:
            os.fsync(written.fileno())
    draft.replace(path.resolve())


@contextmanager
def naming_full_disk(path: Path, folder: Path) -> Iterator[None]:
    """numpy and safetensors report a failed write without its cause, so the disk itself is asked."""
    try:
        yield
    except ValueError:
        raise
    except Exception as error:
        over_quota = getattr(error, "errno", None) == errno.EDQUOT
        if over_quota or shutil.disk_usage(nearest_existing(folder)).free < FULL_BELOW_BYTES:
            raise OSError(f"{path} cannot be written: the disk is full") from error
        raise


def nearest_existing(path: Path) -> Path:
    return next(place for place in (path, *path.parents) if place.exists())
