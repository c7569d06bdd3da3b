"""Which source cloud goes with which target cloud."""

from collections import deque
from dataclasses import dataclass
from itertools import pairwise, product
from statistics import median

from pcreg_ros.io.messages import NS
from pcreg_ros.io.point_cloud import PointCloud
from pcreg_ros.stream.notices import Notice, StreamCode, log
from pcreg_ros.stream.settings import StreamSettings

CLOCKS_DIFFER_NS = NS  # more than any sensor's latency
KEEP_NS = 3 * NS // 2
MAX_WAITING = 48
USUAL_PERIOD_NS = NS // 10
JITTER = 1.05


@dataclass(frozen=True, eq=False)
class Scan:
    cloud: PointCloud
    frame: str
    stamp_ns: int
    arrival_ns: int  # by a clock that never stops or goes back
    clock_ns: int  # the system's ROS time on arrival
    latched: bool = False


@dataclass(frozen=True)
class ScanPair:
    source: Scan
    target: Scan
    stamp_ns: int  # for the outputs
    gap_ns: int = 0
    fixed_target: bool = False


class Inlet:
    """One input's unpaired scans, in order of arrival, and its recent timing."""

    def __init__(self) -> None:
        self.waiting: list[Scan] = []
        self.times_ns: deque[tuple[int, int]] = deque(maxlen=8)  # stamp, arrival
        self.received = 0

    def add(self, scan: Scan, keep_ns: int) -> None:
        recent = [
            old for old in self.waiting[1 - MAX_WAITING :] if scan.arrival_ns - old.arrival_ns <= keep_ns
        ]
        self.waiting = [*recent, scan]
        self.times_ns.append((scan.stamp_ns, scan.arrival_ns))
        self.received += 1

    def period_ns(self, by_arrival: bool) -> float:
        steps = [
            b[by_arrival] - a[by_arrival] for a, b in pairwise(self.times_ns) if b[by_arrival] > a[by_arrival]
        ]
        return median(steps) if steps else USUAL_PERIOD_NS

    def offsets_ns(self) -> list[int]:
        return [stamp - arrival for stamp, arrival in list(self.times_ns)[-3:]]

    def consume(self, scan: Scan) -> None:
        del self.waiting[: self.waiting.index(scan) + 1]


class Pairer:
    """Pairs scans that are each other's nearest in time. Only a fixed target is used twice."""

    def __init__(self, settings: StreamSettings) -> None:
        self.settings = settings
        self.source, self.target = Inlet(), Inlet()
        self.by_arrival = False
        self._last_target: Scan | None = None

    def add(self, side: str, scan: Scan) -> None:
        keep_ns = KEEP_NS + int(self.settings.max_pair_gap_s * NS)
        (self.source if side == "source" else self.target).add(scan, keep_ns)
        if side == "target":
            self._last_target = scan

    def clock_offset_ns(self) -> int:
        """How far the source's clock is ahead, at least. One wild stamp does not change it."""
        return min(
            (a - b for a, b in product(self.source.offsets_ns(), self.target.offsets_ns())),
            key=abs,
            default=0,
        )

    def fixed_target(self) -> Scan | None:
        """The last target, if it is a map: latched, and not streaming."""
        target = self._last_target
        # A driver may latch its stream, and that must not turn into a map when the sensor dies.
        streams = len(self.target.times_ns) >= 3 and self.target.period_ns(by_arrival=True) < NS / 2
        return target if target and (self.settings.fixed_target or (target.latched and not streams)) else None

    def take(self, now_ns: int, flush: bool = False, map_scan: Scan | None = None) -> list[ScanPair]:
        """The pairs that no later scan could improve, oldest first. `flush` waits for none."""
        if target := map_scan or self.fixed_target():
            sources, self.source.waiting, self.target.waiting = self.source.waiting, [], []
            return [ScanPair(s, target, s.stamp_ns or s.clock_ns, fixed_target=True) for s in sources]
        pairs = []
        while pair := self._next(now_ns, flush):
            self.source.consume(pair.source)
            self.target.consume(pair.target)
            pairs.append(pair)
        return pairs

    def _next(self, now_ns: int, flush: bool) -> ScanPair | None:
        if not (self.source.waiting and self.target.waiting):
            return None
        mode = self.settings.pairing
        unstamped = not (self.source.waiting[-1].stamp_ns and self.target.waiting[-1].stamp_ns)
        by_arrival = mode == "arrival" or (mode == "auto" and unstamped)
        nearest = self._nearest(by_arrival)
        if not nearest and mode == "auto" and abs(self.clock_offset_ns()) > CLOCKS_DIFFER_NS:
            by_arrival, nearest = True, self._nearest(True)
        if not nearest:
            return None
        source, target, gap_ns = nearest
        early, inlet = (source, self.source) if gap_ns < 0 else (target, self.target)
        # Only the successor of the earlier scan could be nearer, and not if the gap is under half a period.
        settled = inlet.waiting[-1] is not early or 2 * abs(gap_ns) <= JITTER * inlet.period_ns(by_arrival)
        overdue = now_ns - max(source.arrival_ns, target.arrival_ns) > self.settings.max_pair_gap_s * NS
        if not (settled or overdue or flush):
            return None
        if by_arrival and not self.by_arrival and mode == "auto":
            cause = (
                "a cloud has no stamp"
                if unstamped
                else f"the source's clock is {self.clock_offset_ns() / NS:+.3f} s off the target's"
            )
            remedy = "set the drivers to stamp with host time, or synchronise them"
            log.warning(Notice(StreamCode.PAIRING_BY_ARRIVAL, f"pairing by arrival: {cause}; {remedy}"))
        self.by_arrival = by_arrival
        return ScanPair(
            source, target, _system_stamp(source, target) if by_arrival else source.stamp_ns, gap_ns
        )

    def _nearest(self, by_arrival: bool) -> tuple[Scan, Scan, int] | None:
        """The oldest mutually nearest scans within the allowed gap."""

        def gap_ns(source: Scan, target: Scan) -> int:
            return source.arrival_ns - target.arrival_ns if by_arrival else source.stamp_ns - target.stamp_ns

        for source in self.source.waiting:
            target = min(self.target.waiting, key=lambda scan: abs(gap_ns(source, scan)))
            close = abs(gap_ns(source, target)) <= self.settings.max_pair_gap_s * NS
            if close and source is min(self.source.waiting, key=lambda scan: abs(gap_ns(scan, target))):
                return source, target, gap_ns(source, target)
        return None


def _system_stamp(source: Scan, target: Scan) -> int:
    """A sensor's stamp if it is in the system's clock, else the time of arrival in that clock."""
    trusted = (
        s.stamp_ns for s in (source, target) if s.stamp_ns and abs(s.stamp_ns - s.clock_ns) < CLOCKS_DIFFER_NS
    )
    return next(trusted, source.clock_ns)
