"""When each point of a sweep was measured. Drivers differ in the field's name, unit and origin."""

from dataclasses import dataclass

import numpy as np

from pcreg_ros.geometry.arrays import Floats
from pcreg_ros.geometry.voxels import spread_indices
from pcreg_ros.io.messages import NS
from pcreg_ros.io.point_cloud import PointCloud

FIELDS = ("t", "time", "timestamp", "time_stamp", "offset_time", "timestamps", "time_offset")
UNITS_S = (1.0, 1e-3, 1e-6, 1e-9)
# The two are a thousand apart, so that only one unit fits.
MIN_SWEEP_S, MAX_SWEEP_S = 0.0006, 0.6
NEAR_STAMP_S = 1.0  # times further than this from the stamp are by another clock
SAMPLES = 512
STRAYS = 4  # of the samples, at either end


@dataclass(frozen=True)
class PointTimes:
    """In seconds after the header's stamp."""

    offsets_s: Floats
    start_s: float
    end_s: float
    own_stamp_ns: int = 0  # of the first point, if the times are absolute and by another clock

    @property
    def middle_s(self) -> float:
        return (self.start_s + self.end_s) / 2


def point_times(cloud: PointCloud, stamp_ns: int) -> PointTimes | None:
    """None unless a field spans one sweep, in some unit."""
    for name in FIELDS:
        if name in cloud.names and not cloud.records.dtype[name].shape:
            with np.errstate(all="ignore"):
                if times := _read(cloud, name, stamp_ns):
                    return times
    return None


def _read(cloud: PointCloud, name: str, stamp_ns: int) -> PointTimes | None:
    values = cloud.records[name]
    chosen = spread_indices(len(values), SAMPLES)
    reach = np.abs(cloud.xyz[chosen]).sum(1)
    some = values[chosen][(reach > 0) & (reach < np.inf)].astype(float)  # a missed ray may have no time
    some = np.sort(some[np.isfinite(some)])
    if len(some) < 4 * STRAYS:
        return None
    first, last = some[STRAYS], some[-1 - STRAYS]
    margin = (last - first) * (STRAYS + 1) / (len(some) - 1 - 2 * STRAYS)
    unit_s = next((unit for unit in UNITS_S if MIN_SWEEP_S <= (last - first) * unit < MAX_SWEEP_S), None)
    if unit_s is None:
        return None
    low, high = first - 4 * margin, last + 4 * margin
    every = values.astype(float)
    sane = (every >= low) & (every <= high)
    start, end = every.min(where=sane, initial=high), every.max(where=sane, initial=low)
    origin, own_stamp_ns = start, 0
    if abs(start * unit_s) < NEAR_STAMP_S:
        origin = 0.0
    elif abs(start * unit_s - stamp_ns / NS) < NEAR_STAMP_S:
        origin = stamp_ns / NS / unit_s
    else:  # every driver that writes absolute times stamps the start of the sweep
        own_stamp_ns = int(start * unit_s * NS)
    offsets_s = ((np.where(sane, every, (start + end) / 2) - origin) * unit_s).astype(np.float32)
    return PointTimes(offsets_s, (start - origin) * unit_s, (end - origin) * unit_s, own_stamp_ns)
