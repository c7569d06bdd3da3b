"""Map search as a proposer: it says where to crop, and the rest of the engine judges the pose there."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pcreg_ros.geometry.arrays import Transform
from pcreg_ros.geometry.transforms import apply, pose_error
from pcreg_ros.geometry.uncertain import UncertainPose
from pcreg_ros.registration.cloud import Cloud
from pcreg_ros.registration.codes import Code
from pcreg_ros.registration.maps.locating import Location, locate, region_of, taken_at_its_word
from pcreg_ros.registration.maps.search import MapSearch, Region
from pcreg_ros.registration.maps.sides import Sides
from pcreg_ros.registration.priors import Priors
from pcreg_ros.registration.result import Registration
from pcreg_ros.runtime.stopwatch import Stopwatch

NEAR_GUESS = 1.0  # in scales: a pose that ends further from its guess may as well be a look-alike
NEAR_GUESS_DEG = 10.0


@dataclass(frozen=True)
class Placing:
    sides: Sides
    given: Priors
    search: MapSearch
    align: Callable[[Cloud, Cloud, Priors], Registration]
    watch: Stopwatch

    def in_map(self) -> Registration:
        """At the guess, then near it, then anywhere."""
        prior, scan = self._prior(), self.sides.scan
        if prior and prior.deviation_m() < NEAR_GUESS * scan.scale_m:
            result = self._align_at(prior, is_only_place=False)
            if result.accepted and self._is_near(result, prior.T):
                return result
        location = self._locate(region_of(prior), prior) if prior else None
        if location is None or not location.found:
            anywhere = self._locate(None, None)
            if location is None or location.code is Code.NOT_IN_MAP or anywhere.found:
                location = anywhere
        if location.code is Code.NOT_IN_MAP and not self.sides.is_wide:
            # Clouds that are not very unlike in size may share only a part.
            return self.align(*self.sides.source_and_target, self.given)
        return self._judged(location)

    def in_scene(self, rejected: Registration) -> Registration:
        """For a part that the engine alone did not place."""
        location = self._locate(None, None, [self.sides.oriented(rejected.pose).T])
        result = self._judged(location) if location.found else rejected
        return replace(result if result.accepted else rejected, timings=self.watch.read())

    def _prior(self) -> UncertainPose | None:
        """Of T_map_scan."""
        guess, stated = self.given.guess, self.given.guess_covariance
        if guess is None:
            return None
        pose = self.sides.oriented(UncertainPose(guess, np.zeros((6, 6)) if stated is None else stated))
        return pose.widened(taken_at_its_word(self.sides.scan.scale_m))

    def _locate(
        self, region: Region | None, prior: UncertainPose | None, entrants: Sequence[Transform] = ()
    ) -> Location:
        candidates = [self.sides.oriented(UncertainPose.exact(T)).T for T in self.given.candidates]
        tried = [*entrants, *candidates, *([prior.T] if prior else [])]
        with self.watch.stage("network"):
            return locate(self.search.find(self.sides.scan, self.sides.whole, region, tried), prior)

    def _judged(self, location: Location) -> Registration:
        rejected, T = Registration.rejected(location.code, location.reason), location.T_map_scan
        if T is None:
            return replace(rejected, timings=self.watch.read())
        result = self._align_at(UncertainPose(T, taken_at_its_word(self.sides.scan.scale_m)), location.found)
        if location.found and self._is_near(result, T):
            return replace(result, method="network")
        if location.found:
            rejected = Registration.rejected(Code.AMBIGUOUS, "ambiguous: the best place has a rival close by")
        return replace(
            rejected,
            T_target_source=result.T_target_source,
            method="network",
            timings=self.watch.read(),
            fitness=result.fitness,
            overlap=result.overlap,
            rmse=result.rmse,
        )

    def _align_at(self, T_map_scan: UncertainPose, is_only_place: bool) -> Registration:
        pose = self.sides.oriented(T_map_scan)
        return self.align(
            *self.sides.source_and_target,
            Priors(pose.T, (), pose.covariance, only_guess=True, is_only_place=is_only_place),
        )

    def _is_near(self, result: Registration, T_map_scan: Transform) -> bool:
        T, scan = self.sides.oriented(result.pose).T, self.sides.scan
        moved_m = np.linalg.norm(apply(T, scan.centre_m) - apply(T_map_scan, scan.centre_m))
        return bool(moved_m < NEAR_GUESS * scan.scale_m and pose_error(T, T_map_scan)[0] < NEAR_GUESS_DEG)
