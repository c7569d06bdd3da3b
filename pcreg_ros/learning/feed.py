"""Endless batches of examples, prepared in this process or in workers beside it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from pcreg_ros.learning.objectives.objective import Objective
from pcreg_ros.simulation.known_pairs import Source

POOL = 128  # examples, so that two draws of one are far apart
PREFETCH = 8  # for each worker: a scene gives its pairs in a burst


@dataclass
class _Examples(IterableDataset[Any]):
    objective: Objective
    source: Source
    seed: int
    split: str

    def __iter__(self) -> Iterator[Any]:
        worker = get_worker_info()
        split = f"{self.split} by worker {worker.id}" if worker else self.split
        for rng, pairs in self.source.scenes(self.seed, split):
            yield from filter(None, (self.objective.example(rng, known) for known in pairs))


def examples(objective: Objective, source: Source, seed: int, split: str, workers: int) -> Iterator[Any]:
    """Each worker has scenes of its own, and they take turns, so that a run can be repeated."""
    endless = _Examples(objective, source, seed, split)
    if not workers:
        return iter(endless)
    return iter(
        DataLoader(
            endless,
            batch_size=None,
            num_workers=workers,
            multiprocessing_context="fork",
            prefetch_factor=PREFETCH,
        )
    )


def batches(fresh: Iterator[Any], size: int, reuse: bool, rng: np.random.Generator) -> Iterator[list[Any]]:
    """If examples are reused, they come from a pool that gains half a batch a step."""
    while not reuse:
        yield list(islice(fresh, size))
    pool = list(islice(fresh, 4 * size))
    while True:
        yield [pool[i] for i in rng.choice(len(pool), size, replace=False)]
        pool += islice(fresh, max(1, size // 2))
        del pool[: -max(POOL, 4 * size)]
