"""PLY files. One with faces is a mesh, and is sampled."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from pcreg_ros.io.files import meshes
from pcreg_ros.io.files.field_conventions import for_ply
from pcreg_ros.io.files.typed_rows import header_lines, packed, read_rows, scalar_columns
from pcreg_ros.io.point_cloud import PointCloud
from pcreg_ros.registration.limits import check_size

KINDS = {
    "char": "i1",
    "uchar": "u1",
    "short": "i2",
    "ushort": "u2",
    "int": "i4",
    "uint": "u4",
    "float": "f4",
    "double": "f8",
}
MAX_LIST_BYTES = 2**24  # a longer list is damage, and must not be given memory
NAMES = {kind: name for name, kind in KINDS.items()}
BYTE_ORDERS: dict[str, Literal["<", ">"]] = {
    "ascii": "<",
    "binary_little_endian": "<",
    "binary_big_endian": ">",
}


@dataclass(frozen=True)
class Property:
    name: str
    kind: "np.dtype[Any]"
    length_kind: "np.dtype[Any] | None"  # of the number that leads a list


@dataclass(frozen=True)
class Element:
    count: int
    properties: list[Property]


def read(path: Path) -> PointCloud:
    with path.open("rb") as file:
        try:
            encoding, elements = _read_header(file)
            vertex = elements["vertex"]
        except (LookupError, SyntaxError, TypeError) as error:  # numpy parses type names
            raise ValueError(f"its PLY header is incomplete or wrong at {error}") from error
        check_size(vertex.count, "it")
        if "face" in elements and elements["face"].count:
            return meshes.read(path)
        for name in list(elements)[: list(elements).index("vertex")]:
            _without_lists(file, elements[name], encoding)
        scalars = [(each.name, each.kind) for each in vertex.properties if each.length_kind is None]
        has_lists = len(scalars) < len(vertex.properties)
        rows = _without_lists(file, vertex, encoding) if has_lists else file
        return read_rows(rows, np.dtype(scalars), vertex.count, encoding == "ascii")


def _read_header(file: io.BufferedIOBase) -> tuple[str, dict[str, Element]]:
    encoding, elements = "", {}
    for keyword, *values in header_lines(file):
        if keyword == "end_header":
            break
        if keyword == "format":
            encoding = values[0]
        elif keyword == "element":
            elements[values[0]] = Element(int(values[1]), [])
        elif keyword == "property":
            length_kind = _kind(values[1], encoding) if values[0] == "list" else None
            found = Property(values[-1], _kind(values[-2], encoding), length_kind)
            list(elements.values())[-1].properties.append(found)
    return encoding, elements


def _kind(name: str, encoding: str) -> "np.dtype[Any]":
    kind = np.dtype(KINDS.get(name, name))
    if kind.kind not in "iuf":
        raise TypeError(name)
    return kind.newbyteorder(BYTE_ORDERS[encoding])


def _without_lists(file: io.BufferedIOBase, element: Element, encoding: str) -> io.BufferedIOBase:
    """The element's rows with their lists taken out, which makes them all one length."""
    rows = io.BytesIO()
    for _ in range(element.count if element.properties else 0):
        if encoding == "ascii":
            rows.write(_text_scalars(file, element.properties))
        else:
            rows.write(_binary_scalars(file, element.properties, BYTE_ORDERS[encoding]))
    rows.seek(0)
    return rows


def _text_scalars(file: io.BufferedIOBase, properties: list[Property]) -> bytes:
    words = next((line for line in file if line.strip()), b"").split()
    scalars, at = [], 0
    for each in properties:
        word = b"".join(words[at : at + 1])
        if each.length_kind is None:
            scalars.append(word)
        elif word.isdigit():
            at += int(word)
        at += 1
    if at != len(words):
        raise ValueError(f"truncated or malformed: a row has {len(words)} numbers, not {at}")
    return b" ".join(scalars) + b"\n"


def _binary_scalars(file: io.BufferedIOBase, properties: list[Property], byte_order: str) -> bytes:
    scalars = b""
    for each in properties:
        if each.length_kind is None:
            scalars += _take(file, each.kind.itemsize)
        else:
            stored = _take(file, each.length_kind.itemsize)
            length = int.from_bytes(stored, "big" if byte_order == ">" else "little")
            _take(file, length * each.kind.itemsize)
    return scalars


def _take(file: io.BufferedIOBase, size: int) -> bytes:
    if size > MAX_LIST_BYTES or len(data := file.read(size)) < size:
        raise ValueError("truncated or malformed: it ends within a row")
    return data


def write(cloud: PointCloud, path: Path) -> None:
    columns = for_ply(scalar_columns(cloud))
    records = packed(
        {name: v if v.dtype.str[1:] in NAMES else v.astype(float) for name, v in columns.items()}
    )
    properties = "".join(
        f"property {NAMES[records.dtype[n].str[1:]]} {n}\n" for n in records.dtype.names or ()
    )
    header = f"ply\nformat binary_little_endian 1.0\nelement vertex {len(records)}\n{properties}end_header\n"
    with path.open("wb") as file:
        file.write(header.encode())
        records.tofile(file)
