"""Paths as people type them into settings."""

import os
from pathlib import Path


def user_path(text: str) -> Path:
    """With ~ expanded, or a ValueError. pathlib's own failure is a RuntimeError that names nothing."""
    expanded = os.path.expanduser(text)
    if expanded.startswith("~"):
        home = Path(text).parts[0]
        raise ValueError(f"{text}: there is no home folder {home}; did you mean ~/{text[1:]} or ./{text}?")
    return Path(expanded)
