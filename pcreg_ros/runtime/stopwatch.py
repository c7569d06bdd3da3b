"""The time that one registration spends on each stage."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, get_args

Stage = Literal["prepare", "network", "polish", "verify"]


class Stopwatch:
    def __init__(self) -> None:
        self._started_s = time.perf_counter()
        self._stages_s: dict[str, float] = dict.fromkeys(get_args(Stage), 0.0)

    @contextmanager
    def stage(self, name: Stage) -> Iterator[None]:
        started_s = time.perf_counter()
        try:
            yield
        finally:
            self._stages_s[name] += time.perf_counter() - started_s

    def read(self) -> dict[str, float]:
        return {**self._stages_s, "total": time.perf_counter() - self._started_s}
