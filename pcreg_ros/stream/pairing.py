"""Which source scan goes with which target scan."""

from itertools import product

from pcreg_ros.io.messages import NS
from pcreg_ros.stream.notices import Notice, StreamCode, log
from pcreg_ros.stream.scans import CLOCKS_DIFFER_NS, Scan, ScanPair, Sensor
from pcreg_ros.stream.settings import StreamSettings

KEEP_NS = 3 * NS // 2  # longer than any sensor's latency, so that a late scan still finds its partner
MAX_WAITING = 48  # a 30 Hz camera's scans for KEEP_NS; it bounds memory in a flood
MAX_WAITING_BYTES, MIN_WAITING = 2**27, 3  # two seconds of a 128-beam LiDAR, but always a few scans
PERIOD_JITTER = 1.05  # sensors exactly half a period apart should not wait on rounding


class Pairer:
    """Pairs two sensors' scans that are each other's nearest in time. Only a fixed target is used twice."""

    def __init__(self, source: Sensor, target: Sensor, settings: StreamSettings) -> None:
        self.source, self.target, self.settings = source, target, settings
        self.map_scan: Scan | None = None  # stands in for the target sensor
        self.by_arrival = False
        self.waiting: dict[Sensor, list[Scan]] = {source: [], target: []}  # in order of arrival
        self._last_target: Scan | None = None

    def add(self, sensor: Sensor, scan: Scan) -> None:
        keep_ns = KEEP_NS + int(self.settings.max_pair_gap_s * NS)
        recent = [old for old in self.waiting[sensor] if scan.arrival_ns - old.arrival_ns <= keep_ns]
        most = min(MAX_WAITING, max(MAX_WAITING_BYTES // (scan.cloud.records.nbytes + 1), MIN_WAITING))
        self.waiting[sensor] = [*recent, scan][-most:]
        if sensor is self.target:
            self._last_target = scan

    def fixed_target(self) -> Scan | None:
        """The map, if there is one: from a file, or the last target if that is kept or latched."""
        if self.map_scan:
            return self.map_scan
        last = self._last_target
        if last is None or self.settings.fixed_target:
            return last
        # A driver may latch its stream, and that must not turn into a map when the sensor dies.
        return last if last.latched and not self.target.is_streaming() else None

    def take(self, now_ns: int, *, flush: bool = False) -> list[ScanPair]:
        """The pairs that no later scan could improve, oldest first. `flush` waits for none."""
        if target := self.fixed_target():
            return [
                ScanPair(source, target, source.system_stamp_ns, fixed_target=True)
                for source in self.take_sources()
            ]
        pairs = []
        while pair := self._next(now_ns, flush):
            self._discard_through(self.source, pair.source)
            self._discard_through(self.target, pair.target)
            pairs.append(pair)
        return pairs

    def take_sources(self) -> list[Scan]:
        """All that wait, for when they need no partner."""
        sources = self.waiting[self.source]
        self.waiting = {self.source: [], self.target: []}
        return sources

    def unmatched_gap_ns(self) -> int | None:
        """How much later the newest unpaired source is stamped than the newest unpaired target."""
        sources, targets = self.waiting[self.source], self.waiting[self.target]
        return sources[-1].stamp_ns - targets[-1].stamp_ns if sources and targets else None

    def _discard_through(self, sensor: Sensor, scan: Scan) -> None:
        waiting = self.waiting[sensor]
        del waiting[: waiting.index(scan) + 1]

    def _next(self, now_ns: int, flush: bool) -> ScanPair | None:
        sources, targets = self.waiting[self.source], self.waiting[self.target]
        if not (sources and targets):
            return None
        automatic = self.settings.pairing == "auto"
        unstamped = sources[-1].stamp_ns == 0 or targets[-1].stamp_ns == 0
        by_arrival = self.settings.pairing == "arrival" or (automatic and unstamped)
        pair = self._nearest(by_arrival=by_arrival)
        if not pair and automatic and abs(self._clock_offset_ns()) > CLOCKS_DIFFER_NS:
            by_arrival = True
            pair = self._nearest(by_arrival=True)
        if not pair or not (flush or self._is_final(pair, now_ns, by_arrival)):
            return None
        if automatic and by_arrival and not self.by_arrival:
            self._warn_of_arrival_pairing(unstamped)
        self.by_arrival = by_arrival
        return pair

    def _nearest(self, *, by_arrival: bool) -> ScanPair | None:
        """The oldest mutually nearest scans within the allowed gap."""

        def gap_ns(source: Scan, target: Scan) -> int:
            return source.arrival_ns - target.arrival_ns if by_arrival else source.stamp_ns - target.stamp_ns

        sources, targets = self.waiting[self.source], self.waiting[self.target]
        for source in sources:
            target = min(targets, key=lambda scan: abs(gap_ns(source, scan)))
            close = abs(gap_ns(source, target)) <= self.settings.max_pair_gap_s * NS
            if close and source is min(sources, key=lambda scan: abs(gap_ns(scan, target))):
                stamp_ns = _system_stamp(source, target) if by_arrival else source.system_stamp_ns
                return ScanPair(source, target, stamp_ns, gap_ns(source, target), by_arrival=by_arrival)
        return None

    def _is_final(self, pair: ScanPair, now_ns: int, by_arrival: bool) -> bool:
        """Only the earlier scan's successor could be nearer, and not if the gap is under half a period."""
        sensor, earlier = (self.source, pair.source) if pair.gap_ns < 0 else (self.target, pair.target)
        successor_came = self.waiting[sensor][-1] is not earlier
        half_period_ns = PERIOD_JITTER * sensor.period_ns(by_arrival=by_arrival) / 2
        waited_ns = now_ns - max(pair.source.arrival_ns, pair.target.arrival_ns)
        overdue = waited_ns > self.settings.max_pair_gap_s * NS
        return successor_came or abs(pair.gap_ns) <= half_period_ns or overdue

    def _clock_offset_ns(self) -> int:
        """How far the source's clock is ahead, at least. One wild stamp does not change it."""
        offsets_ns = product(self.source.clock_offsets_ns(), self.target.clock_offsets_ns())
        return min((source_ns - target_ns for source_ns, target_ns in offsets_ns), key=abs, default=0)

    def _warn_of_arrival_pairing(self, unstamped: bool) -> None:
        if unstamped:
            cause = "a cloud has no stamp"
        else:
            offset_s = self._clock_offset_ns() / NS
            cause = f"the {self.source.name}'s clock is {offset_s:+.3f} s off the {self.target.name}'s"
        remedy = "set the drivers to stamp with host time, or synchronise them"
        log.warning(Notice(StreamCode.PAIRING_BY_ARRIVAL, f"pairing by arrival: {cause}; {remedy}"))


def _system_stamp(source: Scan, target: Scan) -> int:
    """A sensor's stamp if it is in the system's clock, else the time of arrival in that clock."""
    for scan in (source, target):
        if scan.stamp_ns and abs(scan.system_stamp_ns - scan.clock_ns) < CLOCKS_DIFFER_NS:
            return scan.system_stamp_ns
    return source.clock_ns
