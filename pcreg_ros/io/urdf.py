"""A URDF's joints, and a copy of its bytes in which only some joints' origins differ."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from xml.parsers import expat

import numpy as np

from pcreg_ros.geometry.transforms import from_rpy
from pcreg_ros.io.messages import Edge, frame_name

MAX_BYTES = 2**25
TAG = re.compile(rb"""<[^\s>/]+(?:[^>"']|"[^"]*"|'[^']*')*?(?=\s*/?>)""")  # up to its end
ATTRIBUTE = re.compile(rb"""(\s([^\s=]+)\s*=\s*)(["']).*?\3""", re.DOTALL)
MACRO = re.compile(r"\$[{(]")


@dataclass(frozen=True)
class Element:
    attributes: dict[str, str]
    start: int  # in bytes
    children: dict[str, "Element"] = field(default_factory=dict)


class Urdf:
    def __init__(self, path: Path) -> None:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"{path}: at over {MAX_BYTES // 2**20} MiB, it is no URDF")
        self.path, self._bytes = path, path.read_bytes()
        self.is_xacro = path.suffix == ".xacro"
        self._open: list[tuple[str, Element]] = []
        self._elements: list[Element] = []  # of the robot's own joints, and not a transmission's
        self._joints: dict[str, Element] = {}  # by child
        self.edges: list[Edge] = []  # none for xacro, whose macros only xacro can expand
        try:
            self._parse()
        except (expat.ExpatError, ValueError) as error:
            raise ValueError(f"{path}: {error}") from error

    @property
    def fixed_children(self) -> set[str]:
        return {edge.child for edge in self.edges if edge.static}

    def with_origins(self, origins: Mapping[str, Mapping[str, str]]) -> bytes:
        """From the child of a joint to the attributes of its new origin."""
        text = self._bytes
        for child in sorted(origins, key=lambda child: -self._joints[child].start):
            joint = self._joints[child]
            if "origin" not in joint.children:
                at = joint.children["child"].start
                indent = text[len(text[:at].rstrip()) : at]
                text = text[:at] + b"<origin/>" + indent + text[at:]
            tag = TAG.match(text, joint.children.get("origin", joint.children["child"]).start)
            if tag is None:
                raise ValueError(f"{self.path}: the origin of {child}'s joint is not plain text")
            text = text[: tag.start()] + _with_attributes(tag[0], origins[child]) + text[tag.end() :]
        return text

    def _parse(self) -> None:
        if b"\0" in self._bytes:
            raise ValueError("it is not UTF-8 text; save it as that")
        self._parser = expat.ParserCreate()
        self._parser.StartElementHandler, self._parser.EndElementHandler = self._start, self._end
        self._parser.Parse(self._bytes, True)
        for joint in [] if self.is_xacro else self._elements:
            edge = _edge(joint)
            if edge.child in self._joints:
                raise ValueError(f"link {edge.child} is the child of two joints")
            self._joints[edge.child] = joint
            self.edges.append(edge)

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        element, above = Element(attributes, self._parser.CurrentByteIndex), [tag for tag, _ in self._open]
        if not above and name != "robot":
            raise ValueError(f"it is no URDF: it begins with <{name}>, and not <robot>")
        if above == ["robot"] and name == "joint":
            self._elements.append(element)
        elif above == ["robot", "joint"]:
            self._open[-1][1].children.setdefault(name, element)
            self.is_xacro |= any(map(MACRO.search, attributes.values()))
        self.is_xacro |= name.startswith("xacro:")
        self._open.append((name, element))

    def _end(self, _: str) -> None:
        self._open.pop()


def _edge(joint: Element) -> Edge:
    """A joint that can move is at its zero."""
    name, origin = joint.attributes.get("name"), joint.children.get("origin", Element({}, 0)).attributes
    try:
        parent, child = (frame_name(joint.children[end].attributes["link"]) for end in ("parent", "child"))
    except KeyError as error:
        raise ValueError(f"joint {name} lacks its parent or child link") from error
    try:
        xyz, rpy = np.array([origin.get(key, "0 0 0").split() for key in ("xyz", "rpy")], float).reshape(2, 3)
        T = np.asarray_chkfinite(from_rpy(np.asarray_chkfinite(rpy), xyz))
    except ValueError as error:
        raise ValueError(f"the origin of joint {name} needs three numbers each for xyz and rpy") from error
    return Edge(parent, child, T, 0, static=joint.attributes.get("type") == "fixed")


def _with_attributes(tag: bytes, values: Mapping[str, str]) -> bytes:
    missing = {name.encode(): value.encode() for name, value in values.items()}

    def changed(found: re.Match[bytes]) -> bytes:
        before, name, quote = found.groups()
        return before + quote + missing.pop(name) + quote if name in missing else found[0]

    tag = ATTRIBUTE.sub(changed, tag)
    return tag + b"".join(b' %s="%s"' % entry for entry in missing.items())
