"""Settings as dataclass fields that carry their own description and limits.

ROS parameters, command-line options, config/ and the docs all derive from these.
"""

import difflib
import math
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, TypeVar

Value = TypeVar("Value")

DECIMAL_COMMA = r"[-+]?\d+,\d+([eE][-+]?\d+)?"
EMPTY_CELL = r"\d *[,;] *[,;] *[-+.\d]+"  # skipping it would move the later numbers to other axes


@dataclass(frozen=True)
class Option:
    default: Any
    description: str
    choices: tuple[str, ...] = ()
    low: float = 0
    high: float = math.inf
    lengths: tuple[int, ...] = ()  # that a list of numbers may have; any other list is a box

    def check(self, name: str, value: Any) -> Any:
        """The value in the default's type, or a ValueError that says what is wanted."""
        kind = type(self.default)
        if kind is tuple and isinstance(value, str):
            value = numbers(value, name)
        if kind is bool:
            wanted = "true or false"
            if isinstance(value, bool):
                return value
        elif kind is str:
            wanted = f"one of {', '.join(self.choices)}" if self.choices else "text"
            if isinstance(value, str | os.PathLike) and (not self.choices or value in self.choices):
                return os.fspath(value)
        elif self.lengths:
            wanted = f"empty, or {' or '.join(map(str, self.lengths))} numbers"
            row = tuple(value) if isinstance(value, Iterable) else (value,)
            if len(row) in (0, *self.lengths) and all(isinstance(x, Real) and math.isfinite(x) for x in row):
                return tuple(map(float, row))
        elif kind is tuple:
            wanted = "empty, or six numbers: the x, y and z minima, then larger maxima"
            box = tuple(value) if isinstance(value, Iterable) else (value,)
            numeric = len(box) == 6 and all(isinstance(bound, Real) for bound in box)
            if not box or (numeric and all(box[axis] < box[axis + 3] for axis in range(3))):
                return tuple(map(float, box))
        else:
            wanted = f"a {'whole number' if kind is int else 'number'} from {self.low:g} to {self.high:g}"
            number = isinstance(value, Integral if kind is int else Real) and not isinstance(value, bool)
            if number and self.low <= value <= self.high:
                return kind(value)
        raise ValueError(f"{name} must be {wanted}, not {value!r}")


def numbers(text: str, name: str) -> list[float]:
    words = re.findall(r'[^\s;\[\]"]+', text)
    commas = [word for word in words if "," in word]
    if len(words) > 1 and commas and all(re.fullmatch(DECIMAL_COMMA, word) for word in commas):
        raise ValueError(f"{name} has {commas[0]!r}, which may be one number or two; use decimal points")
    if gap := re.search(EMPTY_CELL, text):
        raise ValueError(f"{name} lacks a number in {gap[0]!r}")
    try:
        return [float(number) for word in words for number in word.split(",") if number]
    except ValueError as error:
        raise ValueError(f"{name} must be numbers separated by commas or blanks: {error}") from error


def option(
    default: Value,
    description: str,
    *,
    choices: tuple[str, ...] = (),
    low: float = 0,
    high: float = math.inf,
    lengths: tuple[int, ...] = (),
) -> Value:
    return field(
        default=default, metadata={"option": Option(default, description, choices, low, high, lengths)}
    )


def options(settings: Any) -> dict[str, Option]:
    """The options of a settings class or instance, by name."""
    return {f.name: f.metadata["option"] for f in fields(settings) if "option" in f.metadata}


def check_fields(settings: Any) -> None:
    for name, spec in options(settings).items():
        object.__setattr__(settings, name, spec.check(name, getattr(settings, name)))


def closest_name(name: str, known: Mapping[str, Option]) -> str | None:
    return next(iter(difflib.get_close_matches(name, list(known), 1)), None)


def check_names(names: Iterable[str], known: Mapping[str, Option]) -> None:
    for name in names:
        if name not in known:
            close = closest_name(str(name), known)
            hint = f"did you mean {close!r}?" if close else f"the settings are {', '.join(known)}"
            raise ValueError(f"unknown setting {name!r}; {hint}")
