"""Tell the user when kernels are compiled, which is slow, and not merely loaded."""

from collections.abc import Callable
from typing import Any

from numba.core import event

COMPILING = "compiling kernels, which takes up to a minute; later runs find them cached"


class _Announcer(event.Listener):  # type: ignore[misc]
    def __init__(self, say: Callable[[str], object]) -> None:
        self._say, self._said = say, False

    def on_start(self, event: Any) -> None:
        if not self._said:
            self._said = True
            self._say(COMPILING)

    def on_end(self, event: Any) -> None:
        pass


def announce_compiling(say: Callable[[str], object]) -> None:
    """`say` is called once, if any kernel is missing from the cache."""
    event.register("numba:compile", _Announcer(say))
