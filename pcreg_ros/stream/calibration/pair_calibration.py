"""`calibrate` mode: a rig of two sensors, whose scans come in pairs."""

from pcreg_ros.geometry.arrays import Transform
from pcreg_ros.io.messages import NS
from pcreg_ros.motion.sweep import Sweep
from pcreg_ros.registration.cloud import Cloud
from pcreg_ros.registration.registrar import Registrar
from pcreg_ros.stream.calibration.calibrator import Calibrator
from pcreg_ros.stream.calibration.mountings import Mounting, mounting_of
from pcreg_ros.stream.scans import ScanPair
from pcreg_ros.stream.settings import SOURCE, TARGET
from pcreg_ros.stream.tf.tree import FrameTree


class PairCalibration:
    def __init__(self, registrar: Registrar, tree: FrameTree, min_sweeps: int) -> None:
        self.calibrator = Calibrator(registrar, (TARGET, SOURCE), self._drawn, min_sweeps, eager=True)
        self.last_pair: ScanPair | None = None
        self._tree = tree

    def add(self, pair: ScanPair, source: Sweep, target: Sweep | Cloud) -> None:
        """The target is a cloud if it is fixed."""
        is_new_target = self.last_pair is None or self.last_pair.target is not pair.target
        self.last_pair = pair
        if isinstance(target, Sweep):
            self.calibrator.add(TARGET, target, pair.target.arrival_ns / NS)
        elif is_new_target:
            self.calibrator.add_fixed(TARGET, target)
        self.calibrator.add(SOURCE, source, pair.source.arrival_ns / NS)

    def mounting(self) -> Mounting:
        return mounting_of(self.calibrator, SOURCE)

    def _drawn(self, _target: str, _source: str) -> Transform | None:
        pair = self.last_pair
        return self._tree.latest(pair.target.frame, pair.source.frame, pair.stamp_ns) if pair else None
