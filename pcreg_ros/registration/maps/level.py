"""A map at one scale, and how well a scan fits it at a pose. Poses are between the centred frames."""

from dataclasses import dataclass

import numpy as np

from pcreg_ros.geometry.arrays import Mask, Points, Transform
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
TABLE_SHARE = 0.15
NOISE_VOXELS = 1.5  # a depth camera's noise is as large as a small part's voxels
MAX_SEEN_THROUGH = 0.2  # of the explained probes
VISIBLE = 0.4  # of a part: its near side, less what grazes or is hidden
PART_LEAD = 1.25
QUICK_POLISH = Schedule(samples=600, rounds=6, reach=2.0, first_width=0.8, settled=0.1)
BEATEN_RATIO, BEATEN_MARGIN = (
    2.0,
    12,
)  # probes that only the winner explains, to those that only the loser does


def level_scale_m(scan: Cloud) -> float:
    return float(2 ** (round(LEVELS_PER_OCTAVE * np.log2(scan.scale_m)) / LEVELS_PER_OCTAVE))


@dataclass(frozen=True, eq=False)
class Spot:
    """A pose at rest."""

    T: Transform
    explained: Mask  # for each of the scan's probes off its main plane: the map has a point beside it

    @property
    def share(self) -> float:
        return count(self.explained) / max(len(self.explained), 1)

    def beats(self, other: "Spot") -> bool:
        """What has changed since the map was made is explained by neither, and so drops out."""
        only_here, only_there = (
            count(self.explained & ~other.explained),
            count(other.explained & ~self.explained),
        )
        leaves_less = 1 - self.share <= MAX_LEFT_RATIO * (1 - other.share)
        return leaves_less and only_here >= BEATEN_RATIO * only_there + BEATEN_MARGIN


class PartSpot(Spot):
    """Two poses show different sides of a part, so only how much of it they explain can be compared."""

    @property
    def share(self) -> float:
        return min(super().share / VISIBLE, 1.0)

    def beats(self, other: Spot) -> bool:
        return self.share >= PART_LEAD * other.share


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
        return Spot(T, self.surfaces.fine.tree.nearest(apply(T, probes), self._reach_m) >= 0)


class SceneLevel(Level):
    """One view of a cluttered scene, in which a part shows only its near side."""

    tile_points = 2500
    min_explained = 0.5

    def __init__(self, scene: Cloud, scale_m: float, model: PRNet, workers: Workers) -> None:
        # A part fits into its table at many poses.
        fine = scene.surfaces(scale_m).fine
        raised = fine.points[~fine.on_main_plane] if fine.on_main_plane.mean() > TABLE_SHARE else fine.points
        super().__init__(Cloud(raised, scene.centre_m, scene), scale_m, model, workers)
        self._scene, self._reach_m = scene, NOISE_VOXELS * self._reach_m

    def spot(self, probes: Points, T: Transform) -> Spot:
        explained = super().spot(probes, T).explained
        seen_through = count(sight_gaps(self._scene, T[None], probes, self.scale_m) > 2 * VIOLATION)
        return PartSpot(T, explained & (seen_through < MAX_SEEN_THROUGH * count(explained)))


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
