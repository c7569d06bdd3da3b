"""The method, from top to bottom: prepare, propose, score, verify, conclude."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pcreg_ros.models import weights
from pcreg_ros.models.prnet.model import PRNet
from pcreg_ros.registration.checked_device import on_device
from pcreg_ros.registration.cloud import Cloud, example_cloud, example_sweep
from pcreg_ros.registration.conclude import conclude
from pcreg_ros.registration.guess import guess_for
from pcreg_ros.registration.hypotheses import Hypotheses, Scorer
from pcreg_ros.registration.maps.placing import Placing
from pcreg_ros.registration.maps.search import MapSearch
from pcreg_ros.registration.maps.sides import Sides
from pcreg_ros.registration.pair import Pair
from pcreg_ros.registration.prepare import UnusableError, clean, prepare
from pcreg_ros.registration.priors import Priors
from pcreg_ros.registration.proposers import Proposers
from pcreg_ros.registration.result import Registration
from pcreg_ros.registration.settings import Settings
from pcreg_ros.registration.verify.classifier import Classifier
from pcreg_ros.registration.verify.rivals import rivals
from pcreg_ros.registration.verify.shape import check_shape
from pcreg_ros.registration.verify.verdict import Verdict, Verifier
from pcreg_ros.runtime.blas import one_blas_thread
from pcreg_ros.runtime.stopwatch import Stopwatch
from pcreg_ros.runtime.workers import Workers

MAX_CHALLENGES = 8  # of leaders that are rejected anyway; an accepted one is always challenged


class Registrar:
    """A loaded model and its settings. No call affects another."""

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or Settings()
        file, self._workers = weights.load(self.settings.model), Workers(self.settings.threads)
        self.model = on_device(file.model, self.settings.device, self._workers)
        self.device = self.model.like.device
        self._proposers = Proposers(self.model, self.settings.attempts, self._workers)
        self.verifier = Verifier(
            Classifier(file.verdict.fit, file.verdict.duel), self.settings.min_confidence
        )
        self.spread = file.verdict.spread

    @one_blas_thread()
    def register(
        self,
        source: ArrayLike | Cloud,
        target: ArrayLike | Cloud,
        *,
        guess: ArrayLike | None = None,
        guess_covariance: ArrayLike | None = None,
        candidates: Iterable[ArrayLike] = (),
    ) -> Registration:
        """Find T_target_source between two (N, 3) arrays in metres.

        A `guess` is polished, and the network runs only if that is not convincing. It settles a tie
        with any pose or, given `guess_covariance`, only with one well outside that. `candidates`
        compete with the network's poses.
        """
        watch, given = Stopwatch(), Priors.checked(guess, candidates, guess_covariance)
        with watch.stage("prepare"):
            source, target = self._workers.map(
                lambda entry: self.load(*entry), [(source, "source"), (target, "target")]
            )
        align = partial(self._align, watch=watch)
        if sides := Sides.of_map(source, target):
            return Placing(sides, given, self.map_search, align, watch).in_map()
        result = align(source, target, given)
        if not result.accepted and (sides := Sides.of_part(source, target)):
            return Placing(sides, given, self.map_search, align, watch).in_scene(result)
        return result

    def _align(self, source: Cloud, target: Cloud, given: Priors, watch: Stopwatch) -> Registration:
        try:
            for pair, priors in prepare(source, target, given):
                *_, verdict = self.search(pair, priors, watch)
                if verdict.accepted or given.only_guess:
                    break
        except UnusableError as error:
            T = np.eye(4) if given.most_trusted is None else given.most_trusted
            return replace(
                Registration.rejected(error.code, str(error)), T_target_source=T, timings=watch.read()
            )
        if not given.is_only_place:
            verdict = check_shape(
                pair, verdict, lambda other: next(self.search(other, Priors(), watch)), watch
            )
        return conclude(pair, verdict, self.spread, self.settings, watch)

    @cached_property
    def map_search(self) -> MapSearch:
        """Only the default architecture has keypoints that can be kept, so any other leaves this to it."""
        model = (
            self.model
            if isinstance(self.model, PRNet)
            else Registrar(replace(self.settings, model="prnet")).model
        )
        assert isinstance(model, PRNet)
        return MapSearch(model, self._workers)

    def search(self, pair: Pair, priors: Priors, watch: Stopwatch) -> Iterator[Verdict]:
        """The verdict after each proposer and the rivals of its leader, until one is sure."""
        hypotheses = Hypotheses(guess_for(pair, priors), priors.is_only_place)
        score = Scorer(pair, self.settings.polish_method, watch)
        verdict = None
        for proposed in self._proposers(pair, priors, watch):
            hypotheses = score(hypotheses.add_proposal(proposed.proposal), proposed.seeds)
            if verdict and hypotheses.tells_the_same_as(verdict.hypotheses):
                continue
            verdict = self._challenge(score, hypotheses)
            hypotheses = verdict.hypotheses
            yield verdict
            # Without the polish a guess would come back as it was given, so the network runs too.
            if verdict.sure and (self.settings.polish or hypotheses.proposals):
                return

    def _challenge(self, score: Scorer, hypotheses: Hypotheses) -> Verdict:
        """Let the leader meet its rivals, and any that beats it meet its own."""
        while True:
            with score.watch.stage("verify"):
                verdict = self.verifier(score.pair, hypotheses)
                hopeless = len(hypotheses.challenged) >= MAX_CHALLENGES and not verdict.accepted
                if verdict.leader in hypotheses.challenged or hopeless:
                    return verdict
                find_rivals = partial(rivals, score.pair, verdict.leader, hypotheses)
                if verdict.accepted:  # it will most likely stand, so the other worker polishes it meanwhile
                    seeds = self._workers.run_beside(find_rivals, verdict.leader.polish)
                else:
                    seeds = find_rivals()
            moving = self._proposers.past_escort(score.pair, verdict.leader, score.watch)
            hypotheses = hypotheses.add_challenged(verdict.leader).add_proposal(moving.proposal)
            hypotheses = score(hypotheses, seeds + moving.seeds)
            if hypotheses.tells_the_same_as(verdict.hypotheses):
                return replace(verdict, hypotheses=hypotheses)

    def load(self, points: ArrayLike | Cloud, side: str) -> Cloud:
        """Clean a source or a target. Pass the result to `register` to reuse a map's voxels and trees."""
        sides = {"source": self.settings.source, "target": self.settings.target}
        if side not in sides:
            raise ValueError(f"side must be source or target, not {side!r}")
        return points if isinstance(points, Cloud) else clean(points, side, sides[side])

    def warm_up(self) -> None:
        """Compile or load every kernel now, so that the first real pair is as quick as the rest."""
        self.register(example_cloud(0), example_cloud(1).astype(np.float32))
        self.register(example_sweep(), example_sweep(), guess=np.eye(4))


def register(
    source: ArrayLike,
    target: ArrayLike,
    *,
    guess: ArrayLike | None = None,
    guess_covariance: ArrayLike | None = None,
    candidates: Iterable[ArrayLike] = (),
    **settings: Any,
) -> Registration:
    """`Registrar.register` on a shared registrar. Further keywords are fields of `Settings`."""
    chosen = Settings(**settings)
    file = weights.locate(chosen.model).stat()
    registrar = _shared_registrar(chosen, (file.st_ino, file.st_size, file.st_mtime_ns, file.st_ctime_ns))
    return registrar.register(
        source, target, guess=guess, guess_covariance=guess_covariance, candidates=candidates
    )


@lru_cache(maxsize=4)
def _shared_registrar(settings: Settings, file_version: tuple[int, ...]) -> Registrar:
    """`file_version` is only part of the cache's key, so that overwritten weights are read again."""
    return Registrar(settings)
