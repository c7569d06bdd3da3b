"""Accept or reject the leading pose, and say why."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from pcreg_ros.geometry.arrays import Floats
from pcreg_ros.registration.search import Finding, Search

MIN_STIFFNESS = 0.005  # simulated bare corridors reach 0.003
MIN_LEAD = 2.5  # in log odds, over a rival that could be right too
SURE_LOG_ODDS = 4.0  # below this another attempt is worth its time
LOW_OVERLAP = 0.25
MAIN_OVERLAP = 0.5  # with less, a loose fit is more likely a wrong one than a bare scene
MANY_INTRUDERS = -1.0


@dataclass(frozen=True)
class Verdict:
    finding: Finding
    accepted: bool
    sure: bool
    reason: str
    confidence: float
    unconstrained: Floats


def judge(search: Search, min_confidence: float) -> Verdict:
    (log_odds, best), *rivals = search.ranking()
    evidence = best.evidence
    unconstrained = evidence.motions[evidence.stiffness < MIN_STIFFNESS]
    confidence = 0.0 if len(unconstrained) else float(expit(log_odds))
    accepted = False
    if evidence.overlap >= MAIN_OVERLAP and 0 < len(unconstrained) < 6:
        reason = f"unconstrained: nothing in the shared view resists {_describe(unconstrained)}"
    elif confidence < min_confidence or len(unconstrained):
        reason = _doubt(best, confidence)
    elif rivals and log_odds - rivals[0][0] < MIN_LEAD and rivals[0][0] > 0:
        apart_m = search.distance(best.T_settled, rivals[0][1].T_settled) * search.pair.scale_m
        reason = (
            f"ambiguous: a pose {apart_m:.2g} m away fits about as well; the scene repeats or is symmetric"
        )
        confidence *= float(expit(log_odds - rivals[0][0]))
    else:
        accepted, reason = True, f"aligned: {evidence.overlap:.0%} overlap"
    return Verdict(best, accepted, accepted and log_odds >= SURE_LOG_ODDS, reason, confidence, unconstrained)


def _doubt(finding: Finding, confidence: float) -> str:
    evidence = finding.evidence
    if evidence.overlap < LOW_OVERLAP:
        cause = f"little overlap: at best {evidence.overlap:.0%} of a cloud lies on the other"
    elif evidence.signs["free_space"] < MANY_INTRUDERS:
        cause = "contradiction: the best pose puts points where the other sensor saw empty space"
    else:
        cause = "weak agreement: the best pose lines up some surfaces, but too little of their detail"
    return f"{cause} (confidence {confidence:.2f})"


def _describe(motions: Floats) -> str:
    def one(motion: Floats) -> str:
        slides = np.linalg.norm(motion[:3]) > np.linalg.norm(motion[3:])
        axis = motion[:3] if slides else motion[3:]
        axis = axis / np.linalg.norm(axis) * np.sign(axis[np.abs(axis).argmax()])
        return f"{'sliding along' if slides else 'turning about'} ({', '.join(f'{round(a, 2) + 0:g}' for a in axis)})"

    return " or ".join(map(one, motions)) + " in the target frame"
