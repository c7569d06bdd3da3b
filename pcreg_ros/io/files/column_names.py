"""Which columns of a text cloud are x, y and z, and in what unit."""

import re
from dataclasses import dataclass

import numpy as np

from pcreg_ros.geometry.arrays import Floats
from pcreg_ros.io.point_cloud import NORMALS, XYZ

UNITS_M = {
    r"m|met(er|re)s?": 1.0,
    r"km|kilomet(er|re)s?": 1000.0,
    r"dm|decimet(er|re)s?": 0.1,
    r"cm|centimet(er|re)s?": 0.01,
    r"mm|millimet(er|re)s?": 0.001,
    r"[uµμ]m|micromet(er|re)s?|microns?": 1e-6,
    r"in|inch(es)?": 0.0254,
    r"ft|f(oo|ee)t": 0.3048,
    r"us[ _]?(survey )?(ft|f(oo|ee)t)|ft[ _]?us": 1200 / 3937,
}
# Of x, y and z. Where a header has several spellings of an axis, the earliest here is the axis.
SPELLINGS = (
    ("x", "y", "z"),
    tuple(rf"(p|points?|pos|position|coord|coordinate)\W?{a}|{a}\W?(coord|coordinate)" for a in XYZ),
    tuple(rf"points?( m xyz)?\W?{number}" for number in range(3)),  # ParaView and VeloView
    ("x1", "y1", "z1"),  # Ouster's first return
    ("e|east|easting", "n|north|northing", "h|height|elev|elevation|alt|altitude|up"),
)
NAME_AND_UNIT = re.compile(
    rf"(?P<name>.*?)(\s*[(\[](?P<bracketed>.*)[)\]]|[ /]+(?P<bare>{'|'.join(UNITS_M)}))?", re.DOTALL
)
KNOWN_FIELDS = ("intensity", *NORMALS[0], *NORMALS[1])  # which we look up in lower case
MAX_COORDINATE_M = 1e8  # further than any place on Earth, and less than any time since 1970
MAX_SWEEP_S = 0.2
SAMPLE_ROWS = 10_000


@dataclass(frozen=True)
class Column:
    name: str
    unit_m: float | None = None  # where the header states one


def unit_m(word: str) -> float | None:
    word = word.strip("()[] ").lower()
    return next((metres for spelling, metres in UNITS_M.items() if re.fullmatch(spelling, word)), None)


def find_axes(cells: list[str]) -> dict[str, list[int]]:
    """The columns that claim each axis."""
    names = [_name_and_unit(cell)[0] for cell in cells]
    axes: dict[str, list[int]] = {}
    for spellings in SPELLINGS:
        for axis, spelling in zip(XYZ, spellings, strict=True):
            if found := [i for i, name in enumerate(names) if re.fullmatch(spelling, name)]:
                axes.setdefault(axis, found)
    return axes


def name_columns(cells: list[str], units_row: list[str]) -> list[Column]:
    """A column for each cell. `units_row` is empty, or has a cell for each too."""
    axes = find_axes(cells)
    if [len(axes.get(axis, [])) for axis in XYZ] != [1, 1, 1]:
        raise ValueError(f"its header must name x, y and z once each, but has {cells}")
    names = [cell.lower() if cell.lower() in KNOWN_FIELDS else cell for cell in cells]
    columns = [
        Column(name if name and names.count(name) == 1 else f"column_{i}") for i, name in enumerate(names)
    ]
    stated = {}
    for axis, (i,) in axes.items():
        words = [word for word in (_name_and_unit(cells[i])[1], *units_row[i : i + 1]) if word]
        units_m = {unit_m(word) for word in words}
        if None in units_m or len(units_m) > 1:
            raise ValueError(
                f"{' and '.join(words)!r} of column {cells[i]!r} is not one known unit of length"
            )
        stated[axis] = units_m.pop() if units_m else None
        columns[i] = Column(axis, stated[axis])
    if None in stated.values() and set(stated.values()) - {None, 1.0}:
        raise ValueError(f"ambiguous: its header gives a unit to only some of x, y and z: {cells}")
    return columns


def check_unnamed(values: Floats, separator: str | None) -> None:
    """Without names, x, y and z are the first three columns, unless the numbers say otherwise."""
    advice = "add a header line that names x, y and z"
    if np.isnan(values[:, :3]).all(0).any():
        raise ValueError(f"ambiguous: one of its first three columns is empty; {advice}")
    if separator == "," and values.shape[1] >= 6 and _whole(values) and (values[:, 1::2] >= 0).all():
        raise ValueError(
            f"ambiguous: its commas may be decimal commas; use semicolons between numbers, or {advice}"
        )
    if values.shape[1] > 3 and _starts_with_id_or_time(values):
        raise ValueError(
            f"ambiguous: its first column seems to be an id or a time, or counts the rows; {advice}"
        )


def _starts_with_id_or_time(values: Floats) -> bool:
    rows = values[:: len(values) // SAMPLE_ROWS + 1, :4]
    rows = rows[np.isfinite(rows).all(1)]
    if len(rows) < 4:
        return False
    first, second, third, fourth = rows.T
    if np.abs(first).min() > MAX_COORDINATE_M or (_whole(first) and not _whole(second)):
        return True
    if _whole(fourth) and np.ptp(fourth) > 0 and not _whole(third):
        return False  # an intensity or a colour follows z
    steps = np.diff(first)
    in_order = (steps >= 0).all() or (steps <= 0).all()
    brief = np.ptp(first) < min(MAX_SWEEP_S, np.ptp(second) / 10, np.ptp(third) / 10)
    return bool(in_order or brief)


def _whole(values: Floats) -> bool:
    return bool((values == values.round()).all())


def _name_and_unit(cell: str) -> tuple[str, str]:
    parts = NAME_AND_UNIT.fullmatch(cell.lower().replace("_", " "))
    assert parts  # the name takes whatever is not a unit
    return parts["name"].strip(), parts["bracketed"] or parts["bare"] or ""
