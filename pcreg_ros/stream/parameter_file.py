"""ROS parameter files, read once for the node, the launch files and the command.

Sections are chosen and merged as rcl does. Values may also take forms that rcl refuses or misreads:
null, which `ros2 param dump` writes, an empty list, and a list of both whole and decimal numbers.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from pcreg_ros.stream.settings import ALL_OPTIONS

NODE_NAME = "pcreg"
ANY_NODE = "/**"
PARAMETERS_KEY = "ros__parameters"
BOOLEANS = dict.fromkeys(("true", "yes", "on", "y"), True) | dict.fromkeys(("false", "no", "off", "n"), False)


@dataclass(frozen=True)
class Section:
    pattern: str  # a node's full name, in which /* stands for one part and /** for any number
    values: dict[str, Any]
    shared: bool = False  # so it may hold other nodes' parameters

    def matches(self, node: str) -> bool:
        expression = re.escape(self.pattern).replace(r"/\*\*", r"(/\w+)*").replace(r"/\*", r"/\w+")
        return re.fullmatch(expression, node) is not None


def full_name(*parts: str) -> str:
    return "/" + "/".join(part.strip("/") for part in parts if part.strip("/"))


def read_sections(path: Path) -> list[Section]:
    """In the order in which they override each other. A flat mapping of settings is for any node."""
    try:
        root = yaml.compose(path.read_bytes(), yaml.SafeLoader)
        if root is None:
            return []
        if not any(isinstance(value, yaml.MappingNode) for _, value in _items(root)):
            return [Section(ANY_NODE, dict(_parameters(root)))]
        sections: dict[str, Section] = {}
        for pattern, parameters in _find_sections(root, "/"):
            section = sections.setdefault(pattern, Section(pattern, {}, shared=pattern.endswith("*")))
            section.values.update(_parameters(parameters))
        return list(sections.values())
    except (yaml.YAMLError, ValueError, OSError) as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise ValueError(f"{path}: {cause}") from error


def merge(sections: Iterable[Section]) -> dict[str, Any]:
    return {name: value for section in sections for name, value in section.values.items()}


def write_sections(sections: Iterable[Section], path: Path) -> None:
    """In the forms that rcl reads rightly."""
    content = {
        section.pattern: {PARAMETERS_KEY: values}
        for section in sections
        if (values := dict(_for_rcl(section.values)))
    }
    text = yaml.dump(content, Dumper=_QuotingDumper, sort_keys=False, allow_unicode=True) if content else ""
    path.write_text(text, "utf-8")


class _QuotingDumper(yaml.SafeDumper):
    """rcl takes a bare y for true and a bare 1e3 for a number, and reads no aliases."""

    def represent_data(self, data: Any) -> yaml.Node:
        if isinstance(data, str):
            return yaml.ScalarNode("tag:yaml.org,2002:str", data, style='"')
        return super().represent_data(data)

    def ignore_aliases(self, data: Any) -> bool:
        return True


def _for_rcl(values: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if name in ALL_OPTIONS and isinstance(value, list):
            yield name, ", ".join(map(str, value))  # a list setting also takes text
        elif isinstance(value, list) and len(set(map(type, value))) != 1:
            continue  # no setting of ours, and rcl would stop at it
        elif value is not None:
            yield name, value


def _items(node: yaml.Node) -> list[tuple[str, yaml.Node]]:
    if not isinstance(node, yaml.MappingNode):
        raise ValueError(f"line {node.start_mark.line + 1} is not a mapping of names to values")
    yaml.constructor.SafeConstructor().flatten_mapping(node)
    return [(str(key.value), value) for key, value in node.value]


def _find_sections(node: yaml.Node, namespace: str) -> Iterator[tuple[str, yaml.Node]]:
    for key, value in _items(node):
        if isinstance(value, yaml.MappingNode):
            if key == PARAMETERS_KEY and namespace != "/":
                yield namespace, value
            else:
                yield from _find_sections(value, full_name(namespace, key))
        elif not _is_null(value):
            raise ValueError(f"line {value.start_mark.line + 1}: {key} is not under NODE: {PARAMETERS_KEY}:")


def _parameters(node: yaml.Node, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in _items(node):
        name, option = prefix + key, ALL_OPTIONS.get(prefix + key)
        if isinstance(value, yaml.MappingNode):
            yield from _parameters(value, f"{name}.")
        elif isinstance(value, yaml.SequenceNode):
            yield name, [_scalar(item) for item in value.value]
        elif option and _is_null(value):
            yield name, [] if option.default == () else option.default
        elif option and isinstance(option.default, str):
            yield name, value.value  # a frame may be called 007
        else:
            yield name, _scalar(value)


def _is_null(node: yaml.Node) -> bool:
    return node.tag == "tag:yaml.org,2002:null"


def _scalar(node: yaml.Node) -> Any:
    """By rcl's rules where they differ from YAML 1.1's, for which 1e-3 and n are text."""
    if not isinstance(node, yaml.ScalarNode) or _is_null(node):
        return None
    if node.style:
        return node.value
    if node.value.lower() in BOOLEANS:
        return BOOLEANS[node.value.lower()]
    if node.tag.endswith((":int", ":float")) and ":" not in node.value:
        return yaml.constructor.SafeConstructor().construct_object(node)
    with suppress(ValueError):
        return float(node.value)
    return node.value
