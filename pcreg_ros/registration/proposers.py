"""Where poses come from, the cheapest first: the guess, then the network on one crop after another."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

from pcreg_ros.models.base import Model
from pcreg_ros.models.proposal import Proposal
from pcreg_ros.registration.crops import network_crops, unexplained_parts
from pcreg_ros.registration.hypotheses import Hypothesis, Seed
from pcreg_ros.registration.icp import FINE, FROM_PRIOR, IN_PLACE, first_samples
from pcreg_ros.registration.pair import Pair
from pcreg_ros.registration.priors import Priors
from pcreg_ros.registration.verify.escort import says_still
from pcreg_ros.runtime.stopwatch import Stopwatch
from pcreg_ros.runtime.workers import Workers

# Of the best pose's matches. A pose with fewer than the first is worth its ICP only in doubt.
STRONG_SUPPORT, MIN_SUPPORT = 0.4, 0.2


@dataclass(frozen=True)
class Round:
    """The poses of one proposer, and the matches behind them if it has any."""

    seeds: list[Seed]
    proposal: Proposal | None = None


@dataclass(frozen=True)
class Proposers:
    model: Model
    attempts: int
    workers: Workers

    def __call__(self, pair: Pair, priors: Priors, watch: Stopwatch) -> Iterator[Round]:
        """Each round is worked out only if it is reached."""
        if priors.guess is not None:
            with watch.stage("prepare"):
                self.workers.map(lambda cloud: cloud.samples(pair.scale_m), pair.clouds)
            yield Round([Seed(pair.centred(priors.guess), "guess", FROM_PRIOR)])
            # A wide kernel lets whatever moves with the sensor drag a good guess away.
            yield Round([Seed(pair.centred(priors.guess), "guess", IN_PLACE)])
        if priors.only_guess:
            return
        candidates = [Seed(pair.centred(T), "candidate", FROM_PRIOR) for T in priors.candidates]
        for crop in islice(network_crops(pair, priors.most_trusted), self.attempts):
            with watch.stage("network"):
                proposal = self._run_network(crop, pair)
            strong, weak = _by_support(proposal)
            yield Round(strong + candidates, proposal)
            candidates = []
            if weak:
                yield Round(weak)

    def past_escort(self, pair: Pair, leader: Hypothesis, watch: Stopwatch) -> Round:
        """A leader that says that the sensor stood still may rest on a trailer, or on traffic that kept pace.

        The world would then be what it leaves unexplained.
        """
        if not says_still(leader):
            return Round([])
        with watch.stage("network"):
            rest = unexplained_parts(pair, leader.T_settled)
            if rest is None:
                return Round([])
            proposal = self._run_network(rest, pair)
        strong, _ = _by_support(proposal)
        return Round(strong, proposal)

    def _run_network(self, crop: Pair, pair: Pair) -> Proposal:
        voxel = self.model.surface_voxel
        source, target = self.workers.map(lambda cloud: cloud.voxelised(crop.scale_m, voxel), crop.clouds)
        finish = self.model.begin(source, target, crop.scale_m, self.workers)
        return self.workers.run_beside(finish, partial(_work_ahead, pair))


def _work_ahead(pair: Pair) -> None:
    """What scoring and the last polish will ask for, whatever the pose."""
    for cloud in pair.clouds:
        cloud.samples(pair.scale_m)
    source, _ = pair.fine
    source.planes(first_samples(source, FINE.samples))


def _by_support(proposal: Proposal) -> tuple[list[Seed], list[Seed]]:
    support = [proposal.inliers(T) for T in proposal.poses]
    strong, weak = [], []
    for T, inliers in zip(proposal.poses, support, strict=True):
        if inliers >= STRONG_SUPPORT * max(support):
            strong.append(Seed(T, "network"))
        elif inliers >= MIN_SUPPORT * max(support):
            weak.append(Seed(T, "network"))
    return strong, weak
