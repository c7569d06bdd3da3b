"""Clouds that are not the same shape, because one is mirrored or at another scale."""

from collections.abc import Callable

from scipy.special import logit

from pcreg_ros.registration.codes import Code
from pcreg_ros.registration.pair import Pair
from pcreg_ros.registration.verify.stretch import better_size
from pcreg_ros.registration.verify.verdict import Verdict
from pcreg_ros.runtime.stopwatch import Stopwatch

FEW_VIOLATIONS = 0.02  # of the confirmed probes; a mirror image that fits leaves more
STRAY_VIOLATIONS = 0.003  # what chance puts between two right poses
MIRROR_OVERLAP_RATIO = 1.25  # a symmetric scene fits either way, so the mirror image must do better
MIN_OVERLAP = 0.35  # with less, a fit of another shape is more likely chance
WHOLE_OVERLAP = 0.95  # no mirror image can better a clean pose with this much
MIRROR_LOG_ODDS = 1.5  # more than lies between a symmetric room and its mirror image


def check_shape(pair: Pair, verdict: Verdict, search: Callable[[Pair], Verdict], watch: Stopwatch) -> Verdict:
    """The verdict, or a rejection if the source fits clearly better stretched or mirrored."""
    evidence = verdict.leader.evidence
    if verdict.accepted or evidence.overlap >= MIN_OVERLAP:
        with watch.stage("verify"):
            size = better_size(pair, verdict.leader.T_settled, evidence.stretch, in_doubt=not verdict.sure)
        if size is not None:
            reason = (
                f"scaled: the source would fit at {size:.2f} times its size; check the units and calibration"
            )
            return verdict.overruled(Code.SCALED, reason)
    clean = evidence.sight.violation_share <= FEW_VIOLATIONS
    flawless = evidence.overlap >= WHOLE_OVERLAP and not evidence.sight.violating.any()
    if pair.planar:  # a mirrored planar scan is only upside down
        return verdict
    if (verdict.sure and clean) or (verdict.accepted and flawless):
        return verdict
    mirrored = search(pair.mirrored())
    if _mirror_wins(verdict, mirrored):
        reason = "mirrored: the source's mirror image fits better; one cloud's frame is left-handed"
        return verdict.overruled(Code.MIRRORED, reason)
    return verdict


def _mirror_wins(verdict: Verdict, mirrored: Verdict) -> bool:
    own, other = verdict.leader.evidence, mirrored.leader.evidence
    violations, mirrored_violations = own.sight.violation_share, other.sight.violation_share
    if verdict.accepted and mirrored_violations > violations + STRAY_VIOLATIONS:
        return False  # in a symmetric corridor it can cover more, by laying scan line on scan line
    if verdict.accepted and logit(mirrored.confidence) > logit(verdict.confidence) + MIRROR_LOG_ODDS:
        return True
    covers_more = other.overlap > MIRROR_OVERLAP_RATIO * own.overlap
    is_cleaner = violations > FEW_VIOLATIONS and mirrored_violations < violations / 2
    return mirrored.sure and other.overlap >= MIN_OVERLAP and (covers_more or is_cleaner)
