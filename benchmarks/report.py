"""Timing and tables."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import numpy as np
import psutil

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


def timed_command(*words: object) -> tuple[str, float, float]:
    """What `pcreg` prints, which must be little, its seconds, and its peak memory in MB."""
    started_s, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", "pcreg_ros.cli", *map(str, words)]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.05)
        return process.stdout.read(), time.perf_counter() - started_s, peak / 1e6


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    """In Markdown, a row at a time."""
    print(f"\n| {' | '.join(map(str, header))} |\n|{'---|' * len(header)}")
    for row in rows:
        cells = (
            f"{cell:.{3 if cell < 100 else 4}g}" if isinstance(cell, float) else str(cell) for cell in row
        )
        print(f"| {' | '.join(cells)} |", flush=True)
