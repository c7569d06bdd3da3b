"""One scan, cleaned, with the time of each point if it has them."""

from dataclasses import dataclass

from pcreg_ros.geometry.arrays import Floats, Indices
from pcreg_ros.geometry.voxels import spread_indices
from pcreg_ros.io.messages import NS
from pcreg_ros.io.point_cloud import PointCloud
from pcreg_ros.motion.point_times import PointTimes
from pcreg_ros.motion.velocity import Velocity
from pcreg_ros.registration.cloud import Cloud, valid_rows
from pcreg_ros.registration.prepare import in_metres
from pcreg_ros.registration.settings import CloudSettings

USUAL_PERIOD_NS = NS // 10  # a spinning LiDAR's, until a sensor has shown its own


@dataclass(frozen=True, eq=False)
class Sweep:
    stamp_ns: int
    cloud: Cloud
    rows: Indices  # of the cloud's points in the scan as it came
    offsets_s: Floats | None  # of each, after the stamp
    middle_s: float  # of the sweep, after the stamp

    @classmethod
    def of(
        cls, scan: PointCloud, stamp_ns: int, times: PointTimes | None, settings: CloudSettings
    ) -> "Sweep":
        raw = in_metres(scan.xyz, "the scan", settings.unit_m)
        rows = valid_rows(raw, settings.crop)
        cloud = Cloud.of_rows(raw, rows)
        if times is None:
            return cls(stamp_ns, cloud, rows, None, 0.0)
        return cls(stamp_ns, cloud, rows, times.offsets_s.take(rows), times.middle_s)

    def deskewed(self, velocity: Velocity, after_stamp_s: float = 0.0) -> Cloud:
        """The cloud as it would have been seen at one instant, given the velocity then."""
        if self.offsets_s is None:
            return self.cloud
        offsets_s = self.offsets_s - float(after_stamp_s)  # numpy's own float would widen them
        return self.cloud.bent(velocity.deskew(self.cloud.points, offsets_s, self.cloud.centre_m))

    def thinned(self, most: int) -> "Sweep":
        """With none of the cloud's voxelised forms, so that many can be kept."""
        chosen = spread_indices(len(self.rows), most)
        offsets_s = None if self.offsets_s is None else self.offsets_s.take(chosen)
        cloud = self.cloud.bent(self.cloud.points.take(chosen, 0))
        return Sweep(self.stamp_ns, cloud, self.rows.take(chosen), offsets_s, self.middle_s)

    @property
    def time_s(self) -> float:
        """Of the middle of the sweep, by its sensor's clock."""
        return self.stamp_ns / NS + self.middle_s
