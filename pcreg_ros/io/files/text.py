"""Clouds as text, the way CloudCompare, spreadsheets and people save them."""

import csv
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path

import numpy as np

from pcreg_ros.geometry.arrays import Floats
from pcreg_ros.io.files.typed_rows import scalar_columns
from pcreg_ros.io.point_cloud import XYZ, PointCloud
from pcreg_ros.registration.limits import check_size

MAX_PREAMBLE_LINES = 200
NUMBER = re.compile(r"[-+]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
GROUPED = re.compile(rf"{NUMBER.pattern}|[-+]?\d[\d.,']*", re.IGNORECASE)  # data too, though refused later
AXIS_NAME = re.compile(
    r"(?:(?:point|pos|position|coord)s?[\s._:-]*)?(x|y|z|easting|northing|elevation|height)"
    r"(?:[\s._-]*(?:coord|coordinate))?[\s_(\[/]*(mm|cm|m|ft)?[)\]]?"
)
SURVEY_AXES = {"easting": "x", "northing": "y", "elevation": "z", "height": "z"}
UNITS_M = {"mm": 0.001, "cm": 0.01, "ft": 0.3048}
COMMENTS = ("#", "//")
FILLER = ' \t,;|"'


@dataclass(frozen=True)
class Table:
    delimiter: str | None  # None is any run of blanks
    first_row: int
    width: int


def read(path: Path) -> PointCloud:
    text = path.read_text("utf-8-sig", "replace")
    if "\0" in text[:1000]:
        raise ValueError("it is not UTF-8 text; save it as UTF-8")
    lines = text.replace("\N{MINUS SIGN}", "-").replace("\N{NO-BREAK SPACE}", " ").splitlines()
    table = _find_table(lines)
    check_size(len(lines) - table.first_row, "it")
    names, units_m = _column_names(lines, table)
    values = _parse(lines, table, names)
    _check_count(lines[: table.first_row], len(values))
    if names is None:
        _check_unambiguous(values, table)
        names = [*XYZ, *(f"column_{i}" for i in range(3, table.width))]
    columns = {name: column * units_m.get(name, 1) for name, column in zip(names, values.T, strict=True)}
    return PointCloud.from_columns(
        {name: v for name, v in columns.items() if name in XYZ or not np.isnan(v).all()}
    )


def _cells(line: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return line.replace('"', "").split()
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def _find_table(lines: list[str]) -> Table:
    """The first row that holds three numbers. Titles, comments and headers come before."""
    filled = (
        (row, line)
        for row, line in enumerate(lines)
        if line.strip(FILLER) and not line.lstrip().startswith(COMMENTS)
    )
    for row, line in islice(filled, MAX_PREAMBLE_LINES):
        # A comma comes last, since beside any other delimiter it is a decimal comma.
        for delimiter in (";", "\t", "|", None, ","):
            cells = _cells(line, delimiter)
            numbers = sum(
                bool((GROUPED if delimiter in (";", "\t") else NUMBER).fullmatch(cell)) for cell in cells
            )
            prose = delimiter is None and (
                numbers < len(cells) - 1 or any(cell.endswith(",") for cell in cells)
            )
            if numbers >= 3 and not prose:
                return Table(delimiter, row, len(cells))
    raise ValueError("no line near its start holds three numbers")


def _column_names(lines: list[str], table: Table) -> tuple[list[str] | None, dict[str, float]]:
    """The names in the header, if there is one, and the units that it gives the axes."""
    above = [line.lstrip(" #/") for line in lines[: table.first_row] if line.strip(FILLER)]
    for line in reversed(above):
        line = re.sub(r"\s+(?=[(\[])", "", line)  # "x (mm)" is one name
        cells = max((_cells(line, delimiter) for delimiter in (table.delimiter, ",", ";")), key=len)
        found = [AXIS_NAME.fullmatch(cell.lower()) for cell in cells]
        exact = {match[1] for match in found if match}
        axes = {
            i: SURVEY_AXES.get(m[1], m[1])
            for i, m in enumerate(found)
            if m and SURVEY_AXES.get(m[1]) not in exact
        }
        if len(set(axes.values())) < 2:
            continue
        if sorted(axes.values()) != list(XYZ):
            raise ValueError(f"its header must name x, y and z once each, but is {line!r}")
        if len([cell for cell in cells if cell]) > table.width or len(
            [c for c in _cells(lines[table.first_row], table.delimiter) if c]
        ) > len(cells):
            raise ValueError(
                f"ambiguous: its header has {len(cells)} columns and line {table.first_row + 1} has "
                f"{table.width}; if its numbers have decimal commas, separate them with semicolons"
            )
        cells = (cells + [""] * table.width)[: table.width]
        names = [
            axes.get(i) or (cell if cell and cells.count(cell) == 1 else f"column_{i}")
            for i, cell in enumerate(cells)
        ]
        return names, {axes[i]: UNITS_M.get(m[2], 1) for i, m in enumerate(found) if m and i in axes}
    header = _cells(above[-1], table.delimiter) if above else []
    named = len(header) == table.width and all(header)
    if named and (
        any(cell.lower().startswith(("lat", "lon")) for cell in header)
        or (table.delimiter and table.width > 3)
    ):
        raise ValueError(
            f"ambiguous: no column of {above[-1]!r} is named x, y or z; name the three that are in metres"
        )
    return None, {}


def _parse(lines: list[str], table: Table, names: list[str] | None) -> Floats:
    axes = [names.index(axis) for axis in XYZ] if names else [0, 1, 2]
    rows = [line.replace('"', "") for line in lines[table.first_row :]]
    if table.delimiter != ",":
        rows = [row.replace(",", ".") for row in rows]
    while not rows[-1].strip(FILLER):
        rows.pop()
    labels: dict[int | str, Callable[[str], float]] = {
        column: _number
        for column, cell in enumerate(_cells(lines[table.first_row], table.delimiter))
        if column not in axes and not NUMBER.fullmatch(cell)
    }
    with suppress(ValueError):
        values: Floats = np.loadtxt(
            rows, delimiter=table.delimiter, converters=labels, ndmin=2, encoding=None
        )
        if values.shape[1] == table.width:  # or else some quotes held a delimiter
            return values
    return _parse_cell_by_cell(lines, table, axes)


@lru_cache(maxsize=256)
def _number(cell: str) -> float:
    return float(cell.replace(",", ".")) if NUMBER.fullmatch(cell.strip()) else np.nan


def _parse_cell_by_cell(lines: list[str], table: Table, axes: list[int]) -> Floats:
    """For quoted delimiters, empty cells and blank rows, and to name the line that is wrong."""
    rows = []
    for number, line in enumerate(lines[table.first_row :], table.first_row + 1):
        if not line.strip(FILLER) or line.lstrip().startswith(COMMENTS):
            continue
        cells = _cells(line, table.delimiter)
        if (
            len(cells) <= max(axes)
            or any(cells[table.width :])
            or (len(cells) < table.width and not table.delimiter)
        ):
            raise ValueError(
                f"line {number} has {len(cells)} columns, not {table.width}: truncated or malformed"
            )
        cells = (cells + [""] * table.width)[: table.width]
        for cell in (cells[axis] for axis in axes if cells[axis] and not NUMBER.fullmatch(cells[axis])):
            raise ValueError(
                f"line {number}: {cell!r} is not a plain number; take out any units or thousands separators"
            )
        rows.append([_number(cell) for cell in cells])
    return np.array(rows)


def _check_count(above: list[str], rows: int) -> None:
    """PTS files and CloudCompare put the number of points just above them."""
    if above and (declared := above[-1].strip(FILLER)).isdecimal() and int(declared) > rows:
        raise ValueError(
            f"truncated: it has {rows:,} of the {int(declared):,} points that line {len(above)} declares"
        )


def _check_unambiguous(values: Floats, table: Table) -> None:
    """Without a header, x, y and z are the first three columns, unless the numbers say otherwise."""
    advice = "add a header line that names x, y and z"
    if np.isnan(values[:, 0]).all() or (
        table.width > 3 and len(values) > 3 and (np.diff(values[:, 0]) == 1).all()
    ):
        raise ValueError(f"ambiguous: its first column is empty or counts the rows; {advice}")
    if (
        table.delimiter == ","
        and table.width >= 6
        and (values % 1 == 0).all()
        and (values[:, 1::2] >= 0).all()
    ):
        raise ValueError(
            f"ambiguous: its commas may be decimal commas; use semicolons between numbers, or {advice}"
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
