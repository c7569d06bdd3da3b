"""The order of files that are numbered."""

import re


def number_order(name: str) -> str:
    """A key by which 10 follows 9."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)
