"""Accept or reject the leading hypothesis, and say why."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from pcreg_ros.geometry.arrays import Floats
from pcreg_ros.geometry.statistics import count
from pcreg_ros.models.proposal import Proposal
from pcreg_ros.registration.codes import Code
from pcreg_ros.registration.hypotheses import Hypotheses, Hypothesis
from pcreg_ros.registration.pair import Pair
from pcreg_ros.registration.verify.classifier import Classifier, Ranked
from pcreg_ros.registration.verify.doubles import EXCLUSIVE, MAIN_OVERLAP, TELLING_VIOLATIONS, find_double
from pcreg_ros.registration.verify.escort import escorted_reason, escorted_shift_m
from pcreg_ros.registration.verify.sight import Sight

MIN_STIFFNESS = 0.003  # a few samples
FALSE_STIFFNESS = 0.015  # what a bare corridor can reach
PUSH = 1.0  # in scales
SURE_CONFIDENCE = 0.985  # below this another attempt is worth its time
LOW_OVERLAP = 0.25  # the network seldom finds a pose with less
# The rest only choose the words for a rejection, and its estimate.
MIN_PARALLEL_SHARE = 0.29  # by chance it is 0.15
TIE_LOG_ODDS = 1.5  # within the scatter between two symmetric poses
ONE_CLOUD = 0.7  # of the probes have a twin, as only two cuts of one cloud do
MANY_VIOLATIONS = 0.05  # of the probes that the other sensor confirms


@dataclass(frozen=True)
class Verdict:
    hypotheses: Hypotheses
    leader: Hypothesis
    estimate: Hypothesis  # the leader, if that is accepted
    code: Code
    reason: str
    confidence: float
    unconstrained: Floats

    @property
    def accepted(self) -> bool:
        return self.code is Code.ALIGNED

    @property
    def sure(self) -> bool:
        # So small a part may have a double elsewhere, which only a further attempt would find.
        overlapping = self.leader.evidence.overlap >= LOW_OVERLAP
        return self.accepted and self.confidence >= SURE_CONFIDENCE and overlapping

    @property
    def proposal(self) -> Proposal | None:
        return self.hypotheses.best_proposal(self.estimate)

    def overruled(self, code: Code, reason: str) -> "Verdict":
        return replace(self, code=code, reason=reason, confidence=0.0)


@dataclass(frozen=True)
class Verifier:
    classifier: Classifier
    min_confidence: float

    def __call__(self, pair: Pair, hypotheses: Hypotheses) -> Verdict:
        ranking = self.classifier.rank(pair, hypotheses)
        best, leader = ranking[0], ranking[0].hypothesis
        unconstrained = np.zeros((0, 6)) if hypotheses.is_only_place else _free_motions(pair, leader)
        # Such a pose may happen to be right, as a guess often is, but nothing has measured it.
        confidence = 0.0 if len(unconstrained) else _confidence(pair, ranking)
        if double := find_double(pair, ranking, hypotheses):
            best, confidence = replace(best, rival=double), min(confidence, 0.5)
        estimate, code, reason = leader, Code.ALIGNED, f"aligned: {leader.evidence.overlap:.0%} overlap"
        if double or confidence <= self.min_confidence:
            estimate = _best_rejected(ranking, hypotheses)
            code, reason = _explain(pair, best, confidence, unconstrained, double is not None)
        elif shift_m := escorted_shift_m(pair, leader):
            code, confidence = Code.AMBIGUOUS, 0.0
            reason = escorted_reason(shift_m)
        return Verdict(hypotheses, leader, estimate, code, reason, confidence, unconstrained)


def _free_motions(pair: Pair, leader: Hypothesis) -> Floats:
    """Those that no surface resists, and that push nothing into free space either."""
    stiffness, violations = leader.evidence.stiffness, count(leader.evidence.sight.violating)

    def is_contradicted(motion: Floats) -> bool:
        T = stiffness.pushed(leader.T_settled, PUSH * pair.scale_m * motion)
        return count(Sight.of(pair, T).violating) >= 2 * violations + TELLING_VIOLATIONS

    is_weak = stiffness.shares < MIN_STIFFNESS
    if leader.evidence.overlap >= MAIN_OVERLAP:
        # Rough corners lean every way, and where scan lines fall on each other they lean alike.
        is_weak |= (stiffness.shares < FALSE_STIFFNESS) & (stiffness.clear_shares < MIN_STIFFNESS)
    weak = stiffness.motions[is_weak]
    free = [motion for motion in weak if not (is_contradicted(motion) and is_contradicted(-motion))]
    return np.reshape(free, (-1, 6))


def _confidence(pair: Pair, ranking: list[Ranked]) -> float:
    """Poses that exclude each other cannot be more than certain together, whatever their duels said."""
    chances = expit([entry.log_odds for entry in ranking])
    apart = pair.distances(ranking[0].hypothesis.T_settled, [entry.hypothesis.T_settled for entry in ranking])
    return float(chances[0] / max(chances[0] + chances[apart > EXCLUSIVE].sum(), 1))


def _best_rejected(ranking: list[Ranked], hypotheses: Hypotheses) -> Hypothesis:
    """The polished guess; else one that lays point on point; else the least turned of equal fits."""
    best = ranking[0]
    if hypotheses.guess:
        return best.hypothesis if hypotheses.near_guess(best.hypothesis) > 0.5 else hypotheses.scored[0]
    twinned = max(hypotheses.scored, key=lambda hypothesis: hypothesis.evidence.twinned.mean())
    if twinned.evidence.twinned.mean() > ONE_CLOUD:
        return twinned
    if best.hypothesis.evidence.overlap < MAIN_OVERLAP:
        return best.hypothesis
    tied = [entry.hypothesis for entry in ranking if best.log_odds - entry.log_odds < TIE_LOG_ODDS]
    alike = [hypothesis for hypothesis in tied if hypothesis.evidence.overlap >= MAIN_OVERLAP]
    return max(alike, key=lambda hypothesis: hypothesis.T_settled[:3, :3].trace())


def _explain(
    pair: Pair, best: Ranked, confidence: float, unconstrained: Floats, is_double: bool
) -> tuple[Code, str]:
    evidence = best.hypothesis.evidence
    if evidence.overlap >= MAIN_OVERLAP and evidence.parallel_share < MIN_PARALLEL_SHARE:
        return Code.NO_SURFACES, "no surfaces: the clouds fill the same space, but like noise"
    if evidence.overlap >= MAIN_OVERLAP and len(unconstrained):
        return (
            Code.UNCONSTRAINED,
            f"unconstrained: nothing in the shared view resists {describe_motions(unconstrained)}",
        )
    if evidence.overlap < LOW_OVERLAP:
        code, cause = (
            Code.LITTLE_OVERLAP,
            f"little overlap: at best {evidence.overlap:.0%} of a cloud lies on the other",
        )
    elif evidence.sight.violation_share > MANY_VIOLATIONS:
        code, cause = (
            Code.CONTRADICTION,
            "contradiction: the best pose puts points where the other sensor saw empty space",
        )
    elif best.rival and (is_double or best.rival.evidence.overlap >= MAIN_OVERLAP):
        apart_m = pair.distance(best.hypothesis.T_settled, best.rival.T_settled) * pair.scale_m
        code = Code.AMBIGUOUS
        cause = (
            f"ambiguous: a pose {apart_m:.2g} m away fits about as well; the scene repeats or is symmetric"
        )
    else:
        code, cause = (
            Code.WEAK_AGREEMENT,
            "weak agreement: the best pose lines up some surfaces, but too little of their detail",
        )
    return code, f"{cause} (confidence {confidence:.2f})"


def describe_motions(motions: Floats) -> str:
    def one(motion: Floats) -> str:
        slides = np.linalg.norm(motion[:3]) > np.linalg.norm(motion[3:])
        axis = motion[:3] if slides else motion[3:]
        axis = axis / np.linalg.norm(axis) * np.sign(axis[np.abs(axis).argmax()])
        direction = ", ".join(f"{round(part, 2) + 0:g}" for part in axis)
        return f"{'sliding along' if slides else 'turning about'} ({direction})"

    return " or ".join(map(one, motions)) + " in the target frame"
