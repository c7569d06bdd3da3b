"""The pipeline: prepare, propose, polish, verify."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pcreg_ros.geometry.arrays import Floats, Transform
from pcreg_ros.geometry.transforms import difference, move_covariance
from pcreg_ros.models import weights
from pcreg_ros.registration.cloud import Cloud, example_cloud
from pcreg_ros.registration.icp import FINE, FROM_GUESS, misfit, polish
from pcreg_ros.registration.prepare import UnusableError, attempts, check_pose, clean, is_map_for, prepare
from pcreg_ros.registration.result import UNKNOWN_VARIANCE, Registration
from pcreg_ros.registration.search import Search, Stopwatch
from pcreg_ros.registration.settings import SIDES, Settings
from pcreg_ros.registration.verify.covariance import covariance
from pcreg_ros.registration.verify.evidence import fit_samples
from pcreg_ros.registration.verify.verdict import Verdict, best_estimate, judge
from pcreg_ros.runtime.device import choose_device, has_fast_bfloat16
from pcreg_ros.runtime.workers import Workers


class Registrar:
    """A loaded model and its settings. No call affects another."""

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or Settings()
        self.device = choose_device(self.settings.device)
        self.model = weights.load(self.settings.model)[0].to(self.device)
        if self.model.runs_in_bfloat16 and has_fast_bfloat16(self.device):
            self.model.bfloat16()
        self._workers = Workers(self.settings.threads)

    def register(
        self,
        source: ArrayLike | Cloud,
        target: ArrayLike | Cloud,
        *,
        guess: ArrayLike | None = None,
        candidates: Iterable[ArrayLike] = (),
    ) -> Registration:
        """Find T_target_source between two (N, 3) arrays in metres.

        A `guess` is polished, and the network runs only if that is not convincing. `candidates`
        compete with the network's poses.
        """
        watch = Stopwatch()
        guesses = [] if guess is None else [check_pose(guess, "guess")]
        others = [check_pose(T, "each candidate") for T in candidates]
        T_prior = next(iter(guesses + others), None)
        with watch.stage("prepare"):
            clouds = self._workers.both(lambda side: self.load((source, target)[side], SIDES[side]))
        try:
            search = self.begin(*clouds, T_prior, watch)
            verdict = self.search(search, guesses, others)
            cropped = search.pair.clouds != clouds
            if cropped and not (verdict.accepted or is_map_for(*clouds) or is_map_for(*clouds[::-1])):
                search = self.begin(*clouds, None, watch)  # the prior may have cut the answer away
                verdict = self.search(search, [], [])
        except UnusableError as error:
            return Registration(
                np.eye(4) if T_prior is None else T_prior, False, error.code, str(error), timings=watch.read()
            )
        return self._conclude(search, verdict)

    def load(self, points: ArrayLike | Cloud, side: str) -> Cloud:
        """Clean a source or a target. Pass the result to `register` to reuse a map's voxels and trees."""
        sides = {"source": self.settings.source, "target": self.settings.target}
        if side not in sides:
            raise ValueError(f"side must be source or target, not {side!r}")
        return points if isinstance(points, Cloud) else clean(points, side, sides[side])

    def warm_up(self) -> None:
        """Compile or load every kernel now, so that the first real pair is as quick as the rest."""
        self.register(example_cloud(0), example_cloud(1).astype(np.float32))

    def begin(self, source: Cloud, target: Cloud, T_prior: Transform | None, watch: Stopwatch) -> Search:
        with watch.stage("prepare"):
            pair = prepare(source, target, T_prior)
            self._workers.both(lambda side: fit_samples(pair.clouds[side], pair.scale_m))
        return Search(pair, self.settings.polish_method, watch)

    def search(self, search: Search, guesses: list[Transform], candidates: list[Transform]) -> Verdict:
        """Try the guess, then the network on one crop after another, until the verdict is sure."""
        pair = search.pair
        for T in guesses:
            search.consider(pair.centred(T), "guess", FROM_GUESS)
            verdict = judge(search, self.settings.min_confidence)
            if verdict.sure and self.settings.polish:
                return verdict
        for view in islice(attempts(pair, next(iter(guesses + candidates), None)), self.settings.attempts):
            with search.watch.stage("network"):
                proposal = self.model.propose(view.support_of, view.scale_m, self._workers)
            search.hear(proposal)
            for T in candidates if len(search.proposals) == 1 else ():
                search.consider(pair.centred(T), "candidate", FROM_GUESS)
            search.challenge()
            verdict = judge(search, self.settings.min_confidence)
            if verdict.sure:
                break
        return verdict

    def _conclude(self, search: Search, verdict: Verdict) -> Registration:
        finding = best_estimate(search, verdict)
        pair, evidence = search.pair, finding.evidence
        with search.watch.stage("polish"):
            fit = polish(*pair.fine, finding.T_settled, FINE, self.settings.polish_method)
            poses = (
                [fit.T_target_source, finding.T_proposed] if self.settings.polish else [finding.T_proposed]
            )
            T = min(poses, key=lambda pose: misfit(pair.fine[1], pose, fit.points))
        with search.watch.stage("verify"):
            spread: Floats = UNKNOWN_VARIANCE * np.eye(6)
            if verdict.accepted and len(fit.points):
                unpolished = difference(T, fit.T_target_source)
                spread = covariance(fit, pair.fine[0].voxel_m) + np.outer(unpolished, unpolished)
                spread = move_covariance(spread, -T[:3, :3] @ pair.source.centre_m)
        matches, match_agrees = search.matches(finding)
        return Registration(
            T_target_source=pair.uncentred(T),
            accepted=verdict.accepted,
            code=verdict.code,
            reason=verdict.reason,
            confidence=verdict.confidence,
            fitness=evidence.fitness,
            overlap=evidence.overlap,
            rmse=evidence.rmse_m,
            covariance=spread,
            unconstrained=verdict.unconstrained,
            method=finding.method,
            timings=search.watch.read(),
            matches=matches,
            match_agrees=match_agrees,
        )


_registrar = lru_cache(maxsize=4)(Registrar)


def register(
    source: ArrayLike,
    target: ArrayLike,
    *,
    guess: ArrayLike | None = None,
    candidates: Iterable[ArrayLike] = (),
    **settings: Any,
) -> Registration:
    """`Registrar.register` on a shared registrar. Further keywords are fields of `Settings`."""
    return _registrar(Settings(**settings)).register(source, target, guess=guess, candidates=candidates)
