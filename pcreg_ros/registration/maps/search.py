"""Every place in a map where a scan fits about as well as it does at the best."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Transform
from pcreg_ros.geometry.voxels import thin
from pcreg_ros.models.prnet.model import PRNet
from pcreg_ros.registration.cloud import Cloud
from pcreg_ros.registration.maps.correlation import look_alikes
from pcreg_ros.registration.maps.level import Level, SceneLevel, Spot, level_scale_m, telling_probes
from pcreg_ros.registration.pair import Pair
from pcreg_ros.registration.verify.doubles import EXCLUSIVE
from pcreg_ros.runtime.workers import Workers

WELL_EXPLAINED = 0.7  # with less, more tiles are tried
TRIED_POSES = 40  # in each round
VOTERS = 600
MAX_LOOK_ALIKES = 100
FIRST_PROBES = 400  # most poses fall to these
MIN_EXPLAINED_RATIO = 0.78  # to the pose that explains most; one beside the map has little against it
HOPEFUL = 0.15  # below the best pose's score
CLEAR_LEAD = 0.04  # over every other pose, if some look-alikes went untried
SAME_SPOT = 0.5  # in scales
MAX_OUTSIDERS = 40  # look-alikes beyond a region
MAX_POLISHED = 60


@dataclass(frozen=True)
class Region:
    """Where the scan's origin may be, in the map's own frame."""

    middle_m: Floats
    information: Floats  # (3, 3): the region reaches to a Mahalanobis distance of 1

    def distances(self, points_m: Floats, slack_m: float = 0.0) -> Floats:
        offsets_m = points_m - self.middle_m
        shrunk_m = offsets_m * np.maximum(
            1 - slack_m / (np.linalg.norm(offsets_m, axis=1, keepdims=True) + 1e-9), 0
        )
        distances: Floats = np.sqrt(((shrunk_m @ self.information) * shrunk_m).sum(1))
        return distances


@dataclass(frozen=True, eq=False)
class Place:
    T_map_scan: Transform
    score: float
    is_beaten: bool  # by the best


@dataclass(frozen=True)
class Finding:
    places: list[Place]  # the best first, and all that come near it
    explained: float  # the share of the scan that the best lays on the map
    is_there: bool  # that is enough to be the scan's place
    complete: bool  # false if there were more look-alikes than could be compared

    @property
    def alike(self) -> list[Place]:
        """The best, and those that it does not beat."""
        return [place for place in self.places if not place.is_beaten]

    @property
    def poses(self) -> list[Transform]:
        return [place.T_map_scan for place in self.alike]


NOTHING = Finding([], 0.0, is_there=False, complete=True)


class MapSearch:
    """It keeps each map's index for as long as the map's `Cloud` lives. That changes no result."""

    def __init__(self, model: PRNet, workers: Workers) -> None:
        self._model, self._workers = model, workers
        self._levels: WeakKeyDictionary[Cloud, dict[float, Level]] = WeakKeyDictionary()

    def level(self, scan: Cloud, whole: Cloud) -> Level:
        levels, scale_m = self._levels.setdefault(whole, {}), level_scale_m(scan)
        if scale_m not in levels:
            kind = SceneLevel if whole.viewpoint else Level
            levels[scale_m] = kind(whole, scale_m, self._model, self._workers)
        return levels[scale_m]

    def find(
        self, scan: Cloud, whole: Cloud, region: Region | None = None, entrants: Sequence[Transform] = ()
    ) -> Finding:
        """`entrants` are further values of T_map_scan to try."""
        level = self.level(scan, whole)
        pair = Pair(scan, whole, level.scale_m)
        contest = _Contest(pair, level, region, self._workers)
        contest.enter([pair.centred(T) for T in entrants], len(entrants))
        tiles = np.arange(len(level.tiles.centres_m))
        if region:
            tiles = tiles[region.distances(level.tiles.centres_m + whole.centre_m, scan.radius_m) <= 1]
        finding = NOTHING
        if len(tiles):
            for poses in level.tiles.poses(scan.voxelised(level.scale_m, self._model.surface_voxel), tiles):
                contest.enter(poses, TRIED_POSES)
                finding = contest.finding(contest.enter_look_alikes())
                if finding.explained >= WELL_EXPLAINED:
                    break
        return finding


def _ranked(spots: list[Spot]) -> list[Spot]:
    """The best first."""
    least = MIN_EXPLAINED_RATIO * max((spot.explained for spot in spots), default=0)
    return sorted((spot for spot in spots if spot.explained >= least), key=lambda spot: -spot.score)


class _Contest:
    def __init__(self, pair: Pair, level: Level, region: Region | None, workers: Workers) -> None:
        self._pair, self._level, self._region, self._workers = pair, level, region, workers
        self._probes = telling_probes(pair.source, level.scale_m)
        self._entered: list[Spot] = []  # on the first probes

    def enter(self, poses: Sequence[Transform], most: int) -> None:
        seeds = [
            poses[number]
            for number in self._distinct(poses, [spot.T for spot in self._entered], SAME_SPOT, most)
        ]
        settled = self._workers.map(partial(self._level.settle, self._pair.source), seeds)
        some = thin(self._probes, FIRST_PROBES)
        self._entered += [self._level.spot(some, T) for T in settled]

    def enter_look_alikes(self) -> bool:
        """Whether all of them were tried."""
        if not self._entered:
            return True
        scan, scale_m = self._pair.source, self._level.scale_m
        T = self._level.polish(scan, _ranked(self._entered)[0].T)
        voters, normals = thin(self._probes, VOTERS), scan.samples(scale_m).normals
        poses, is_whole_map = look_alikes(T, voters, normals, self._level.surfaces.fine.points, scale_m)
        allowed = [T for T in poses if self._is_allowed(T, EXCLUSIVE * scale_m)]
        self.enter(allowed[:MAX_LOOK_ALIKES], MAX_LOOK_ALIKES)
        if self._region:
            self.enter(poses, MAX_OUTSIDERS)
        return len(allowed) <= MAX_LOOK_ALIKES and (is_whole_map or self._region is not None)

    def finding(self, complete: bool) -> Finding:
        allowed = _ranked([spot for spot in self._entered if self._is_allowed(spot.T)])
        if not allowed:
            return NOTHING
        hopeful = [spot.T for spot in allowed if spot.score >= allowed[0].score - HOPEFUL]
        hopeful = [hopeful[number] for number in self._distinct(hopeful, [], SAME_SPOT)]
        spots = _ranked(self._workers.map(self._polished, hopeful[:MAX_POLISHED]))
        best = spots[0]
        complete &= len(hopeful) <= MAX_POLISHED
        lead, outsider = 0 if complete else CLEAR_LEAD, self._best_outsider()
        if outsider and outsider.score > best.score - CLEAR_LEAD:
            lead = 2 * CLEAR_LEAD  # the place repeats, and one moved thing may favour the best
        distinct = [spots[number] for number in self._distinct([spot.T for spot in spots], [], EXCLUSIVE)]
        places = [
            self._place(spot, best.beats(spot) and best.score >= spot.score + lead) for spot in distinct
        ]
        if outsider and outsider.score >= best.score + CLEAR_LEAD:  # the region may be wrong
            places.append(self._place(outsider, is_beaten=False))
        return Finding(places, best.explained, best.explained >= self._level.min_explained, complete)

    def _best_outsider(self) -> Spot | None:
        outsiders = [spot for spot in _ranked(self._entered) if not self._is_allowed(spot.T)]
        return self._polished(outsiders[0].T) if outsiders else None

    def _place(self, spot: Spot, is_beaten: bool) -> Place:
        return Place(self._pair.uncentred(spot.T), spot.score, is_beaten)

    def _polished(self, T: Transform) -> Spot:
        return self._level.spot(self._probes, self._level.polish(self._pair.source, T))

    def _distinct(
        self, poses: Sequence[Transform], known: list[Transform], apart: float, most: int = MAX_LOOK_ALIKES
    ) -> list[int]:
        """The numbers of the first that are this many scales from each other and from the known ones."""
        kept, taken = list[int](), list(known)
        for number, T in enumerate(poses):
            if len(kept) < most and np.all(self._pair.distances(T, taken) >= apart):
                kept.append(number)
                taken.append(T)
        return kept

    def _is_allowed(self, T: Transform, slack_m: float = 0.0) -> bool:
        return not self._region or bool(
            self._region.distances(self._pair.uncentred(T)[None, :3, 3], slack_m)[0] <= 1
        )
