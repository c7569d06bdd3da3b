"""Accept or reject the leading pose, and say why."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from pcreg_ros.geometry.arrays import Floats
from pcreg_ros.geometry.transforms import pose_error
from pcreg_ros.registration.codes import Code
from pcreg_ros.registration.search import Finding, Search
from pcreg_ros.registration.verify.classifier import log_odds

MIN_STIFFNESS = 0.005  # simulated bare corridors reach 0.003
MIN_LEAD = 2.5  # in log odds, over a rival that could be right too
TIE_LOG_ODDS = 1.5
PLAUSIBLE_LOG_ODDS = 1.0
FREE_SPACE_SLACK = 0.1
MIN_PARALLEL_SHARE = 0.29  # by chance it is 0.15
SURE_LOG_ODDS = 2.0  # below this another attempt is worth its time
LOW_OVERLAP = 0.25
MAIN_OVERLAP = 0.5  # with less, a loose fit is more likely a wrong one than a bare scene
MANY_INTRUDERS = -1.0
NO_INTRUDERS = -0.02
SHIFT_DEG = 2.0


@dataclass(frozen=True)
class Verdict:
    accepted: bool
    sure: bool
    code: Code
    reason: str
    confidence: float
    unconstrained: Floats


def judge(search: Search, min_confidence: float) -> Verdict:
    (odds, best), *others = search.ranking()
    evidence = best.evidence
    unconstrained = evidence.motions[evidence.stiffness < MIN_STIFFNESS]
    shapeless = evidence.parallel_share < MIN_PARALLEL_SHARE
    rival = next(
        (finding for other_odds, finding in others if _rivals(best, finding, odds - other_odds)), None
    )
    confidence = 0.0 if len(unconstrained) or shapeless else float(expit(odds))
    accepted = False
    if evidence.overlap >= MAIN_OVERLAP and shapeless:
        code, reason = Code.NO_SURFACES, "no surfaces: the clouds fill the same space, but like noise"
    elif evidence.overlap >= MAIN_OVERLAP and len(unconstrained):
        code = Code.UNCONSTRAINED
        reason = f"unconstrained: nothing in the shared view resists {_describe(unconstrained)}"
    elif rival:
        apart_m = search.distance(best.T_settled, rival.T_settled) * search.pair.scale_m
        reason = (
            f"ambiguous: a pose {apart_m:.2g} m away fits about as well; the scene repeats or is symmetric"
        )
        code = Code.AMBIGUOUS
        confidence /= 2
    elif confidence <= min_confidence:
        code, reason = _doubt(best, confidence)
    else:
        accepted, code, reason = True, Code.ALIGNED, f"aligned: {evidence.overlap:.0%} overlap"
    return Verdict(accepted, accepted and odds >= SURE_LOG_ODDS, code, reason, confidence, unconstrained)


def best_estimate(search: Search, verdict: Verdict) -> Finding:
    """The accepted pose; else the polished guess; else, of poses that fit alike, the least turned."""
    (best_odds, best), *others = search.ranking()
    if not verdict.accepted and search.findings[0].method == "guess":
        return search.findings[0]
    if verdict.accepted or best.evidence.overlap < MAIN_OVERLAP:
        return best
    alike = [
        f for odds, f in others if best_odds - odds < TIE_LOG_ODDS and f.evidence.overlap >= MAIN_OVERLAP
    ]
    return max([best, *alike], key=lambda finding: finding.T_settled[:3, :3].trace())


def _rivals(best: Finding, other: Finding, lead: float) -> bool:
    """Whether another pose is nearly as likely, or is plausible and no more contradicted.

    More matches or more overlap do not settle a symmetry: both can come from the scan pattern.
    """
    signs = other.evidence.signs
    other_odds = log_odds(signs)
    uncontradicted = signs["free_space"] > best.evidence.signs["free_space"] - FREE_SPACE_SLACK
    if uncontradicted and (other_odds > PLAUSIBLE_LOG_ODDS or _repeats(best, other)):
        return True
    return other_odds > 0 and min(lead, log_odds(best.evidence.signs) - other_odds) < MIN_LEAD


def _repeats(best: Finding, other: Finding) -> bool:
    """Whether a plain shift of the best pose locks in too, where both sensors could have seen a clash.

    Sensors one period apart see the same scan lines, so that wrong pose fits far better than the right one.
    """
    evidence = other.evidence
    return bool(
        pose_error(other.T_settled, best.T_settled)[0] < SHIFT_DEG
        and evidence.signs["viewpoints"] == 2
        and evidence.signs["free_space"] > NO_INTRUDERS
        and evidence.overlap >= MAIN_OVERLAP
    )


def _doubt(finding: Finding, confidence: float) -> tuple[Code, str]:
    evidence = finding.evidence
    if evidence.overlap < LOW_OVERLAP:
        code, cause = (
            Code.LITTLE_OVERLAP,
            f"little overlap: at best {evidence.overlap:.0%} of a cloud lies on the other",
        )
    elif evidence.signs["free_space"] < MANY_INTRUDERS:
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
