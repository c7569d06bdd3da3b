"""Two worker threads, one for each cloud, on which torch runs single-threaded.

OpenMP workers spin while they wait for each other, so one busy core stalls them all. These sleep.
"""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def _pool() -> ThreadPoolExecutor:
    pool, both_started = ThreadPoolExecutor(2, "pcreg"), threading.Barrier(2)

    def confine(_: int) -> None:
        torch.get_num_threads()  # a thread's first call would reset what the next line sets
        torch.set_num_threads(1)
        both_started.wait()

    callers_threads = torch.get_num_threads()
    list(pool.map(confine, range(2)))
    torch.set_num_threads(callers_threads)  # the workers keep their own count
    return pool


os.register_at_fork(after_in_child=_pool.cache_clear)


@dataclass(frozen=True)
class Workers:
    count: int = 2

    def run(self, job: Callable[[], Result]) -> Result:
        return _pool().submit(torch.inference_mode()(job)).result()

    def map(self, job: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        if self.count == 1:
            return self.run(lambda: [job(item) for item in items])
        return list(_pool().map(torch.inference_mode()(job), items))

    def run_beside(self, job: Callable[[], Result], chore: Callable[[], object]) -> Result:
        """The job's result, once the other worker has also done the chore."""
        if self.count == 1:
            self.run(chore)
            return self.run(job)
        aside = _pool().submit(chore)
        result = self.run(job)
        aside.result()
        return result
