"""What stands above the rows of a text cloud: titles, comments, column names, their units and a count."""

import csv
import re
from dataclasses import dataclass

from pcreg_ros.io.files.column_names import Column, find_axes, name_columns, unit_m
from pcreg_ros.io.point_cloud import XYZ

HEAD_CHARACTERS = 30_000  # the rows start within these
SAMPLE_ROWS = 100
NUMBER = re.compile(r"[-+]?(?:(?:\d+(?:[.,'\xa0]\d+)*[.,]?|[.,]\d+)(?:e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
PLAIN_NUMBER = re.compile(r"-?\d+[.,]?\d*(e[-+]?\d+)?")
UNIT_IN_PROSE = re.compile(r"(?:\bunits?\W+|\bin |[(\[])(\w+)", re.IGNORECASE)
COMMENT = r"(?://|#(?!N/A|[A-Z/0]+[!?]))"  # a spreadsheet's #N/A or #DIV/0! is a cell
QUOTED = re.compile(r'"[^"\n]*"')
COUNT = re.compile(r" *(\d+)[ \t,;]*")  # of the points, just above them in PTS and from CloudCompare
FILLER = ' \t,;|"'


@dataclass(frozen=True)
class Header:
    length: int  # in characters
    separator: str | None  # None is any run of blanks
    columns: list[Column]
    named: bool
    labels: set[int]  # the columns whose first cells are not all numbers
    decimal_comma: bool
    declared_rows: int


def read_header(text: str) -> Header:
    lines = text[:HEAD_CHARACTERS].split("\n")
    first = next((i for i, line in enumerate(lines) if _is_row(line)), None)
    if first is None:
        raise ValueError("no line near its start holds three numbers")
    separator = _separator(lines[first])
    rows = [cells(line, separator) for line in lines[first : first + SAMPLE_ROWS] if _is_row(line)]
    above = {number: line for number, line in enumerate(lines[:first], 1) if line.strip(FILLER)}
    count = COUNT.fullmatch(above[max(above)]) if above else None
    if count:
        above.popitem()

    names_line = max(
        (number for number, line in above.items() if len(find_axes(_words(line))) >= 2), default=0
    )
    if names_line:
        names = _fitted(_words(above.pop(names_line)), rows[0], first + 1)
        below = [number for number in above if number > names_line]
        units_line = next((number for number in below if _is_units(above[number])), 0)
        units = _fitted(_words(above.pop(units_line)), rows[0], first + 1) if units_line else []
        columns = name_columns(names, units)
        # Anything else below the names is a row with cells that are empty or wrong, for the parser to judge.
        first = next((n - 1 for n in below if n != units_line and not _is_comment(above[n])), first)
    else:
        for number, line in above.items():
            _check_title(line, number, separator, len(rows[0]))
        columns = [Column(name) for name in (*XYZ, *(f"column_{i}" for i in range(3, len(rows[0]))))]
    if not any(column.unit_m for column in columns):
        for number, line in above.items():
            _check_no_unit(line, number)

    axes = [i for i, column in enumerate(columns) if column.name in XYZ]
    coordinates = [cell for row in rows for i, cell in enumerate(row) if i in axes]
    return Header(
        length=sum(len(line) + 1 for line in lines[:first]),
        separator=separator,
        columns=columns,
        named=bool(names_line),
        labels={i for row in rows for i, cell in enumerate(row) if cell and not PLAIN_NUMBER.fullmatch(cell)},
        decimal_comma=_has_decimal_commas(coordinates) or (separator != "," and "." not in text),
        declared_rows=int(count[1]) if count else 0,
    )


def cells(line: str, separator: str | None) -> list[str]:
    if separator is None:
        line, separator = line.replace("\t", " ").strip(), " "
    return [
        cell.strip()
        for cell in next(csv.reader([line[:HEAD_CHARACTERS]], delimiter=separator, skipinitialspace=True))
    ]


def _separator(line: str) -> str | None:
    """A comma comes last, since beside any other separator it is a decimal comma."""
    line = QUOTED.sub("0", line).strip().replace(",\t", ", ")
    for separator in ";|\t":
        if line.count(separator) >= 2:
            return separator
    words = line.split()
    only_in_numbers = all(re.fullmatch(r"[-+]?\d+,\d[-+\deE]*", word) for word in words if "," in word)
    return "," if line.count(",") >= 2 and not only_in_numbers else None


def _words(line: str) -> list[str]:
    """The cells of a line that may be a header. "x (mm)" is one of them."""
    line = line.lstrip(" #/%")
    separator = _separator(line)
    return cells(line if separator else re.sub(r"(?<![)\]\s])\s+(?=[(\[])", "", line), separator)


def _is_comment(line: str) -> bool:
    return bool(re.match(COMMENT, line.lstrip()))


def _is_row(line: str) -> bool:
    """It holds three numbers, and is not a sentence that happens to."""
    separator = _separator(line)
    found = cells(line, separator)
    numbers = sum(bool(NUMBER.fullmatch(cell)) for cell in found)
    return not _is_comment(line) and numbers >= 3 and (separator is not None or 2 * numbers > len(found))


def _is_units(line: str) -> bool:
    return sum(unit_m(word) is not None for word in _words(line)) >= 2


def _check_no_unit(line: str, number: int) -> None:
    """A title's unit may or may not be that of the coordinates."""
    for word in _words(line) if _is_units(line) else UNIT_IN_PROSE.findall(line):
        if unit_m(word) not in (None, 1):
            raise ValueError(
                f"ambiguous: line {number} speaks of {word!r}; give the unit in a header, as in 'x (mm)'"
            )


def _check_title(line: str, number: int, separator: str | None, width: int) -> None:
    """Above columns with no names, refuse what may be a broken row, or names that we do not know."""
    words = [word for word in _words(line) if word]
    numbers = sum(bool(NUMBER.fullmatch(word)) for word in words)
    if _is_comment(line):
        about_axes = find_axes(words) or re.search(r"\b(lat|lon)", line.lower()) or any(map(unit_m, words))
        unknown = len(words) == width and not numbers and bool(_separator(line) or about_axes)
    else:
        has_cells = len(words) == width or (
            len(words) >= 3 and bool(separator) and _separator(line) == separator
        )
        unknown = has_cells or (numbers > 0 and not line.lstrip(FILLER)[0].isalpha())  # a row, broken
    if unknown:
        raise ValueError(
            f"ambiguous: line {number}, {line[:80]!r}, is not a row of numbers, and no column in it is named "
            "x, y or z; name the three that are in metres, or remove the line"
        )


def _fitted(words: list[str], row: list[str], number: int) -> list[str]:
    """A word for each cell of the row. Either may end in empty cells that the other lacks."""
    if any(words[len(row) :]) or any(row[len(words) :]):
        raise ValueError(
            f"ambiguous: its header has {len(words)} columns and line {number} has {len(row)}; "
            "if its numbers have decimal commas, separate them with semicolons"
        )
    return (words + [""] * len(row))[: len(row)]


def _has_decimal_commas(coordinates: list[str]) -> bool:
    with_comma = [cell for cell in coordinates if "," in cell]
    grouped = [cell for cell in with_comma if re.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?", cell)]
    if grouped and len(grouped) == len(with_comma) < len(coordinates):
        raise ValueError(f"ambiguous: {grouped[0]!r} may have a thousands separator; save it without them")
    return bool(with_comma)
