"""The places that searches have left open, carried along by odometry until one is left."""

from dataclasses import dataclass, replace

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Transform
from pcreg_ros.geometry.uncertain import GATE, UncertainPose
from pcreg_ros.registration.maps.search import Finding, Place
from pcreg_ros.stream.prediction import Moment

MAX_DEFICIT_A_VIEW = 0.04  # of the score: one changed door must not rule the right place out
NEW_VIEW = 4.0  # in scales: further than one changed door stays in sight
OUT = 0.1  # of deficit above the least


@dataclass(frozen=True)
class Survivor:
    T_map_scan: Transform
    deficit: float  # by which it has scored below the best, over all views


@dataclass(frozen=True)
class Survivors:
    moment: Moment
    views: int
    places: list[Survivor]

    @classmethod
    def first(cls, finding: Finding, moment: Moment) -> "Survivors | None":
        """None unless the right place is sure to be among them."""
        if not (finding.complete and finding.is_there):
            return None
        return cls(
            moment, 1, [Survivor(place.T_map_scan, _deficit(place, finding)) for place in finding.places]
        )

    def after(self, finding: Finding, moment: Moment, scale_m: float, spread: Floats) -> "Survivors | None":
        """`spread` is the covariance of a pose that a search gives."""
        step = moment.since(self.moment)
        if step is None or not (finding.complete and finding.is_there):
            return Survivors.first(finding, moment)
        if np.linalg.norm(step.T[:3, 3]) < NEW_VIEW * scale_m:
            return self  # the same view again is no new evidence
        places, unmatched = [], list(finding.places)
        for survivor in self.places:
            carried = (UncertainPose(survivor.T_map_scan, spread) @ step).widened(spread)
            match = next((place for place in unmatched if carried.chi_square(place.T_map_scan) < GATE), None)
            if match:
                unmatched.remove(match)
                places.append(Survivor(match.T_map_scan, survivor.deficit + _deficit(match, finding)))
            else:
                places.append(Survivor(carried.T, survivor.deficit + MAX_DEFICIT_A_VIEW))
        missed = self.views * MAX_DEFICIT_A_VIEW
        places += [Survivor(place.T_map_scan, missed + _deficit(place, finding)) for place in unmatched]
        least = min(place.deficit for place in places)
        return Survivors(
            moment, self.views + 1, [place for place in places if place.deficit < least + 2 * OUT]
        )

    def narrowed(self, finding: Finding) -> Finding:
        """To the one place that is left, if there is one and it is this view's best."""
        leader, *others = sorted(self.places, key=lambda place: place.deficit)
        is_last = all(other.deficit >= leader.deficit + OUT for other in others)
        # Even a place that was never listed must be out.
        is_last &= self.views * MAX_DEFICIT_A_VIEW >= leader.deficit + OUT
        if is_last and leader.T_map_scan is finding.places[0].T_map_scan:
            return replace(finding, places=finding.places[:1])
        return finding


def _deficit(place: Place, finding: Finding) -> float:
    return min(finding.places[0].score - place.score, MAX_DEFICIT_A_VIEW)
