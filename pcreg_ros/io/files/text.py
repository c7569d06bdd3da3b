"""Clouds as text, the way CloudCompare, spreadsheets and people save them."""

import re
from collections.abc import Iterator
from functools import lru_cache
from operator import length_hint
from pathlib import Path

import numpy as np

from pcreg_ros.geometry.arrays import Floats
from pcreg_ros.io.files.column_names import check_unnamed
from pcreg_ros.io.files.text_header import COMMENT, QUOTED, Header, cells, read_header
from pcreg_ros.io.files.typed_rows import scalar_columns
from pcreg_ros.io.point_cloud import XYZ, PointCloud
from pcreg_ros.registration.limits import check_size

BLOCK_CHARACTERS = 250_000  # parsed at a time, so that the passes over them stay in the processor's cache
# A line of no data. The look-ahead only saves time.
NO_DATA = re.compile(rf'\n(?![-\d]|"[-\d])(?:[ \t,;|"]*|[ \t]*{COMMENT}.*)(?=\n)')


def read(path: Path) -> PointCloud:
    try:
        text = path.read_text("utf-8-sig").replace("\N{MINUS SIGN}", "-")
    except UnicodeDecodeError as error:
        raise ValueError("it is not UTF-8 text; save it as UTF-8") from error
    if "\0" in text:
        raise ValueError("it is damaged, or not UTF-8 text; save it as UTF-8")
    header = read_header(text)
    check_size(text.count("\n", header.length), "it")
    values = np.concatenate([_parse(text, start, end, header) for start, end in _blocks(text, header.length)])
    if len(values) < header.declared_rows:
        raise ValueError(f"truncated: it has {len(values):,} of its {header.declared_rows:,} declared points")
    if not header.named:
        check_unnamed(values, header.separator)
    return PointCloud.from_columns(
        {
            column.name: numbers if column.unit_m is None else numbers * column.unit_m
            for column, numbers in zip(header.columns, values.T, strict=True)
            if column.name in XYZ or not np.isnan(numbers).all()
        }
    )


def _blocks(text: str, start: int) -> Iterator[tuple[int, int]]:
    """Spans of whole lines."""
    while start < len(text):
        end = text.find("\n", start + BLOCK_CHARACTERS) + 1 or len(text)
        yield start, end
        start = end


def _parse(text: str, start: int, end: int, header: Header) -> Floats:
    """An empty cell is NaN, and so is a word in any column but x, y and z."""
    body = _plain_rows(f"\n{text[start:end]}\n", header)
    lines = body.split("\n")
    # A row of our own comes first, so that every row must have as many cells as the header.
    lines[0] = (header.separator or " ").join("0" * len(header.columns))
    unread = iter(lines)
    try:
        values: Floats = np.loadtxt(
            unread,
            delimiter=header.separator,
            comments=None,
            converters=dict.fromkeys(_worded_columns(body, header), _number_or_nan),
            ndmin=2,
            encoding=None,
        )
    except ValueError as error:
        row = len(lines) - length_hint(unread) - 2  # the last that was taken, not counting our own
        line, number = text[start:end].split("\n")[row], text.count("\n", 0, start) + row + 1
        raise ValueError(_fault(line, number, header)) from error
    return values[1:]


def _plain_rows(body: str, header: Header) -> str:
    """The same lines with decimal points, and with no comments, quotes or empty cells."""
    body, separator = NO_DATA.sub("\n", body), header.separator
    if header.decimal_comma:
        body = body.replace(".", "'")  # a point among decimal commas groups thousands, and must not parse
        body = body if separator == "," else body.replace(",", ".")
    if '"' in body:
        if b'"' in _marks(body).replace(b'""', b""):  # they enclose more than a plain number
            mask = dict.fromkeys(map(ord, separator or " \t"), "." if header.decimal_comma else "'")
            body = QUOTED.sub(lambda cell: cell[0].translate(mask), body)
        body = body.encode().translate(None, b'"').decode()
    if separator and _has_empty_cells(body, separator):
        body = re.sub(rf"[{separator}] *(?=[{separator}\n])", f"{separator}nan", body)
        body = body.replace(f"\n{separator}", f"\nnan{separator}")
    return body


def _has_empty_cells(body: str, separator: str) -> bool:
    """Many times quicker than the search that fills them."""
    characters = np.frombuffer(body.encode().replace(b" ", b""), np.uint8)
    between = characters == ord(separator)
    edge = between | (characters == ord("\n"))
    return bool((between[1:] & edge[:-1]).any() or (between[:-1] & edge[1:]).any())


def _worded_columns(body: str, header: Header) -> set[int]:
    """Those besides x, y and z that hold anything but numbers."""
    others = {i for i, column in enumerate(header.columns) if column.name not in XYZ}
    marks = _marks(body) if others else b""
    if not marks.translate(None, b" \t\n,;|"):
        return others & header.labels
    if header.separator is None:
        return others
    shapes = (shape.split(header.separator.encode()) for shape in set(marks.split(b"\n")))
    return others & (header.labels | {i for shape in shapes for i, cell in enumerate(shape) if cell.strip()})


def _marks(body: str) -> bytes:
    """What is left without the numbers."""
    return body.encode().translate(None, b"0123456789+-.eE")


@lru_cache(maxsize=256)
def _number_or_nan(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return np.nan


def _fault(line: str, number: int, header: Header) -> str:
    found, width = cells(line, header.separator), len(header.columns)
    if len(found) != width:
        return f"line {number} has {len(found)} columns, not {width}: truncated or malformed"
    mark = "," if header.decimal_comma else "."
    plain = re.compile(
        rf"([-+]?(\d+[{mark}]?\d*|[{mark}]\d+)(e[-+]?\d+)?|nan|inf)?", re.IGNORECASE | re.ASCII
    )
    axes = (cell for cell, column in zip(found, header.columns, strict=True) if column.name in XYZ)
    wrong = next((cell for cell in (*axes, *found) if not plain.fullmatch(cell)), line)
    return (
        f"line {number}: {wrong[:80]!r} is not a plain number like 1234{mark}5; "
        "take out any units or thousands separators"
    )


def write(cloud: PointCloud, path: Path) -> None:
    columns = scalar_columns(cloud)
    delimiter = "," if path.suffix.lower() == ".csv" else " "
    digits = [
        "%.9g" if values.dtype.itemsize <= 4 and values.dtype.kind == "f" else "%.17g"
        for values in columns.values()
    ]
    header = delimiter.join(re.sub(r"[\s,]", "_", name) for name in columns)
    rows = np.column_stack(list(columns.values()))
    np.savetxt(
        path,
        rows,
        digits,
        delimiter,
        header=header,
        comments="" if delimiter == "," else "# ",
        encoding="utf-8",
    )
