"""Fit a weights file's verdict to its network, by running the engine on pairs with known answers."""

import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from pcreg_ros.learning import verdict_training
from pcreg_ros.learning.verdict_examples import Contest, Spread, contests, spread
from pcreg_ros.models import weights
from pcreg_ros.models.perceptron import VerdictWeights
from pcreg_ros.registration.registrar import Registrar
from pcreg_ros.registration.settings import Settings
from pcreg_ros.simulation.known_pairs import Source, Trial

CHUNK = 100  # trials from one series of scenes, so that the result does not depend on the processes
COVERAGE = 0.97  # of the training pairs, which leaves about 95% of new ones and 90% of skewed sweeps


@dataclass(frozen=True)
class Chunk:
    family: str | None
    first: int
    size: int


@dataclass(frozen=True)
class Fitting:
    trials: int
    seed: int = 0
    afresh: bool = False  # or else it starts from the file's verdict
    processes: int = 1
    own: Source | None = None  # gives a quarter of the trials
    more: tuple[str, ...] = ()  # families that get further trials of their own
    covariance_only: bool = False  # enough after a change to the polish

    @property
    def note(self) -> str:
        own = f" and {self.own.description}" if self.own else ""
        start = "afresh" if self.afresh else "further"
        more = "".join(f", {self.more_trials} more of {family}" for family in self.more)
        part = "its covariance " if self.covariance_only else ""
        trials = f"{self.trials} trials{more}, with seed {self.seed}"
        return f"{part}fitted {start} on {trials}, from the simulator{own}"

    @property
    def more_trials(self) -> int:
        return self.trials // 10

    @property
    def chunks(self) -> list[Chunk]:
        counts = [(None, self.trials), *((family, self.more_trials) for family in self.more)]
        return [
            Chunk(family, first, min(CHUNK, count - first))
            for family, count in counts
            for first in range(0, count, CHUNK)
        ]


_job: tuple[Fitting, Registrar]  # of a worker process


def fit_verdict(file: weights.ModelFile, fitting: Fitting) -> weights.ModelFile:
    """The file's present verdict steers the searches."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.safetensors")
        path.write_bytes(weights.to_bytes(file))
        # Forked, since a user's own clouds are held by closures.
        context = multiprocessing.get_context("fork")
        with ProcessPoolExecutor(fitting.processes, context, _begin, (fitting, path)) as pool:
            chunks = list(
                tqdm(pool.map(_collect, fitting.chunks), "verdict", len(fitting.chunks), disable=None)
            )
    found = [contest for some, _ in chunks for contest in some]
    spreads = [example for _, some in chunks for example in some]
    return replace(file, verdict=train_verdict(found, spreads, file.verdict, fitting))


def train_verdict(
    found: list[Contest], spreads: list[Spread], present: VerdictWeights, fitting: Fitting
) -> VerdictWeights:
    verdict, start = present, None if fitting.afresh else present
    if not fitting.covariance_only:
        fit = verdict_training.fit_classifier(found, start.fit if start else None)
        duel = verdict_training.fit_duels(found, fit, start.duel if start else None)
        verdict = replace(verdict, fit=fit, duel=duel, notes=start.notes if start else ())
    if spreads:  # an untrained network may get nothing accepted
        rows, needed = [one.features for one in spreads], [one.log_factor for one in spreads]
        factor = verdict_training.fit_quantile(rows, needed, COVERAGE, start.spread if start else None)
        verdict = replace(verdict, spread=factor)
    return replace(verdict, notes=(*verdict.notes, fitting.note))


def _begin(fitting: Fitting, path: Path) -> None:
    global _job
    threadpool_limits(1)
    torch.set_num_threads(1)
    _job = fitting, Registrar(Settings(model=str(path), device="cpu", threads=1))


def _collect(chunk: Chunk) -> tuple[list[Contest], list[Spread]]:
    from pcreg_ros.simulation.trials import exact_pairs, trials

    fitting, registrar = _job
    size, split = chunk.size, f"{chunk.family or 'verdict'} from {chunk.first}"
    own = []
    if fitting.own:
        pairs = islice(fitting.own.independent_pairs(fitting.seed, split), size // 4)
        own = [Trial(known.family, known.source, known.target, known.T_target_source) for known in pairs]
    chosen = chain(own, islice(trials(fitting.seed, split, chunk.family), size - len(own)))
    found = (
        []
        if fitting.covariance_only
        else [contest for trial in chosen for contest in contests(registrar, trial)]
    )
    spreads = (spread(registrar, known) for known in islice(exact_pairs(fitting.seed, split), size // 2))
    return found, [example for example in spreads if example]
