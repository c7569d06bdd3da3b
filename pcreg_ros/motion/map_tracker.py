"""Scan after scan against a map, by the odometry's ICP, from a prediction too sure to reach a look-alike."""

from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Transform
from pcreg_ros.geometry.surface import Surface
from pcreg_ros.geometry.transforms import apply, pose_error, rigid
from pcreg_ros.geometry.uncertain import UncertainPose, variances
from pcreg_ros.geometry.voxels import thin
from pcreg_ros.motion.kidnap import KidnapWatch, Seen
from pcreg_ros.motion.kinematics import Kinematics
from pcreg_ros.motion.sweep import Sweep
from pcreg_ros.motion.sweep_icp import SweepIcp
from pcreg_ros.motion.track import VOXEL, is_as_predicted
from pcreg_ros.motion.velocity import Velocity
from pcreg_ros.registration.cloud import MIN_POINTS, Cloud
from pcreg_ros.registration.codes import Code
from pcreg_ros.registration.maps.level import Spot, explaining_reach_m
from pcreg_ros.registration.result import Registration
from pcreg_ros.runtime.background import in_background
from pcreg_ros.runtime.stopwatch import Stopwatch

# In radii of the scan.
CROP_RADIUS = 1.4
RENEW_AFTER, REPLACE_AFTER = 0.18, 0.3  # the next crop is made meanwhile, so that no scan waits for it
RESCALE = 0.3  # a change in the scan's scale that is worth a new crop
LOOSENESS = 1.5  # in voxels
PROBES = 1500
MIN_EXPLAINED = 0.35  # less than a search asks for, since the way here vouches for the place
MIN_TELLING, MIN_TELLING_RATIO = 0.25, 0.6  # outright, and to the last scans'
MAP_ERROR = 0.05  # in voxels
MAX_PRIOR_DEVIATION = 0.7  # in scales
MAX_DEVIATION_RAD = 0.2


@dataclass(frozen=True)
class Crop:
    surface: Surface
    origin_m: Floats  # of the surface, in the map's frame
    middle_m: Floats
    reach_m: float

    @classmethod
    def of(cls, whole: Cloud, middle_m: Floats, radius_m: float, scale_m: float) -> "Crop":
        surface = Surface(whole.points_near(middle_m, CROP_RADIUS * radius_m, scale_m), VOXEL * scale_m)
        return cls(
            surface, whole.centre_m, middle_m, explaining_reach_m(surface) if len(surface.points) else 0.0
        )

    def centred(self, T_map_sensor: Transform) -> Transform:
        return rigid(None, -self.origin_m) @ T_map_sensor


class MapTracker:
    def __init__(self, whole: Cloud) -> None:
        self._whole = whole
        self._crop: Crop | None = None
        self._next_crop: Future[Crop] | None = None
        self._usual_telling = 0.0
        self.kidnap = KidnapWatch()

    def track(self, scan: Cloud, prior: UncertainPose) -> Registration:
        watch = Stopwatch()
        turn_rad = np.sqrt(np.linalg.eigvalsh(prior.covariance[3:, 3:])[-1])
        if prior.deviation_m() > MAX_PRIOR_DEVIATION * scan.scale_m or turn_rad > MAX_DEVIATION_RAD:
            self.kidnap.may_have_jumped = True
            return _lost(prior.T, f"its pose is unsure by {prior.deviation_m():.2g} m")
        with watch.stage("prepare"):
            crop = self._crop_for(scan, apply(prior.T, scan.centre_m))
            voxel_m = crop.surface.voxel_m
            icp = SweepIcp(Sweep(0, scan, np.zeros(0, int), None, 0.0), Velocity(), voxel_m)
        if len(crop.surface.points) < MIN_POINTS:
            return _lost(prior.T, "it has left the map")
        with watch.stage("polish"):
            # Wheel odometry may be further off than it claims, so it counts only where the scan is silent.
            loose = prior.widened(LOOSENESS**2 * variances(voxel_m, voxel_m / scan.radius_m))
            fit = icp.fit(Kinematics.start(loose, Velocity()), crop)
            if len(fit.unconstrained):
                fit = icp.fit(Kinematics.start(prior, Velocity()), crop)
        with watch.stage("verify"):
            probes = thin(icp.surface.points, PROBES)
            spot = Spot.of(crop.surface, crop.reach_m, probes, crop.centred(fit.state.T))
            self.kidnap.compare_with_last(Seen(icp.surface, fit.state.T), probes)
        if not is_as_predicted(fit.state.T, prior.T, scan.scale_m):
            surprise_deg, surprise_m = pose_error(fit.state.T, prior.T)
            return _lost(
                prior.T, f"it fits only {surprise_m:.2g} m and {surprise_deg:.0f} deg from where it should be"
            )
        least_telling = max(
            MIN_TELLING, MIN_TELLING_RATIO * self._usual_telling if self.kidnap.usual_score else 0
        )
        if spot.explained < MIN_EXPLAINED or fit.telling_fitness < least_telling:
            return _lost(prior.T, "too little of the scan lies on the map")
        if not self.kidnap.admit(spot.score):
            return _lost(prior.T, "the scan suddenly fits the map worse")
        self._usual_telling = (self._usual_telling + fit.telling_fitness) / 2
        return Registration(
            fit.state.T,
            True,
            Code.ALIGNED,
            f"aligned: {fit.fitness:.0%} overlap",
            confidence=1.0,
            fitness=fit.fitness,
            overlap=fit.fitness,
            rmse=fit.rmse_m,
            covariance=fit.state.pose.covariance
            + MAP_ERROR**2 * variances(voxel_m, 2 * voxel_m / scan.radius_m),
            unconstrained=fit.unconstrained / np.linalg.norm(fit.unconstrained, axis=1, keepdims=True),
            method="guess",
            timings=watch.read(),
        )

    def _crop_for(self, scan: Cloud, middle_m: Floats) -> Crop:
        def wear(crop: Crop) -> float:
            """1 when it must be replaced."""
            moved = np.linalg.norm(middle_m - crop.middle_m) / (REPLACE_AFTER * scan.radius_m)
            return float(max(moved, abs(np.log(VOXEL * scan.scale_m / crop.surface.voxel_m)) / (2 * RESCALE)))

        if self._crop and wear(self._crop) > 1 and self._next_crop:
            self._crop, self._next_crop = self._next_crop.result(), None
        if self._crop is None or wear(self._crop) > 1:
            self._crop = Crop.of(self._whole, middle_m, scan.radius_m, scan.scale_m)
        elif wear(self._crop) > RENEW_AFTER / REPLACE_AFTER and self._next_crop is None:
            self._next_crop = in_background(
                partial(Crop.of, self._whole, middle_m, scan.radius_m, scan.scale_m)
            )
        return self._crop


def _lost(T_expected: Transform, cause: str) -> Registration:
    return Registration(T_expected, False, Code.LOST, f"lost: {cause}")
