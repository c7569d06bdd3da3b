"""A recording made into a map. It is read twice, so that no scan has to be kept."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import median

import numpy as np

from pcreg_ros.geometry.transforms import apply, pose_error
from pcreg_ros.io.point_cloud import PointCloud
from pcreg_ros.motion.dense_map import DenseMap
from pcreg_ros.motion.mapper import Mapper, PlacedScan, Survey
from pcreg_ros.registration.registrar import Registrar
from pcreg_ros.stream.notices import Notice, StreamCode, log
from pcreg_ros.stream.recordings import Recording
from pcreg_ros.stream.settings import StreamSettings
from pcreg_ros.stream.tf.wheel_odometry import velocity_on_tf

VOXEL = 0.08  # in scales: finer than the engine looks
ROUND_VOXELS_M = np.outer(10.0 ** np.arange(-4, 1), (1, 2, 5)).ravel()
NEW_VIEW = 0.4  # in scales
NEW_VIEW_DEG = 10.0
MAX_SKIPPED = 10  # a scanner whose pattern never repeats sees more even when it is still
INTENSITIES = ("intensity", "reflectivity", "i", "scalar_Intensity")


@dataclass(frozen=True)
class MapMaker:
    recording: Recording
    settings: StreamSettings

    def survey(self, on_scan: Callable[[int], object]) -> Survey:
        """`on_scan` is told how many loops are closed so far."""
        mapper = Mapper(Registrar(self.settings.engine))
        for number, read in enumerate(self.recording):
            try:
                scan = read()
            except ValueError as error:
                log.warning(
                    Notice(StreamCode.MALFORMED_MESSAGE, f"left out scan {number}: {error}", str(number))
                )
                continue
            sweep = scan.sweep(self.settings.engine.source, self.settings.deskew)
            if sweep.cloud.radius_m > self.settings.max_radius_m:
                raise ValueError(
                    f"scan {number} is {2 * sweep.cloud.radius_m:.0f} m across; "
                    "set --source-unit-m if it is not in metres, or raise --max-radius-m"
                )
            mapper.add(
                number,
                sweep,
                velocity_on_tf(self.recording.tree, scan.frame, scan.system_stamp_ns, sweep.middle_s),
            )
            on_scan(mapper.loops)
        return mapper.finish()

    def merge(self, survey: Survey, voxel_m: float, on_scan: Callable[[], object]) -> PointCloud:
        dense, wanted = DenseMap(voxel_m), {placed.number: placed for placed in _new_views(survey.scans)}
        for number, read in enumerate(self.recording):
            if placed := wanted.get(number):
                scan = read()
                sweep = scan.sweep(self.settings.engine.source, self.settings.deskew)
                cloud = sweep.deskewed(placed.velocity)
                field = next((name for name in INTENSITIES if name in scan.cloud.names), None)
                points = apply(placed.T, cloud.sensor_points)
                intensities = scan.cloud.column(field)[sweep.rows] if field else None
                dense.add(points, intensities)
            on_scan()
        return dense.cloud()


def usual_voxel_m(survey: Survey) -> float:
    wanted_m = VOXEL * median(scan.scale_m for scan in survey.scans)
    return float(ROUND_VOXELS_M[np.abs(np.log(ROUND_VOXELS_M / wanted_m)).argmin()])


def _new_views(scans: list[PlacedScan]) -> Iterator[PlacedScan]:
    last = None
    for scan in scans:
        if last:
            turn_deg, shift_m = pose_error(scan.T, last.T)
            if (
                turn_deg < NEW_VIEW_DEG
                and shift_m < NEW_VIEW * scan.scale_m
                and scan.number - last.number <= MAX_SKIPPED
            ):
                continue
        last = scan
        yield scan
