"""Which of two clouds has to be searched for the other."""

from dataclasses import dataclass

import numpy as np

from pcreg_ros.geometry.uncertain import UncertainPose
from pcreg_ros.geometry.voxels import thin
from pcreg_ros.registration.cloud import Cloud
from pcreg_ros.registration.planar import scan_normal
from pcreg_ros.registration.verify.visibility import RangeImage

MAP_RATIO = 1.8  # of the radii
MAP_SCALE_RATIO = 1.5  # a hall is no wider than a scan in it, but has twice the surface
WIDE_RATIO = 4.0  # at this, too few of the network's points fall in the shared part
MAX_RATIO = 400  # beyond this the units differ; a town of 10 km is 150 times as wide as a scan
NEAREST_SHARE = 0.02
FACE_CELLS = 4  # of a cube about a cloud's middle
MIN_CLOSED = 0.9
MAX_SWEEP_HIDDEN = 0.1  # a cloud that hides more of itself from its origin was seen from several places


@dataclass(frozen=True)
class Sides:
    scan: Cloud
    whole: Cloud
    scan_is_source: bool

    @classmethod
    def of_map(cls, source: Cloud, target: Cloud) -> "Sides | None":
        """If one is a map, and much the larger. Planar scans are never searched."""
        if not (source.usable and target.usable):
            return None
        scan, whole = sorted((source, target), key=lambda cloud: cloud.radius_m * cloud.scale_m)
        wider, fuller = whole.radius_m / scan.radius_m, whole.scale_m / scan.scale_m
        unequal = (wider > MAP_RATIO or fuller > MAP_SCALE_RATIO) and wider < MAX_RATIO
        if unequal and _is_map(whole, scan) and scan_normal(scan) is None:
            return cls(scan, whole.without_viewpoint(), scan is source)
        return None

    @classmethod
    def of_part(cls, source: Cloud, target: Cloud) -> "Sides | None":
        """If the smaller is a model of a whole object, and the other a single view."""
        part, scene = sorted((source, target), key=lambda cloud: cloud.radius_m)
        in_reach = part.usable and scene.usable and scene.radius_m < MAX_RATIO * part.radius_m
        if in_reach and _is_closed(part) and not _is_map(scene, part.without_viewpoint()):
            return cls(part.without_viewpoint(), scene, part is source)
        return None

    @property
    def is_wide(self) -> bool:
        return self.whole.radius_m > WIDE_RATIO * self.scan.radius_m

    @property
    def source_and_target(self) -> tuple[Cloud, Cloud]:
        return (self.scan, self.whole) if self.scan_is_source else (self.whole, self.scan)

    def oriented(self, pose: UncertainPose) -> UncertainPose:
        """T_map_scan from T_target_source, or the other way round."""
        return pose if self.scan_is_source else pose.inverse()


def holds_places_like(whole: Cloud, scan: Cloud) -> bool:
    """Whether a sensor could go about in it. A model of something that the sensor looks at is smaller."""
    return whole.scale_m > scan.scale_m and _is_map(whole, scan) and scan_normal(scan) is None


def _is_map(whole: Cloud, scan: Cloud) -> bool:
    """Anything but a single view. A map far above or below its origin only looks like one."""
    if whole.viewpoint is None or whole.viewpoint.hidden_share > MAX_SWEEP_HIDDEN:
        return True
    is_sweep = scan.viewpoint is not None and scan.viewpoint.hidden_share <= MAX_SWEEP_HIDDEN
    is_sweep = is_sweep and bool(np.linalg.norm(scan.centre_m) < scan.radius_m / 2)
    return bool(is_sweep and whole.range_m(NEAREST_SHARE) > scan.radius_m / 2)


def _is_closed(cloud: Cloud) -> bool:
    """Whether it lies all round its own middle, as no view of an object does."""
    points = thin(cloud.points, 4000)
    directions = RangeImage(points, points.mean(0).astype(float), FACE_CELLS).occupied_cells
    return directions >= MIN_CLOSED * 6 * FACE_CELLS**2
