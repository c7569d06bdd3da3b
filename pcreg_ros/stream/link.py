"""One sensor registered to another, pair after pair."""

from dataclasses import dataclass, replace
from typing import Any

from pcreg_ros.io.messages import Edge, frame_name
from pcreg_ros.registration.cloud import Cloud
from pcreg_ros.registration.codes import Code
from pcreg_ros.registration.prepare import is_map_for
from pcreg_ros.registration.registrar import Registrar
from pcreg_ros.registration.result import Registration
from pcreg_ros.stream.calibration import report
from pcreg_ros.stream.calibration.calibrator import Calibrator, Estimate
from pcreg_ros.stream.events import PairRegistered
from pcreg_ros.stream.notices import Notice, log
from pcreg_ros.stream.pairing import Pairer
from pcreg_ros.stream.prediction import Predictor
from pcreg_ros.stream.scans import Scan, ScanPair
from pcreg_ros.stream.settings import StreamSettings
from pcreg_ros.stream.tf.broadcast import Broadcaster
from pcreg_ros.stream.tf.tree import FrameTree

ASK_FOR_POSE = "give a rough pose on initialpose (RViz's 2D Pose Estimate)"


@dataclass(frozen=True)
class Measurement:
    estimate: Estimate
    edge: Edge  # target -> source


@dataclass(frozen=True)
class LoadedTarget:
    """Kept so that a map is cleaned and voxelised once."""

    scan: Scan
    cloud: Cloud


class Link:
    """All that a session remembers about one source and one target."""

    def __init__(self, pairer: Pairer, tree: FrameTree, settings: StreamSettings) -> None:
        self.pairer = pairer
        self.predictor = Predictor(tree)
        self.calibrator = Calibrator()
        self.broadcaster = Broadcaster(settings, tree)
        self.measurement: Measurement | None = None  # the settled calibration, or the last accepted pose
        self.unsaved_calibration = False
        self._tree, self._settings = tree, settings
        self._loaded_target: LoadedTarget | None = None

    def configure(self, settings: StreamSettings) -> None:
        self._settings = self.pairer.settings = self.broadcaster.settings = settings
        self._loaded_target = None

    def reset(self) -> None:
        self.predictor.forget()
        self.broadcaster.withdraw()
        self.calibrator = Calibrator()
        self.measurement = None
        self.unsaved_calibration = False

    def register(self, registrar: Registrar, pair: ScanPair, now_ns: int) -> PairRegistered:
        """Register a pair, and queue its transform on `broadcaster`."""
        self.broadcaster.start_discovery(now_ns)
        source = registrar.load(pair.source.cloud.xyz, "source")
        target = self._load_target(registrar, pair.target)
        result = self._find_pose(registrar, pair, source, target)
        if result.accepted:
            self.predictor.remember(pair, result.T_target_source)
        else:
            log.warning(Notice(result.code, f"rejected, {result.reason}"))
        if self._settings.mode == "calibrate":
            on_the_rig = source if pair.fixed_target else target  # a map stands still whatever the rig does
            self._calibrate(registrar, pair, result, on_the_rig, now_ns)
        elif result.accepted:
            estimate = Estimate(result.T_target_source, result.covariance, pairs=1)
            self._offer(pair, estimate, now_ns, static=False)
        return PairRegistered(pair, result, source, target, self._settings.engine.source.unit_m)

    def describe(self) -> dict[str, Any] | None:
        """The measurement as a calibration file holds it."""
        if self.measurement is None:
            return None
        estimate, edge = self.measurement.estimate, self.measurement.edge
        mount_frame = frame_name(self._settings.mount_frame)
        return report.describe(estimate, edge, self.broadcaster.oriented(edge), self._tree, mount_frame)

    def _load_target(self, registrar: Registrar, scan: Scan) -> Cloud:
        if self._loaded_target is None or self._loaded_target.scan is not scan:
            self._loaded_target = LoadedTarget(scan, registrar.load(scan.cloud.xyz, "target"))
        return self._loaded_target.cloud

    def _find_pose(self, registrar: Registrar, pair: ScanPair, source: Cloud, target: Cloud) -> Registration:
        if source.radius_m > self._settings.max_radius_m:
            advice = "set source_unit_m and target_unit_m if it is not in metres, or raise max_radius_m"
            reason = f"implausible size: the source is {2 * source.radius_m:.0f} m across; {advice}"
            return Registration.rejected(Code.IMPLAUSIBLE_SIZE, reason)
        priors = self.predictor.priors(pair)
        in_map = pair.fixed_target and is_map_for(target, source)
        if in_map and not priors:
            reason = f"no pose yet: the map is {2 * target.radius_m:.3g} m across; {ASK_FOR_POSE}"
            return Registration.rejected(Code.NO_POSE_YET, reason)
        if priors and self._settings.mode == "track":
            result = registrar.register(source, target, guess=priors[0], candidates=priors[1:])
        else:
            result = registrar.register(source, target, candidates=priors)
        if in_map and not result.accepted:
            return replace(result, reason=f"{result.reason}; if the robot is lost, {ASK_FOR_POSE}")
        return result

    def _calibrate(
        self, registrar: Registrar, pair: ScanPair, result: Registration, on_the_rig: Cloud, now_ns: int
    ) -> None:
        calibrator, updated = self.calibrator, None
        if not result.accepted:
            calibrator.skip_rejected_pair()
            return
        if calibrator.is_still(registrar, pair, on_the_rig):
            updated = calibrator.add(result, self._settings.calibration_pairs)
        if updated:
            self._offer(pair, updated, now_ns, static=True)
            self.unsaved_calibration = True
        elif not calibrator.settled:
            log.info(Notice(calibrator.state.code, f"calibration is {calibrator.state}"))

    def _offer(self, pair: ScanPair, estimate: Estimate, now_ns: int, *, static: bool) -> None:
        edge = Edge(pair.target.frame, pair.source.frame, estimate.T_target_source, pair.stamp_ns, static)
        self.measurement = Measurement(estimate, edge)
        self.broadcaster.offer(edge, now_ns)
