"""A dictionary used as a cache of the few entries that were asked for last."""

from collections.abc import Callable
from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


def recall(recent: dict[Key, Value], key: Key, build: Callable[[], Value], most: int) -> Value:
    recent[key] = value = recent.pop(key) if key in recent else build()
    if len(recent) > most:
        del recent[next(iter(recent))]
    return value
