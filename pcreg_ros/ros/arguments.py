"""The node's command line, with its parameters in forms that rcl can read."""

import json
from itertools import pairwise
from pathlib import Path

from pcreg_ros.stream.parameter_file import read_sections, write_sections
from pcreg_ros.stream.settings import ALL_OPTIONS


def for_rcl(words: list[str], folder: Path) -> list[str]:
    """Parameter files are replaced by copies in `folder`."""
    mended = list(words)
    for place, (flag, word) in enumerate(pairwise(words), 1):
        if flag == "--params-file":
            copy = folder / f"{place}.yaml"
            write_sections(read_sections(Path(word)), copy)
            mended[place] = str(copy)
        elif flag in ("-p", "--param"):
            name, _, value = word.partition(":=")
            if name.rpartition(":")[2] in ALL_OPTIONS and value.startswith("["):
                mended[place] = f"{name}:={json.dumps(value)}"  # a list setting also takes text
    return mended
