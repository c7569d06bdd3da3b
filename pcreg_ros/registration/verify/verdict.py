"""Accept or reject the leading pose, and say why."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from pcreg_ros.geometry.arrays import Floats
from pcreg_ros.geometry.transforms import pose_error
from pcreg_ros.models.perceptron import Perceptron
from pcreg_ros.models.proposal import Proposal
from pcreg_ros.registration.codes import Code
from pcreg_ros.registration.hypotheses import Hypotheses, Hypothesis
from pcreg_ros.registration.pair import Pair
from pcreg_ros.registration.verify.classifier import Classifier

MIN_STIFFNESS = 0.005  # simulated bare corridors reach 0.003
MIN_LEAD = 2.5  # in log odds, over a rival that could be right too
TIE_LOG_ODDS = 1.5
PLAUSIBLE_LOG_ODDS = 1.0
FREE_SPACE_SLACK = 0.1
MIN_PARALLEL_SHARE = 0.29  # by chance it is 0.15
SURE_LOG_ODDS = 2.0  # below this another attempt is worth its time
LOW_OVERLAP = 0.25
MAIN_OVERLAP = 0.5  # with less, a loose fit is more likely a wrong one than a bare scene
MANY_VIOLATIONS = -1.0
NO_VIOLATIONS = -0.02
SHIFT_DEG = 2.0


@dataclass(frozen=True)
class Ranked:
    hypothesis: Hypothesis
    log_odds: float


@dataclass(frozen=True)
class Verdict:
    hypotheses: Hypotheses
    estimate: Hypothesis
    code: Code
    reason: str
    confidence: float
    sure: bool
    unconstrained: Floats

    @property
    def accepted(self) -> bool:
        return self.code is Code.ALIGNED

    @property
    def proposal(self) -> Proposal | None:
        return self.hypotheses.best_proposal(self.estimate)


class Verifier:
    def __init__(self, perceptrons: Mapping[str, Perceptron], min_confidence: float) -> None:
        self._classifier, self._min_confidence = Classifier(perceptrons), min_confidence

    def leader(self, hypotheses: Hypotheses) -> Hypothesis:
        return self._rank(hypotheses)[0].hypothesis

    def __call__(self, pair: Pair, hypotheses: Hypotheses) -> Verdict:
        best, *others = self._rank(hypotheses)
        evidence = best.hypothesis.evidence
        unconstrained = evidence.motions[evidence.stiffness < MIN_STIFFNESS]
        shapeless = evidence.parallel_share < MIN_PARALLEL_SHARE
        rivals = [other.hypothesis for other in others if self._rivals(best, other)]
        confidence = 0.0 if len(unconstrained) or shapeless else float(expit(best.log_odds))
        if evidence.overlap >= MAIN_OVERLAP and shapeless:
            code, reason = Code.NO_SURFACES, "no surfaces: the clouds fill the same space, but like noise"
        elif evidence.overlap >= MAIN_OVERLAP and len(unconstrained):
            code = Code.UNCONSTRAINED
            reason = f"unconstrained: nothing in the shared view resists {_describe(unconstrained)}"
        elif rivals:
            apart_m = pair.distance(best.hypothesis.T_settled, rivals[0].T_settled) * pair.scale_m
            code, confidence = Code.AMBIGUOUS, confidence / 2
            reason = (
                f"ambiguous: a pose {apart_m:.2g} m away fits about as well; "
                "the scene repeats or is symmetric"
            )
        elif confidence <= self._min_confidence:
            code, reason = _doubt(best.hypothesis, confidence)
        else:
            code, reason = Code.ALIGNED, f"aligned: {evidence.overlap:.0%} overlap"
        estimate = best.hypothesis if code is Code.ALIGNED else best_rejected([best, *others])
        sure = code is Code.ALIGNED and best.log_odds >= SURE_LOG_ODDS
        return Verdict(hypotheses, estimate, code, reason, confidence, sure, unconstrained)

    def _rank(self, hypotheses: Hypotheses) -> list[Ranked]:
        ranked = [Ranked(h, self._classifier.log_odds(h, hypotheses)) for h in hypotheses.scored]
        return sorted(ranked, key=lambda entry: -entry.log_odds)

    def _rivals(self, best: Ranked, other: Ranked) -> bool:
        """Whether another pose is nearly as likely, or is plausible and no more contradicted.

        More matches or more overlap do not settle a symmetry: both can come from the scan pattern.
        """
        leader, rival = best.hypothesis, other.hypothesis
        rival_odds = self._classifier.dense_log_odds(rival)
        uncontradicted = (
            rival.evidence.features.free_space > leader.evidence.features.free_space - FREE_SPACE_SLACK
        )
        if uncontradicted and (rival_odds > PLAUSIBLE_LOG_ODDS or _repeats(leader, rival)):
            return True
        lead = min(best.log_odds - other.log_odds, self._classifier.dense_log_odds(leader) - rival_odds)
        return rival_odds > 0 and lead < MIN_LEAD


def best_rejected(ranking: list[Ranked]) -> Hypothesis:
    """The polished guess; else, of poses that fit alike, the least turned."""
    guesses = [entry.hypothesis for entry in ranking if entry.hypothesis.method == "guess"]
    if guesses:
        return guesses[0]
    best = ranking[0]
    if best.hypothesis.evidence.overlap < MAIN_OVERLAP:
        return best.hypothesis
    tied = [entry.hypothesis for entry in ranking if best.log_odds - entry.log_odds < TIE_LOG_ODDS]
    alike = [hypothesis for hypothesis in tied if hypothesis.evidence.overlap >= MAIN_OVERLAP]
    return max(alike, key=lambda hypothesis: hypothesis.T_settled[:3, :3].trace())


def _repeats(best: Hypothesis, other: Hypothesis) -> bool:
    """Whether a plain shift of the best pose locks in too, where both sensors could have seen a clash.

    Sensors one period apart see the same scan lines, so that wrong pose fits far better than the right one.
    """
    evidence = other.evidence
    return bool(
        pose_error(other.T_settled, best.T_settled)[0] < SHIFT_DEG
        and evidence.features.viewpoints == 2
        and evidence.features.free_space > NO_VIOLATIONS
        and evidence.overlap >= MAIN_OVERLAP
    )


def _doubt(hypothesis: Hypothesis, confidence: float) -> tuple[Code, str]:
    evidence = hypothesis.evidence
    if evidence.overlap < LOW_OVERLAP:
        code, cause = (
            Code.LITTLE_OVERLAP,
            f"little overlap: at best {evidence.overlap:.0%} of a cloud lies on the other",
        )
    elif evidence.features.free_space < MANY_VIOLATIONS:
        code, cause = (
            Code.CONTRADICTION,
            "contradiction: the best pose puts points where the other sensor saw empty space",
        )
    else:
        code, cause = (
            Code.WEAK_AGREEMENT,
            "weak agreement: the best pose lines up some surfaces, but too little of their detail",
        )
    return code, f"{cause} (confidence {confidence:.2f})"


def _describe(motions: Floats) -> str:
    def one(motion: Floats) -> str:
        slides = np.linalg.norm(motion[:3]) > np.linalg.norm(motion[3:])
        axis = motion[:3] if slides else motion[3:]
        axis = axis / np.linalg.norm(axis) * np.sign(axis[np.abs(axis).argmax()])
        direction = ", ".join(f"{round(part, 2) + 0:g}" for part in axis)
        return f"{'sliding along' if slides else 'turning about'} ({direction})"

    return " or ".join(map(one, motions)) + " in the target frame"
