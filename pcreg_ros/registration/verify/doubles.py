"""Rivals that no detail tells from the leader.

The classifier may still favour one of the two, but only for its scan pattern or its overlap.
"""

import math

from pcreg_ros.geometry.statistics import count
from pcreg_ros.registration.hypotheses import Hypotheses, Hypothesis
from pcreg_ros.registration.pair import Pair
from pcreg_ros.registration.verify.classifier import Ranked
from pcreg_ros.registration.verify.sight import Sight

TELLING_VIOLATIONS = 4  # fewer come from stray returns
CLEAR_VIOLATIONS = 12  # more than an edge or two
FEW_VIOLATIONS = 80  # the polish may take away this many
SECOND_LOOKS, SECOND_LOOKS_IN_DOUBT = 2, 10  # each costs a polish
EXCLUSIVE = 1.4  # in scales: two poses this far apart cannot both be right
MAIN_OVERLAP = 0.5  # with less, a loose fit is more likely a wrong one than a bare scene
DOUBLE_LOG_ODDS = 4.0  # what scan lines that fall on each other can be worth
SURE_LOG_ODDS = 4.2  # above this the search stops
WIDELY_CONFIRMED = 0.6  # of the leader's confirmed probes
MIN_CONFIRMED = 1000  # of 6,000: with fewer, a lack of violations says little


def find_double(pair: Pair, ranking: list[Ranked], hypotheses: Hypotheses) -> Hypothesis | None:
    """One that no guess rules out. No guess rules out a rival that explains what contradicts the leader."""
    best, leader = ranking[0], ranking[0].hypothesis
    if not leader.evidence.sight.confirmed.any():
        return None
    fits = {entry.hypothesis: entry.fit_log_odds for entry in ranking}
    apart = pair.distances(leader.T_settled, [rival.T_settled for rival in hypotheses.scored])
    rivals = [rival for rival, distance in zip(hypotheses.scored, apart, strict=True) if distance > EXCLUSIVE]
    rivals.sort(key=lambda rival: rival.evidence.sight.violation_share)
    enough = max(WIDELY_CONFIRMED * count(leader.evidence.sight.confirmed), MIN_CONFIRMED)
    is_clean = count(leader.evidence.sight.violating) < TELLING_VIOLATIONS
    second_looks = SECOND_LOOKS if is_clean or best.log_odds > SURE_LOG_ODDS else SECOND_LOOKS_IN_DOUBT
    for place, rival in enumerate(rivals):
        here, there = leader.evidence.sight, rival.evidence.sight
        widely_confirmed = count(there.confirmed) >= enough
        if (
            widely_confirmed
            and place < second_looks
            and TELLING_VIOLATIONS <= _refuted(there, here) < FEW_VIOLATIONS
        ):
            there = rival.polished_sight()  # a short ICP leaves a few at every edge
        if _refuted(there, here) >= TELLING_VIOLATIONS:
            continue
        contradicted = _refuted(here, there) >= CLEAR_VIOLATIONS and leader.evidence.overlap >= MAIN_OVERLAP
        if widely_confirmed and contradicted:
            return rival
        fits_alike = widely_confirmed or fits.get(rival, -math.inf) > best.fit_log_odds - DOUBLE_LOG_ODDS
        if (
            fits_alike
            and rival.evidence.overlap >= MAIN_OVERLAP
            and hypotheses.near_guess(leader, rival) <= 0.5
        ):
            return rival
    return None


def _refuted(sight: Sight, other: Sight) -> int:
    """Things that moved between the scans violate free space under both poses, and so drop out."""
    return count(sight.violating & ~other.violating)
