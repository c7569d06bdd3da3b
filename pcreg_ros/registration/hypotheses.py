"""The poses that compete for one pair, each settled by a short ICP and given its evidence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from pcreg_ros.geometry.arrays import Transform
from pcreg_ros.models.proposal import Proposal
from pcreg_ros.registration.icp import ROUGH, Schedule, icp
from pcreg_ros.registration.pair import Pair
from pcreg_ros.registration.verify.evidence import Evidence, gather
from pcreg_ros.runtime.stopwatch import Stopwatch

Method = Literal["guess", "candidate", "network"]

SAME_POSE = 1.0  # in scales: poses that place the smaller cloud this close are one answer


@dataclass(frozen=True)
class Seed:
    """A pose to try."""

    T: Transform
    method: Method
    schedule: Schedule = ROUGH


@dataclass(frozen=True)
class Hypothesis:
    method: Method
    T_proposed: Transform
    T_settled: Transform  # evidence is only fair to a pose at rest
    evidence: Evidence


@dataclass(frozen=True)
class Hypotheses:
    """All that have been scored, in order, and the network's matches that bear on them."""

    scored: tuple[Hypothesis, ...] = ()
    proposals: tuple[Proposal, ...] = ()

    def add_proposal(self, proposal: Proposal | None) -> "Hypotheses":
        return replace(self, proposals=(*self.proposals, proposal)) if proposal else self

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
            return all(self.pair.distance(T, known.T_settled) >= SAME_POSE for known in scored)

        for seed in seeds:
            if not is_new(seed.T):
                continue
            with self.watch.stage("polish"):
                T_settled = icp(*self.pair.support, seed.T, seed.schedule, self.icp_method).T_target_source
            if is_new(T_settled):
                with self.watch.stage("verify"):
                    scored.append(Hypothesis(seed.method, seed.T, T_settled, gather(self.pair, T_settled)))
        return replace(hypotheses, scored=tuple(scored))
