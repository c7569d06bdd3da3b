"""Clouds that are not the same shape, because one is mirrored or at another scale."""

from collections.abc import Callable

from pcreg_ros.registration.codes import Code
from pcreg_ros.registration.pair import Pair
from pcreg_ros.registration.verify.stretch import better_size
from pcreg_ros.registration.verify.verdict import Verdict
from pcreg_ros.runtime.stopwatch import Stopwatch

FEW_VIOLATIONS = 0.02  # of the confirmed probes; a mirror image that fits leaves more
MIRROR_OVERLAP_RATIO = 1.25  # a symmetric scene fits either way, so the mirror image must do better
MIN_OVERLAP = 0.35  # with less, a fit of another shape is more likely chance


def check_shape(pair: Pair, verdict: Verdict, search: Callable[[Pair], Verdict], watch: Stopwatch) -> Verdict:
    """The verdict, or a rejection if the source fits clearly better stretched or mirrored."""
    evidence = verdict.leader.evidence
    if verdict.accepted or evidence.overlap >= MIN_OVERLAP:
        with watch.stage("verify"):
            size = better_size(pair, verdict.leader.T_settled, evidence.stretch)
        if size is not None:
            reason = (
                f"scaled: the source would fit at {size:.2f} times its size; check the units and calibration"
            )
            return verdict.overruled(Code.SCALED, reason)
    clean = evidence.sight.violation_share <= FEW_VIOLATIONS
    if pair.planar or (verdict.sure and clean):  # a mirrored planar scan is only upside down
        return verdict
    mirrored = search(pair.mirrored())
    other = mirrored.leader.evidence
    covers_more = other.overlap > MIRROR_OVERLAP_RATIO * evidence.overlap
    is_cleaner = not clean and other.sight.violation_share < evidence.sight.violation_share / 2
    if mirrored.sure and other.overlap >= MIN_OVERLAP and (covers_more or is_cleaner):
        reason = "mirrored: the source's mirror image fits better; one cloud's frame is left-handed"
        return verdict.overruled(Code.MIRRORED, reason)
    return verdict
