"""Endless batches of examples, prepared in this process or in workers beside it."""

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from pcreg_ros.learning.examples import Examples, joined
from pcreg_ros.learning.objectives.objective import Objective
from pcreg_ros.simulation.known_pairs import Source

POOL_BATCHES, MAX_POOL = 32, 1024  # so that two draws of one example are far apart
FIRST_POOL_BATCHES = 4
PREFETCH = 48  # examples for each worker: a scene gives its pairs in a burst
SWITCH_INTERVAL_S = 1e-4


@dataclass
class _Fresh(IterableDataset[Examples]):
    objective: Objective
    source: Source
    seed: int
    split: str
    size: int

    def __iter__(self) -> Iterator[Examples]:
        singles = self._singles()
        while True:
            yield joined(list(islice(singles, self.size)))

    def _singles(self) -> Iterator[Examples]:
        worker = get_worker_info()
        split = f"{self.split} by worker {worker.id}" if worker else self.split
        for rng, pairs in self.source.scenes(self.seed, split):
            yield from filter(None, (self.objective.example(rng, known) for known in pairs))


def fresh_examples(
    objective: Objective, source: Source, seed: int, split: str, batch: int, workers: int
) -> Iterator[Examples]:
    """What each step adds, on the model's device.

    Each worker has scenes of its own, and they take turns, so that a run can be repeated.
    """
    size, like = max(1, batch // objective.reuse), objective.model.like
    endless = _Fresh(objective, source, seed, split, size)
    if not workers:
        return (examples.to(like.device) for examples in endless)
    loader = DataLoader(
        endless,
        batch_size=None,
        num_workers=workers,
        multiprocessing_context="fork",
        worker_init_fn=_answer_promptly,
        prefetch_factor=math.ceil(PREFETCH / size),
        pin_memory=like.is_cuda,
    )
    return (examples.to(like.device) for examples in loader)


def _answer_promptly(_: int) -> None:
    """A thread of the busy worker hands over each tensor, and would wait 5 ms for the GIL at every turn."""
    sys.setswitchinterval(SWITCH_INTERVAL_S)


def batches(fresh: Iterator[Examples], size: int, reuse: int, rng: np.random.Generator) -> Iterator[Examples]:
    """If examples are reused, they are drawn from a pool of the latest."""
    if reuse == 1:
        yield from fresh
    pool: list[Examples] = []
    for examples in fresh:
        pool += examples.split(1)
        del pool[: -min(POOL_BATCHES * size, MAX_POOL)]
        if len(pool) >= FIRST_POOL_BATCHES * size:
            yield joined([pool[i] for i in rng.choice(len(pool), size, replace=False)])
