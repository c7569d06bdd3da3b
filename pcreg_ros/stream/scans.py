"""Named sensors, and the scans that they give."""

from collections import deque
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from statistics import median

from pcreg_ros.io.messages import NS
from pcreg_ros.io.point_cloud import PointCloud
from pcreg_ros.motion.point_times import PointTimes, point_times
from pcreg_ros.motion.sweep import USUAL_PERIOD_NS, Sweep
from pcreg_ros.registration.settings import CloudSettings

CLOCKS_DIFFER_NS = NS  # more than any sensor's latency
LATE_NS = 5 * NS  # a scan may be this far behind /tf because it queued
EPOCH_2001_NS = 10**9 * NS  # no sensor has been switched on for so long
LAGGED_SCANS = 100
TIMED_SCANS = 8  # enough for a median period that a lost scan or two does not move
OFFSET_SCANS = 3  # enough to outlast a wild stamp, and few enough to follow a clock that jumps
STREAM_SCANS = 3  # a map may be sent twice in quick succession
STREAM_PERIOD_NS = NS // 2  # sensors are faster than this, and updates of a map slower


@dataclass(frozen=True, eq=False)
class Scan:
    cloud: PointCloud
    frame: str
    stamp_ns: int  # 0 if the driver gave none
    arrival_ns: int  # by a clock that never stops or goes back
    clock_ns: int  # the system's ROS time on arrival
    latched: bool = False
    number: int = 0  # among its sensor's scans
    clock_offset_ns: int = 0  # from its sensor's clock to the system's

    @property
    def system_stamp_ns(self) -> int:
        return self.stamp_ns + self.clock_offset_ns if self.stamp_ns else self.clock_ns

    @property
    def end_s(self) -> float:
        """How long after the stamp the last point was measured."""
        return self.times.end_s if self.times else 0.0

    @cached_property
    def times(self) -> PointTimes | None:
        return point_times(self.cloud, self.stamp_ns)

    def sweep(self, settings: CloudSettings, deskew: bool) -> Sweep:
        return Sweep.of(self.cloud, self.stamp_ns or self.clock_ns, self.times if deskew else None, settings)


@dataclass(frozen=True)
class ScanPair:
    source: Scan
    target: Scan
    stamp_ns: int  # for the outputs
    gap_ns: int = 0  # how much later the source is than the target
    fixed_target: bool = False
    by_arrival: bool = False  # and so is the gap


@dataclass(frozen=True)
class Timing:
    stamp_ns: int
    arrival_ns: int


class SensorClock:
    """Many LiDARs stamp by a clock of their own, which counts from power-on or was never set."""

    def __init__(self) -> None:
        self._lags_ns: deque[int] = deque(maxlen=LAGGED_SCANS)

    def offset_ns(self, scan: Scan, newest_tf_ns: int | None, live: bool) -> int:
        """To the clock that /tf is in. A bag played with no /clock is behind in both, and needs none."""
        lag_ns = scan.clock_ns - scan.stamp_ns - round(scan.end_s * NS)
        if not scan.stamp_ns or not scan.clock_ns or abs(lag_ns) < CLOCKS_DIFFER_NS:
            return 0
        if newest_tf_ns is None:
            is_own_clock = live and scan.stamp_ns < EPOCH_2001_NS < scan.clock_ns
        else:
            is_own_clock = 2 * abs(newest_tf_ns - scan.clock_ns) < abs(newest_tf_ns - scan.stamp_ns) - LATE_NS
        if not is_own_clock:
            return 0
        if self._lags_ns and abs(lag_ns - self._lags_ns[-1]) > CLOCKS_DIFFER_NS:
            self._lags_ns.clear()
        self._lags_ns.append(lag_ns)
        return min(self._lags_ns)  # that of the scan that was held up least


class Sensor:
    """One input, and when its last few scans came."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.received = 0
        self.clock = SensorClock()
        self.recent: deque[Scan] = deque(maxlen=2)  # to measure a velocity by
        self._timings: deque[Timing] = deque(maxlen=TIMED_SCANS)

    def record(self, scan: Scan) -> None:
        self._timings.append(Timing(scan.stamp_ns, scan.arrival_ns))
        self.recent.append(scan)
        self.received += 1

    def last_arrival_ns(self) -> int | None:
        return self._timings[-1].arrival_ns if self._timings else None

    def period_ns(self, *, by_arrival: bool) -> float:
        times_ns = [timing.arrival_ns if by_arrival else timing.stamp_ns for timing in self._timings]
        steps_ns = [later - earlier for earlier, later in pairwise(times_ns) if later > earlier]
        return median(steps_ns) if steps_ns else USUAL_PERIOD_NS

    def is_streaming(self) -> bool:
        return self.received >= STREAM_SCANS and self.period_ns(by_arrival=True) < STREAM_PERIOD_NS

    def clock_offsets_ns(self) -> list[int]:
        """How far the latest stamps were ahead of their arrival."""
        return [timing.stamp_ns - timing.arrival_ns for timing in list(self._timings)[-OFFSET_SCANS:]]
