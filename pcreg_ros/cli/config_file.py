"""--config: the settings that one node would take from a parameter file."""

import sys
from pathlib import Path
from typing import Any

from pcreg_ros.options import check_names, closest_name
from pcreg_ros.stream.parameter_file import NODE_NAME, Section, full_name, merge, read_sections
from pcreg_ros.stream.settings import ALL_OPTIONS, RCLPY_PARAMETERS


def read_config(path: Path, node: str | None = None) -> dict[str, Any]:
    sections = read_sections(path)
    try:
        name = full_name(node) if node else _only_node(sections)
        ours = [section for section in sections if section.matches(name)]
        if sections and not ours:
            raise ValueError(f"none of its sections ({_patterns(sections)}) is for {name}")
        check_names(_unknown_names([section for section in ours if not section.shared]), ALL_OPTIONS)
        values = {k: ALL_OPTIONS[k].check(k, value) for k, value in merge(ours).items() if k in ALL_OPTIONS}
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    if ignored := _unknown_names(ours):
        print(f"pcreg: {path}: ignored {', '.join(map(_with_hint, ignored))}", file=sys.stderr)
    return values


def _only_node(sections: list[Section]) -> str:
    """The node that the file is for: pcreg in some namespace or, failing that, one with our settings."""
    default = full_name(NODE_NAME)
    named = [section for section in sections if section.pattern.endswith(default)]
    renamed = [
        section
        for section in sections
        if section.values.keys() & ALL_OPTIONS.keys() and not section.matches(default)
    ]
    candidates = named or renamed
    names = [section.pattern.replace("/**", "").replace("*", "any") for section in candidates]
    for name in names:
        if all(section.matches(name) for section in candidates):
            return name
    if candidates:
        raise ValueError(f"it is for several nodes ({_patterns(candidates)}); choose one with --node")
    return default


def _patterns(sections: list[Section]) -> str:
    return ", ".join(section.pattern for section in sections)


def _unknown_names(sections: list[Section]) -> list[str]:
    names = merge(sections)
    return [name for name in names if name not in ALL_OPTIONS and not name.startswith(RCLPY_PARAMETERS)]


def _with_hint(name: str) -> str:
    close = closest_name(name, ALL_OPTIONS)
    return f"{name!r} (did you mean {close!r}?)" if close else repr(name)
