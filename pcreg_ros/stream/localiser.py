"""A sensor in a map: tracked while the prediction holds, and searched for when it does not."""

from concurrent.futures import Future
from dataclasses import dataclass, replace

import numpy as np

from pcreg_ros.geometry.arrays import Floats
from pcreg_ros.geometry.uncertain import UncertainPose, variances
from pcreg_ros.io.messages import NS
from pcreg_ros.motion.map_tracker import MapTracker
from pcreg_ros.registration.cloud import Cloud
from pcreg_ros.registration.codes import Code
from pcreg_ros.registration.maps.locating import Location, locate, region_of
from pcreg_ros.registration.maps.search import Finding, MapSearch
from pcreg_ros.registration.result import Registration
from pcreg_ros.runtime.background import in_background
from pcreg_ros.stream.prediction import Moment
from pcreg_ros.stream.survivors import Survivors

SEARCH_AFTER = 2  # scans that are rejected in a row: one alone is not worth a live node's time
SEARCH_AGAIN_NS = NS  # after a search that found nothing, unless the view has changed
COVERED = 0.1  # of the last scale: such a scan is of a hand or a tarpaulin, and not worth an index
FOUND_DEVIATION, FOUND_DEVIATION_RAD = 0.1, 0.02  # of a pose that a search gives: in scales, and radians
SEARCHING = Location(None, Code.NO_POSE_YET, "no pose yet: searching the map")


@dataclass(frozen=True)
class Search:
    scan: Cloud
    moment: Moment
    prior: UncertainPose | None  # at that moment
    finding: Future[Finding]
    is_near_prior: bool


class Localiser:
    """A `live` one searches in the background, and meanwhile rejects the scans that it cannot track."""

    def __init__(self, whole: Cloud, search: MapSearch, live: bool) -> None:
        self._live = live
        self.change_map(whole, search)
        self.reset()

    def change_map(self, whole: Cloud, search: MapSearch) -> None:
        """For an update in the same frame, through which tracking goes on."""
        self.whole, self._map_search, self._tracker = whole, search, MapTracker(whole)

    def reset(self) -> None:
        self._search: Search | None = None
        self._last_search: Search | None = None
        self._survivors: Survivors | None = None
        self._location = SEARCHING
        self._rejections, self._has_tracked, self._tracked_scale_m = 0, False, 0.0

    def place(self, scan: Cloud, moment: Moment, prior: UncertainPose | None) -> Registration:
        """A prior from before the first placed scan was given, and only says where to search first."""
        result = None
        if prior and self._has_tracked:
            result = self._tracker.track(scan, prior)
        if not (result and result.accepted):
            self._rejections += 1
            if result is None or self._rejections >= SEARCH_AFTER or not self._live:
                result = self._by_search(scan, moment, prior) or result
        if result and result.accepted:
            self.reset()
            self._has_tracked, self._tracked_scale_m = True, scan.scale_m
            return result
        if result and self._location is SEARCHING:
            return result
        T = np.eye(4) if self._location.T_map_scan is None else self._location.T_map_scan
        return Registration(T, False, self._location.code, self._location.reason)

    def _by_search(self, scan: Cloud, moment: Moment, prior: UncertainPose | None) -> Registration | None:
        if self._search is None and self._is_search_due(scan, moment):
            self._search = self._start(scan, moment, prior)
        if self._search is None or (self._live and not self._search.finding.done()):
            return None
        search, self._search = self._search, None
        self._last_search = search
        finding = self._narrowed(search.finding.result(), search.moment, scan.scale_m)
        location = locate(finding, search.prior)
        if not location.found or location.T_map_scan is None:
            self._location = location
            return None
        found = UncertainPose(location.T_map_scan, _spread(scan.scale_m))
        kidnap = self._tracker.kidnap
        # The scan that was searched for sets the standard, so that a kidnap since then shows.
        usual, kidnap.usual_score = kidnap.usual_score, 0.0
        result = self._tracker.track(search.scan, found)
        if result.accepted and scan is not search.scan:
            step, kidnap.may_have_jumped = moment.since(search.moment), True
            result = self._tracker.track(scan, found @ step if step else found)
        if not result.accepted:
            kidnap.usual_score, kidnap.may_have_jumped, self._location = usual, True, SEARCHING
        return replace(result, method="network")

    def _is_search_due(self, scan: Cloud, moment: Moment) -> bool:
        if scan.scale_m < COVERED * self._tracked_scale_m:
            return False
        last = self._last_search
        if last is None or last.is_near_prior or self._location is SEARCHING:
            return True
        step = moment.since(last.moment)
        moved = step is not None and np.linalg.norm(step.T[:3, 3]) > scan.scale_m
        return bool(moved or abs(moment.stamp_ns - last.moment.stamp_ns) >= SEARCH_AGAIN_NS)

    def _start(self, scan: Cloud, moment: Moment, prior: UncertainPose | None) -> Search:
        """Near a given pose and everywhere, by turns. After a kidnap, what is near proves nothing."""
        near = (
            prior is not None
            and not self._has_tracked
            and not (self._last_search and self._last_search.is_near_prior)
        )
        region = region_of(prior) if prior and near else None
        entrants = [prior.T] if prior and self._has_tracked else []
        return Search(
            scan,
            moment,
            prior,
            in_background(lambda: self._map_search.find(scan, self.whole, region, entrants)),
            near,
        )

    def _narrowed(self, finding: Finding, moment: Moment, scale_m: float) -> Finding:
        before, spread = self._survivors, _spread(scale_m)
        self._survivors = (
            before.after(finding, moment, scale_m, spread) if before else Survivors.first(finding, moment)
        )
        return self._survivors.narrowed(finding) if self._survivors else finding


def _spread(scale_m: float) -> Floats:
    return variances(FOUND_DEVIATION * scale_m, FOUND_DEVIATION_RAD)
