"""One sensor of a bag by itself: odometry, given as each scan's step from the last one that was placed."""

from dataclasses import replace

from pcreg_ros.motion.odometry import Odometry
from pcreg_ros.motion.placement import Placement
from pcreg_ros.motion.sweep import Sweep
from pcreg_ros.registration.codes import Code
from pcreg_ros.registration.registrar import Registrar
from pcreg_ros.registration.result import Registration
from pcreg_ros.stream.events import PairRegistered
from pcreg_ros.stream.link import implausible_size
from pcreg_ros.stream.scans import Scan, ScanPair
from pcreg_ros.stream.settings import StreamSettings
from pcreg_ros.stream.tf.tree import FrameTree
from pcreg_ros.stream.tf.wheel_odometry import velocity_on_tf

LOST = "lost: nothing ties this scan to those before the break; pcreg map can join the two"


class Steps:
    """The accepted steps chain into one trajectory, so none is accepted once the way is lost."""

    def __init__(self, registrar: Registrar, settings: StreamSettings, tree: FrameTree) -> None:
        self._odometry, self._settings, self._tree = Odometry(registrar), settings, tree
        self._scans: dict[Sweep, Scan] = {}  # that odometry has not answered yet
        self._last: tuple[Scan, Sweep] | None = None
        self.lost = False

    def add(self, scan: Scan) -> list[PairRegistered]:
        sweep = scan.sweep(self._settings.engine.source, self._settings.deskew)
        if refusal := implausible_size(sweep.cloud, self._settings):
            return [self._event(scan, Placement(sweep, refusal))]
        self._scans[sweep] = scan
        hint = velocity_on_tf(self._tree, scan.frame, scan.system_stamp_ns, sweep.middle_s)
        events = []
        for placement in self._odometry.add(sweep, hint):
            own = self._scans.pop(placement.sweep)
            if placement.pose and placement.pose.track > 0:
                self.lost, placement = True, replace(placement, result=Registration.rejected(Code.LOST, LOST))
            if self._last or not placement.result.accepted:
                events.append(self._event(own, placement))
            if placement.result.accepted:
                self._last = own, placement.sweep
        return events

    def _event(self, scan: Scan, placement: Placement) -> PairRegistered:
        before, before_sweep = self._last or (scan, placement.sweep)
        moving = None if placement.sweep.offsets_s is None else placement.velocity
        pair, unit_m = ScanPair(scan, before, placement.sweep.stamp_ns), self._settings.engine.source_unit_m
        return PairRegistered(
            pair, placement.result, placement.sweep.cloud, before_sweep.cloud, unit_m, moving
        )
