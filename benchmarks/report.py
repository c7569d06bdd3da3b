"""Timing and tables."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import numpy as np

Result = TypeVar("Result")

SETTLE_S = 0.02  # OpenMP workers spin for a while after a call, and would slow the next method


def timed(call: Callable[[], Result]) -> tuple[Result, float]:
    """The result, and the milliseconds that it took."""
    time.sleep(SETTLE_S)
    started_s = time.perf_counter()
    return call(), 1e3 * (time.perf_counter() - started_s)


def median_ms(call: Callable[[], object], repeats: int = 5) -> float:
    call()
    return float(np.median([timed(call)[1] for _ in range(repeats)]))


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    """In Markdown, a row at a time."""
    print(f"\n| {' | '.join(map(str, header))} |\n|{'---|' * len(header)}")
    for row in rows:
        cells = (
            f"{cell:.{3 if cell < 100 else 4}g}" if isinstance(cell, float) else str(cell) for cell in row
        )
        print(f"| {' | '.join(cells)} |", flush=True)
