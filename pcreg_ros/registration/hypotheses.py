"""The poses that compete for one pair, each settled by a short ICP and given its evidence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Literal

import numpy as np

from pcreg_ros.geometry.arrays import Transform
from pcreg_ros.models.proposal import Proposal
from pcreg_ros.registration.guess import Guess
from pcreg_ros.registration.icp import FINE, ROUGH, Fit, Schedule, icp
from pcreg_ros.registration.pair import Pair
from pcreg_ros.registration.verify.evidence import Evidence, gather
from pcreg_ros.registration.verify.sight import Sight
from pcreg_ros.runtime.stopwatch import Stopwatch

Method = Literal["guess", "candidate", "network"]

SAME_POSE = 0.3  # in scales: above the scatter of a short ICP, and below the pitch of pallets in a rack


@dataclass(frozen=True)
class Seed:
    """A pose to try."""

    T: Transform
    method: Method
    schedule: Schedule = ROUGH


@dataclass(frozen=True, eq=False)
class Hypothesis:
    method: Method
    T_proposed: Transform
    T_settled: Transform  # evidence is only fair to a pose at rest
    evidence: Evidence
    polish: Callable[[], Fit]  # ICP on the fine clouds, which runs at most once
    polished_sight: Callable[[], Sight]


@dataclass(frozen=True, eq=False)
class Hypotheses:
    """All that have been scored, in order, and the network's matches that bear on them."""

    guess: Guess | None = None
    is_only_place: bool = False
    scored: tuple[Hypothesis, ...] = ()
    proposals: tuple[Proposal, ...] = ()
    challenged: tuple[Hypothesis, ...] = ()  # those whose rivals have been looked for

    def add_challenged(self, hypothesis: Hypothesis) -> "Hypotheses":
        return replace(self, challenged=(*self.challenged, hypothesis))

    def add_proposal(self, proposal: Proposal | None) -> "Hypotheses":
        return replace(self, proposals=(*self.proposals, proposal)) if proposal else self

    def tells_the_same_as(self, earlier: "Hypotheses") -> bool:
        return len(self.scored) == len(earlier.scored) and len(self.proposals) == len(earlier.proposals)

    def near_guess(self, own: Hypothesis, rival: Hypothesis | None = None) -> float:
        """From 0 to 1: how far the guess, if there is one, speaks for a hypothesis."""
        if self.guess is None:
            return 0.0
        return (
            self.guess.credit(own.T_settled, rival.T_settled) if rival else self.guess.nearness(own.T_settled)
        )

    def best_proposal(self, hypothesis: Hypothesis) -> Proposal | None:
        """The one with most matches that agree with a hypothesis."""
        return max(self.proposals, key=lambda proposal: proposal.inliers(hypothesis.T_settled), default=None)


@dataclass(frozen=True)
class Scorer:
    pair: Pair
    icp_method: str
    watch: Stopwatch

    def __call__(self, hypotheses: Hypotheses, seeds: Sequence[Seed]) -> Hypotheses:
        """The hypotheses, and one more for each seed that settles somewhere new."""
        scored = list(hypotheses.scored)

        def is_new(T: Transform) -> bool:
            return bool(np.all(self.pair.distances(T, [known.T_settled for known in scored]) >= SAME_POSE))

        for seed in seeds:
            T_seed = self.pair.constrain(seed.T)
            if not is_new(T_seed):
                continue
            with self.watch.stage("polish"):
                fit = icp(*self.pair.support, T_seed, seed.schedule, self.icp_method)
            T_settled = self.pair.constrain(fit.T_target_source)
            if is_new(T_settled):
                with self.watch.stage("verify"):
                    evidence = gather(self.pair, T_settled)
                polish = cache(partial(icp, *self.pair.fine, T_settled, FINE, self.icp_method))
                sight = cache(partial(self._polished_sight, polish))
                scored.append(Hypothesis(seed.method, T_seed, T_settled, evidence, polish, sight))
        return replace(hypotheses, scored=tuple(scored))

    def _polished_sight(self, polish: Callable[[], Fit]) -> Sight:
        return Sight.of(self.pair, self.pair.constrain(polish().T_target_source))
