"""The sweeps of a sensor that stands still, gathered into one cloud."""

import math

import numpy as np

from pcreg_ros.geometry.arrays import Points
from pcreg_ros.geometry.statistics import count
from pcreg_ros.geometry.surface import Surface
from pcreg_ros.geometry.transforms import apply, difference, rigid
from pcreg_ros.geometry.uncertain import GATE
from pcreg_ros.geometry.voxels import thin
from pcreg_ros.registration.cloud import MIN_POINTS, SUPPORT_VOXEL, Cloud
from pcreg_ros.registration.icp import Schedule, icp
from pcreg_ros.registration.verify.covariance import sandwich_covariance
from pcreg_ros.registration.verify.visibility import FACE_CELLS, RangeImage

STILL = 0.008  # in scales: a centimetre in a street, which an idling engine does not reach
SIGNIFICANT = 4 * GATE  # ICP's own covariance is too tight by about this
FROM_REST = Schedule(samples=400, rounds=4, reach=3.0, first_width=1.5, settled=0.01)
MIN_UNCHANGED = 0.6  # of the samples in directions seen before; a passing lorry may hide the rest
MIN_SHARED = 0.2  # of all samples
COMPARED_POINTS = 30_000
SWEEP_POINTS, KEPT_POINTS, GATHERED_POINTS = 200_000, 1_200_000, 400_000
GROUPS = 4  # of successive sweeps, each of which may see through what the others saw
SEEN_THROUGH = 0.15  # in scales


class Stop:
    """From one sweep for as long as the next ones show the same view."""

    def __init__(self, first: Cloud, arrival_s: float) -> None:
        self.start_s = self.end_s = arrival_s
        self.sweeps = 1
        self._scale_m = first.scale_m
        self._kept, self._stride = [thin(first.sensor_points, SWEEP_POINTS)], 1
        self._surface: Surface | None = None
        self._gathered: Cloud | None = first
        self.is_fixed = False

    @classmethod
    def fixed(cls, cloud: Cloud) -> "Stop":
        """A map or a model, which always stands still."""
        stop = cls(cloud, -math.inf)
        stop.end_s, stop.is_fixed = math.inf, True
        return stop

    def extend(self, cloud: Cloud, arrival_s: float) -> bool:
        """Add a sweep, unless the sensor has moved."""
        points = thin(cloud.sensor_points, SWEEP_POINTS)
        if self._has_moved(points):
            return False
        if self.sweeps % self._stride == 0:
            self._kept.append(points)
            self._gathered = None
        if sum(map(len, self._kept)) > KEPT_POINTS:
            self._kept, self._stride = self._kept[::2], 2 * self._stride
        self.sweeps, self.end_s = self.sweeps + 1, arrival_s
        if self.sweeps in (2, 4, 8):  # a pattern that never repeats fills in
            self._surface = None
        return True

    def sweeps_during(self, other: "Stop") -> float:
        """About how many of this stop's sweeps came while the other lasted."""
        if self.is_fixed:
            return math.inf
        if self.start_s == self.end_s:
            return self.sweeps if other.start_s <= self.start_s <= other.end_s else 0
        period_s = (self.end_s - self.start_s) / (self.sweeps - 1)
        shared_s = min(self.end_s, other.end_s) - max(self.start_s, other.start_s)
        return max(round(shared_s / period_s) + 1, 0) if shared_s >= 0 else 0

    @property
    def cloud(self) -> Cloud:
        """All that stayed where it was."""
        if self._gathered is None:
            share = GATHERED_POINTS // len(self._kept)
            self._gathered = Cloud.clean(
                _without_movers([thin(one, share) for one in self._kept], self._scale_m)
            )
        return self._gathered

    def _has_moved(self, points: Points) -> bool:
        voxel_m = SUPPORT_VOXEL * self._scale_m
        if self._surface is None:
            self._surface = Surface(thin(np.concatenate(self._kept), 4 * COMPARED_POINTS), voxel_m)
        now = Surface(thin(points, COMPARED_POINTS), voxel_m)
        samples = now.points.take(now.sample(FROM_REST.samples), 0)
        # A floor looks the same from anywhere.
        raised = thin(now.points[~now.on_main_plane], FROM_REST.samples)
        if _shows_another_view(self._surface, raised if len(raised) >= MIN_POINTS // 2 else samples):
            return True
        fit = icp(now, self._surface, rigid(), FROM_REST, "gicp")
        if len(fit.points) < MIN_POINTS // 2:
            return True
        travel_m = np.linalg.norm(apply(fit.T_target_source, samples) - samples, axis=1).mean()
        if travel_m < STILL * self._scale_m:
            return False
        motion = difference(fit.T_target_source, rigid())
        sparseness = max(COMPARED_POINTS / len(points), 1)  # a few thousand points give a biased fit
        return bool(
            motion @ np.linalg.solve(sandwich_covariance(fit, voxel_m), motion) > SIGNIFICANT * sparseness
        )


def _shows_another_view(before: Surface, samples: Points) -> bool:
    """A pattern that never repeats also looks in new directions, which says nothing."""
    unchanged = count(before.tree.nearest(samples, before.voxel_m) >= 0)
    if not MIN_SHARED <= unchanged / len(samples) < MIN_UNCHANGED:
        return unchanged / len(samples) < MIN_SHARED
    gaps_m = RangeImage(before.points, np.zeros(3), FACE_CELLS[0]).gaps_m(np.eye(4)[None], samples)
    return unchanged < MIN_UNCHANGED * (unchanged + count(np.abs(gaps_m) > before.voxel_m))


def _without_movers(sweeps: list[Points], scale_m: float) -> Points:
    """A place that the sensor saw through at another time held something that moved."""
    parts = np.array_split(np.arange(len(sweeps)), min(GROUPS, len(sweeps)))
    groups = [np.concatenate([sweeps[number] for number in part]) for part in parts]
    points = np.concatenate(groups)
    stayed = np.ones(len(points), bool)
    for group in groups:
        gaps_m = RangeImage(group, np.zeros(3), FACE_CELLS[0]).gaps_m(np.eye(4)[None], points)[0]
        stayed &= ~(gaps_m > SEEN_THROUGH * scale_m)
    kept: Points = points.compress(stayed, 0)
    return kept
