"""The log odds that a hypothesis is right, by the classifiers of the weights file."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from pcreg_ros.models.perceptron import Perceptron
from pcreg_ros.registration.hypotheses import Hypotheses, Hypothesis

SURE_MATCHES = 48


@dataclass(frozen=True)
class MatchFeatures:
    """Log counts of the network's matches that agree with a pose."""

    matches: float
    sure_matches: float


def match_features(hypothesis: Hypothesis, hypotheses: Hypotheses) -> MatchFeatures | None:
    proposal = hypotheses.best_proposal(hypothesis)
    if proposal is None or not len(proposal.source_matches):
        return None
    agrees = proposal.agreeing(hypothesis.T_settled)
    return MatchFeatures(math.log(agrees.sum() + 5), math.log(agrees[:SURE_MATCHES].sum() + 1))


@dataclass(frozen=True)
class Classifier:
    perceptrons: Mapping[str, Perceptron]

    def log_odds(self, hypothesis: Hypothesis, hypotheses: Hypotheses) -> float:
        matches = match_features(hypothesis, hypotheses)
        if matches is None:
            return self.dense_log_odds(hypothesis)
        return float(self.perceptrons["with_matches"](vars(hypothesis.evidence.features) | vars(matches))[0])

    def dense_log_odds(self, hypothesis: Hypothesis) -> float:
        """From the clouds alone."""
        return float(self.perceptrons["dense_only"](vars(hypothesis.evidence.features))[0])
