"""The log odds that each hypothesis is right: first by its own fit, then against each of its rivals."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Indices
from pcreg_ros.geometry.statistics import count
from pcreg_ros.models.perceptron import Perceptron
from pcreg_ros.registration.hypotheses import Hypotheses, Hypothesis
from pcreg_ros.registration.pair import Pair

SURE_MATCHES = 48  # the surest tenth, which is far more often right
FINALISTS = 8  # duels cost their square
NO_RIVAL_LOG_ODDS = -8.0  # a rival that fits worse is as good as none


@dataclass(frozen=True)
class MatchFeatures:
    """Log counts of the network's matches that agree with a pose. All are 0 until it has run."""

    attempts: float = 0.0
    has_matches: float = 0.0
    matches: float = 0.0  # in the attempt that has most
    sure_matches: float = 0.0
    mean_matches: float = 0.0
    match_spread: float = 0.0  # one look-alike thing gives many matches in one spot


@dataclass(frozen=True)
class Duel:
    """A hypothesis against one rival, on the points where they disagree. Counts are logarithmic."""

    rival_distance: float = 0.0
    rival_is_turned: float = 0.0
    refuted: float = 0.0  # probes in free space here, which the rival has out of it
    rival_refuted: float = 0.0
    explained_by_rival: float = 0.0  # of those, the ones that the rival lays on a surface
    explained_here: float = 0.0
    more_agreement: float = 0.0  # log odds, over the samples that agree under only one of the two
    more_twins: float = 0.0
    rival_violations: float = 0.0
    rival_same_place: float = 0.0
    rival_near_guess: float = 0.0


@dataclass(frozen=True)
class Ranked:
    hypothesis: Hypothesis
    fit_log_odds: float  # with no regard to rivals
    log_odds: float
    rival: Hypothesis | None  # the one that it does worst against


def fit_features(hypothesis: Hypothesis, hypotheses: Hypotheses) -> dict[str, float]:
    return hypothesis.evidence.features | vars(_match_features(hypothesis, hypotheses))


def _match_features(hypothesis: Hypothesis, hypotheses: Hypotheses) -> MatchFeatures:
    proposals = [proposal for proposal in hypotheses.proposals if len(proposal.source_matches)]
    if not proposals:
        return MatchFeatures()
    agreeing = [proposal.agreeing(hypothesis.T_settled) for proposal in proposals]
    counts = [count(agrees) for agrees in agreeing]
    best = int(np.argmax(counts))
    ends = proposals[best].source_matches[agreeing[best]] / proposals[best].unit_m
    return MatchFeatures(
        attempts=math.log(len(proposals)),
        has_matches=1.0,
        matches=math.log1p(counts[best] / 4),
        sure_matches=math.log1p(max(count(agrees[:SURE_MATCHES]) for agrees in agreeing)),
        mean_matches=math.log1p(sum(counts) / len(counts) / 4),
        match_spread=math.log1p(ends.var(0).sum()) / 2 if len(ends) else 0.0,
    )


def duel(pair: Pair, own: Hypothesis, rival: Hypothesis, hypotheses: Hypotheses) -> Duel:
    """Things that moved between the scans violate free space under both poses, and so drop out."""
    here, there = own.evidence, rival.evidence
    only_here, only_there = count(here.agreeing & ~there.agreeing), count(there.agreeing & ~here.agreeing)
    cosine = (np.vdot(own.T_settled[:3, :3], rival.T_settled[:3, :3]) - 1) / 2
    return Duel(
        rival_distance=math.log1p(pair.distance(own.T_settled, rival.T_settled)),
        rival_is_turned=min(1 - float(cosine), 0.1) * 10,
        refuted=math.log1p(count(here.sight.violating & ~there.sight.violating) / 2),
        rival_refuted=math.log1p(count(there.sight.violating & ~here.sight.violating) / 2),
        explained_by_rival=math.log1p(count(here.sight.violating & there.sight.confirmed) / 2),
        explained_here=math.log1p(count(there.sight.violating & here.sight.confirmed) / 2),
        more_agreement=math.log((only_here + 5) / (only_there + 5)),
        more_twins=math.log(
            (count(here.twinned & ~there.twinned) + 5) / (count(there.twinned & ~here.twinned) + 5)
        ),
        rival_violations=there.sight.features.violations,
        rival_same_place=there.sight.features.same_place,
        rival_near_guess=hypotheses.near_guess(rival, own),
    )


def duel_features(
    own: Mapping[str, float], contest: Duel, near: float, fit_log_odds: float, rival_log_odds: float
) -> dict[str, float]:
    odds = {"fit_log_odds": fit_log_odds, "rival_log_odds": max(rival_log_odds, NO_RIVAL_LOG_ODDS)}
    return {**own, **vars(contest), **odds, "near_guess": near}


@dataclass(frozen=True)
class Classifier:
    fit: Perceptron
    duel: Perceptron

    def rank(self, pair: Pair, hypotheses: Hypotheses) -> list[Ranked]:
        """The finalists, best first. Each is only as likely as its hardest duel leaves it."""
        features = [fit_features(hypothesis, hypotheses) for hypothesis in hypotheses.scored]
        fits = self.fit(features)
        finalists = finalists_of(fits)
        ranking = []
        for own in finalists:
            hypothesis = hypotheses.scored[own]
            near = hypotheses.near_guess(hypothesis)
            rivals: list[Hypothesis | None] = [None]
            rows = [duel_features(features[own], Duel(), near, fits[own], NO_RIVAL_LOG_ODDS)]
            for other in finalists[finalists != own]:
                rivals.append(hypotheses.scored[other])
                contest = duel(pair, hypothesis, hypotheses.scored[other], hypotheses)
                near = hypotheses.near_guess(hypothesis, hypotheses.scored[other])
                rows.append(duel_features(features[own], contest, near, fits[own], fits[other]))
            log_odds = self.duel(rows)
            hardest = int(log_odds.argmin())
            ranking.append(Ranked(hypothesis, float(fits[own]), float(log_odds[hardest]), rivals[hardest]))
        return sorted(ranking, key=lambda entry: -entry.log_odds)


def finalists_of(fit_log_odds: Floats) -> Indices:
    """The best, and those of the next few that are not hopeless."""
    order = np.argsort(-fit_log_odds, kind="stable")[:FINALISTS]
    return order[: max(count(fit_log_odds[order] > NO_RIVAL_LOG_ODDS), 1)]
