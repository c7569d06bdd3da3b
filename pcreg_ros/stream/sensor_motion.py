"""How one sensor moves: by the odometry on /tf if there is some, and otherwise by its own scans."""

from dataclasses import dataclass

from pcreg_ros.io.messages import NS
from pcreg_ros.motion.odometry import Odometry
from pcreg_ros.motion.placement import Placement
from pcreg_ros.motion.sweep import Sweep
from pcreg_ros.motion.velocity import Velocity
from pcreg_ros.registration.registrar import Registrar
from pcreg_ros.registration.settings import CloudSettings
from pcreg_ros.runtime.recent import recall
from pcreg_ros.stream.scans import Scan, Sensor
from pcreg_ros.stream.tf.tree import FrameTree
from pcreg_ros.stream.tf.wheel_odometry import velocity_on_tf

KEPT_SCANS = 3  # one, and those on either side of it
MAX_COAST_NS = NS // 2  # for how long a velocity stands in for a scan that odometry rejects


@dataclass
class Entry:
    sweep: Sweep
    placement: Placement | None = None


class SensorMotion:
    """Odometry runs only on the scans whose motion is asked for."""

    def __init__(
        self, sensor: Sensor, tree: FrameTree, registrar: Registrar, settings: CloudSettings, deskew: bool
    ) -> None:
        self._sensor, self._tree, self._settings, self._deskew = sensor, tree, settings, deskew
        self.trusts_tf = True
        self._odometry = Odometry(registrar)
        self._entries: dict[Scan, Entry] = {}
        self._last_fed: Scan | None = None
        self._last_placed: Placement | None = None

    def sweep(self, scan: Scan) -> Sweep:
        return self._entry(scan).sweep

    def on_tf(self, scan: Scan) -> Velocity | None:
        if not self.trusts_tf:
            return None
        return velocity_on_tf(self._tree, scan.frame, scan.system_stamp_ns, self.sweep(scan).middle_s)

    def velocity(self, scan: Scan) -> Velocity | None:
        """At the scan's stamp, if it is known."""
        if velocity := self.on_tf(scan):
            return velocity
        self.placement(scan)
        last = self._last_placed
        if last is None or last.velocity is None:
            return None
        age_ns = self.sweep(scan).stamp_ns - last.sweep.stamp_ns
        return last.velocity.aged(age_ns / NS) if abs(age_ns) <= MAX_COAST_NS else None

    def awaits_next_scan(self, scan: Scan) -> bool:
        """Whether that is all that its velocity lacks."""
        return self.velocity(scan) is None and self._entry(scan).placement is None and self._last_fed is scan

    def placement(self, scan: Scan) -> Placement | None:
        """By the sensor's own scans. None until the next scan, if this one begins a track."""
        entry, recent = self._entry(scan), self._sensor.recent
        if self._last_fed is None and scan is recent[-1] and len(recent) > 1:
            self._feed(recent[-2])
        self._feed(scan)
        if entry.placement is None:
            self._feed(recent[-1])
        return entry.placement

    def _feed(self, scan: Scan) -> None:
        entry = self._entry(scan)
        if self._last_fed and self._last_fed.number >= scan.number:
            return
        self._last_fed = scan
        for placement in self._odometry.add(entry.sweep, self.on_tf(scan)):
            if placement.pose:
                self._last_placed = placement
            for other in self._entries.values():
                if other.sweep is placement.sweep:
                    other.placement = placement

    def _entry(self, scan: Scan) -> Entry:
        return recall(
            self._entries, scan, lambda: Entry(scan.sweep(self._settings, self._deskew)), KEPT_SCANS
        )
