"""How the node tells whoever started it that it is ready. A log line's form is the user's to change."""

import os
from pathlib import Path

READY_FILE_VARIABLE = "PCREG_READY_FILE"


def signal_ready() -> None:
    """Create the file that the environment names, if it names one."""
    if name := os.environ.get(READY_FILE_VARIABLE):
        try:
            Path(name).touch()
        except OSError as error:
            raise ValueError(f"{READY_FILE_VARIABLE}: cannot create {name}: {error.strerror}") from error
