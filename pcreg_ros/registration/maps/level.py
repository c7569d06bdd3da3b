"""A map at one scale, and how well a scan fits it at a pose. Poses are between the centred frames."""

from dataclasses import dataclass

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Points, Transform
from pcreg_ros.geometry.statistics import count
from pcreg_ros.geometry.surface import Surface
from pcreg_ros.geometry.transforms import apply
from pcreg_ros.geometry.voxels import thin
from pcreg_ros.models.prnet.model import PRNet
from pcreg_ros.registration.cloud import MIN_POINTS, Cloud
from pcreg_ros.registration.icp import ROUGH, Schedule, icp
from pcreg_ros.registration.maps.tiles import Tiles
from pcreg_ros.registration.verify.sight import VIOLATION, sight_gaps
from pcreg_ros.runtime.workers import Workers

LEVELS_PER_OCTAVE = 1.5  # the network bears a scale that is off by a quarter
PROBES = 3000
MAX_LEFT_RATIO = 0.75  # of the unexplained shares: one of many wrong places fits best by less
BESIDE_REACHES = 3.0
UNMAPPED = 0.6  # the weight of a probe that is further from the map than that
TABLE_SHARE = 0.15
NOISE_VOXELS = 1.5  # a depth camera's noise is as large as a small part's voxels
MAX_SEEN_THROUGH = 0.2  # of the explained probes
VISIBLE = 0.4  # of a part: its near side, less what grazes or is hidden
PART_LEAD = 1.25
QUICK_POLISH = Schedule(samples=600, rounds=6, reach=2.0, first_width=0.8, settled=0.1)
BEATEN_RATIO = 2.0  # of the probes that only the winner explains, to those that only the loser does
BEATEN_MARGIN = 12  # in probes, beyond that ratio


def level_scale_m(scan: Cloud) -> float:
    return float(2 ** (round(LEVELS_PER_OCTAVE * np.log2(scan.scale_m)) / LEVELS_PER_OCTAVE))


@dataclass(frozen=True, eq=False)
class Spot:
    """A pose at rest, and for each of the scan's probes how much it speaks against that."""

    T: Transform
    doubts: Floats

    @classmethod
    def of(cls, fine: Surface, reach_m: float, probes: Points, T: Transform) -> "Spot":
        """A probe just beside the map contradicts it. One far from it may be in a room that was shut then."""
        _, gaps_m = fine.tree.query(apply(T, probes), 1, BESIDE_REACHES * reach_m)
        on_map, beside_map = gaps_m[:, 0] < reach_m, gaps_m[:, 0] < 0.99 * BESIDE_REACHES * reach_m
        return cls(T, np.select([on_map, beside_map], [0, 1], UNMAPPED))

    @property
    def explained(self) -> float:
        """The share of the probes that lie on the map."""
        return count(self.doubts == 0) / max(len(self.doubts), 1)

    @property
    def score(self) -> float:
        return float(1 - self.doubts.sum() / max(len(self.doubts), 1))

    def beats(self, other: "Spot") -> bool:
        """What has changed since the map was made speaks against both, and so drops out."""
        against_other = other.doubts[self.doubts == 0].sum()
        against_own = self.doubts[other.doubts == 0].sum()
        leaves_less = 1 - self.score <= MAX_LEFT_RATIO * (1 - other.score)
        return bool(leaves_less and against_other >= BEATEN_RATIO * against_own + BEATEN_MARGIN)


class PartSpot(Spot):
    """Two poses show different sides of a part, so only how much of it they explain can be compared."""

    @property
    def explained(self) -> float:
        return min(super().explained / VISIBLE, 1.0)

    @property
    def score(self) -> float:
        return self.explained

    def beats(self, other: Spot) -> bool:
        return self.score >= PART_LEAD * other.score


class Level:
    tile_points = 5000  # of the network's surface: about what a scan has, in a tunnel as in the open
    min_explained = 0.6  # a place that only looks alike explains less

    def __init__(self, whole: Cloud, scale_m: float, model: PRNet, workers: Workers) -> None:
        self.scale_m, self.surfaces = scale_m, whole.surfaces(scale_m)
        self.tiles = Tiles(
            whole.voxelised(scale_m, model.surface_voxel), self.tile_points, scale_m, model, workers
        )
        self._reach_m = explaining_reach_m(self.surfaces.fine)

    def settle(self, scan: Cloud, T: Transform) -> Transform:
        return icp(
            scan.surfaces(self.scale_m).support, self.surfaces.support, T, ROUGH, "gicp"
        ).T_target_source

    def polish(self, scan: Cloud, T: Transform) -> Transform:
        return icp(
            scan.surfaces(self.scale_m).fine, self.surfaces.fine, T, QUICK_POLISH, "gicp"
        ).T_target_source

    def spot(self, probes: Points, T: Transform) -> Spot:
        return Spot.of(self.surfaces.fine, self._reach_m, probes, T)


class SceneLevel(Level):
    """One view of a cluttered scene, in which a part shows only its near side."""

    tile_points = 2500
    min_explained = 0.5

    def __init__(self, scene: Cloud, scale_m: float, model: PRNet, workers: Workers) -> None:
        # A part fits into its table at many poses.
        fine = scene.surfaces(scale_m).fine
        raised = fine.points[~fine.on_main_plane] if fine.on_main_plane.mean() > TABLE_SHARE else fine.points
        self._scene = Cloud(raised, scene.centre_m, scene)
        super().__init__(self._scene, scale_m, model, workers)
        self._reach_m *= NOISE_VOXELS

    def spot(self, probes: Points, T: Transform) -> Spot:
        doubts = super().spot(probes, T).doubts
        seen_through = count(sight_gaps(self._scene, T[None], probes, self.scale_m) > 2 * VIOLATION)
        return PartSpot(
            T, doubts if seen_through < MAX_SEEN_THROUGH * count(doubts == 0) else np.ones(len(doubts))
        )


def explaining_reach_m(fine: Surface) -> float:
    """A voxel, or the spacing of a map that is coarser than that."""
    _, gaps_m = fine.tree.query(thin(fine.points, 500), 2)
    return max(fine.voxel_m, float(np.median(gaps_m[:, 1])))


def telling_probes(scan: Cloud, scale_m: float) -> Points:
    """Unaveraged returns, one to a fine voxel. A floor fits anywhere, so its own are left out."""
    fine = scan.surfaces(scale_m).fine
    raised = np.flatnonzero(~fine.on_main_plane)
    return (
        thin(scan.points.take(fine.firsts[raised], 0), PROBES)
        if len(raised) >= MIN_POINTS
        else thin(scan.points, PROBES)
    )
