"""Which of the places that a search finds, if any, is the scan's."""

from dataclasses import dataclass

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Transform
from pcreg_ros.geometry.uncertain import GATE, UncertainPose, variances
from pcreg_ros.registration.codes import Code
from pcreg_ros.registration.guess import RULED_OUT
from pcreg_ros.registration.maps.search import Finding, Region

TIE = 0.03  # of the score: no prior speaks for a place that fits worse by more
SPOT_ON_SCALES, SPOT_ON_RAD = 0.1, 0.03
ROUGH_M = 6.0  # how far a pose that someone gives is off at most, beyond what they state


def taken_at_its_word(scale_m: float) -> Floats:
    """The covariance of a pose that comes with none. It chooses among look-alikes only if it is spot on."""
    return variances(SPOT_ON_SCALES * scale_m, SPOT_ON_RAD)


def region_of(prior: UncertainPose) -> Region:
    return Region(prior.T[:3, 3], np.linalg.inv(GATE * prior.covariance[:3, :3] + ROUGH_M**2 * np.eye(3)))


@dataclass(frozen=True)
class Location:
    T_map_scan: Transform | None  # the best estimate
    code: Code
    reason: str = ""

    @property
    def found(self) -> bool:
        return self.code is Code.ALIGNED


def locate(finding: Finding, prior: UncertainPose | None) -> Location:
    """Among places that fit alike, a prior chooses one only if it rules out all the others."""
    best = finding.poses[0] if finding.poses else None
    if not finding.is_there:
        return Location(
            best,
            Code.NOT_IN_MAP,
            f"not in the map: the best place explains {finding.explained:.0%} of the scan",
        )
    if len(finding.poses) == 1:
        return Location(best, Code.ALIGNED)
    if prior:
        nearest, second, *_ = sorted(finding.alike, key=lambda place: prior.chi_square(place.T_map_scan))
        best, chi_square = nearest.T_map_scan, prior.chi_square(nearest.T_map_scan)
        is_a_tie = nearest.score >= max(place.score for place in finding.alike) - TIE
        if is_a_tie and chi_square < GATE and prior.chi_square(second.T_map_scan) > chi_square + RULED_OUT:
            return Location(best, Code.ALIGNED)
    places = f"{'' if finding.complete else 'at least '}{len(finding.poses)} places"
    return Location(best, Code.AMBIGUOUS, f"ambiguous: {places} in the map fit about as well")
