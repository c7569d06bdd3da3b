"""Messages in, results out: all the behaviour that the node and `pcreg bag` share."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pcreg_ros.io import messages
from pcreg_ros.io.files import read_file
from pcreg_ros.io.messages import Edge, frame_name
from pcreg_ros.io.point_cloud import PointCloud
from pcreg_ros.registration.cloud import Cloud
from pcreg_ros.registration.codes import Code
from pcreg_ros.registration.prepare import is_map_for
from pcreg_ros.registration.registrar import Registrar
from pcreg_ros.registration.result import Registration
from pcreg_ros.stream.calibration import report as calibration_file
from pcreg_ros.stream.calibration.calibrator import Calibrator, Estimate
from pcreg_ros.stream.notices import Notice, StreamCode, log
from pcreg_ros.stream.pairing import Pairer, Scan, ScanPair
from pcreg_ros.stream.priors import Priors
from pcreg_ros.stream.settings import StreamSettings
from pcreg_ros.stream.tf.broadcast import Broadcaster
from pcreg_ros.stream.tf.tree import FrameTree

MAP_FRAME = "map"
ASK_FOR_POSE = "give a rough pose on initialpose (RViz's 2D Pose Estimate)"
# Changing one of these makes earlier poses mean something else.
RESETTING = ("mode", "target_file", "source_frame", "target_frame", "invert_tf")


@dataclass(frozen=True)
class Outcome:
    pair: ScanPair
    result: Registration
    source: Cloud
    target: Cloud
    source_unit_m: float
    calibrated: bool = False  # this pair gave a new settled calibration

    def registered(self) -> PointCloud:
        return self.pair.source.cloud.moved(self.result.T_target_source, self.source_unit_m)


class Session:
    def __init__(self, settings: StreamSettings) -> None:
        self.settings = settings
        self.registrar = Registrar(settings.engine)
        self.tree = FrameTree()
        self.pairer = Pairer(settings)
        self.broadcaster = Broadcaster(settings, self.tree)
        self.priors = Priors(self.tree)
        self.calibrator = Calibrator()
        self.malformed = 0
        self._map = _read_map(settings)
        self._loaded_target: tuple[Scan, Cloud] | None = None
        self._measured: tuple[Estimate, Edge] | None = None

    def configure(self, settings: StreamSettings) -> None:
        """Change settings, wholly or, with a ValueError, not at all."""
        old = self.settings
        registrar = self.registrar if settings.engine == old.engine else Registrar(settings.engine)
        if (settings.target_file, settings.target_frame) != (old.target_file, old.target_frame):
            self._map = _read_map(settings)
        self.registrar, self._loaded_target = registrar, None
        self.settings = self.pairer.settings = self.broadcaster.settings = settings
        if any(getattr(settings, name) != getattr(old, name) for name in RESETTING):
            self.reset()

    def reset(self) -> None:
        """Forget the last pose and the calibration."""
        self.priors.forget()
        self.broadcaster.withdraw()
        self.calibrator, self._measured = Calibrator(), None

    def add_cloud(
        self, side: str, message: Any, arrival_ns: int, clock_ns: int, latched: bool = False
    ) -> None:
        if scan := self.read_scan(side, message, arrival_ns, clock_ns, latched):
            self.pairer.add(side, scan)

    def read_scan(
        self, side: str, message: Any, arrival_ns: int, clock_ns: int, latched: bool = False
    ) -> Scan | None:
        try:
            frame = frame_name(getattr(self.settings, f"{side}_frame") or message.header.frame_id)
            if not frame:
                raise ValueError(f"its frame_id is empty; set {side}_frame")
            return Scan(
                messages.read_cloud(message),
                frame,
                messages.stamp_ns(message.header),
                arrival_ns,
                clock_ns,
                latched,
            )
        except ValueError as error:
            self.malformed += 1
            log.warning(Notice(StreamCode.MALFORMED_MESSAGE, f"dropped a {side} cloud: {error}", side))
            return None

    def add_tf(self, message: Any, static: bool) -> None:
        for stamped in message.transforms:
            try:
                edge = messages.read_edge(stamped, static)
            except ValueError as error:
                text = f"ignored the transform of {stamped.child_frame_id}: {error}"
                log.warning(Notice(StreamCode.MALFORMED_MESSAGE, text, stamped.child_frame_id))
                continue
            if not self.broadcaster.is_ours(edge):
                self.tree.add(edge)

    def add_initial_pose(self, message: Any) -> None:
        try:
            T = messages.read_pose(message.pose.pose.position, message.pose.pose.orientation)
        except ValueError as error:
            log.warning(Notice(StreamCode.MALFORMED_MESSAGE, f"ignored initialpose: {error}", "initialpose"))
            return
        frame, base = frame_name(message.header.frame_id), frame_name(self.settings.base_frame)
        self.priors.set_initial_pose(Edge(frame, base, T, messages.stamp_ns(message.header)))

    def take_pairs(self, now_ns: int, flush: bool = False) -> list[ScanPair]:
        return self.pairer.take(now_ns, flush, self._map)

    def process(self, pair: ScanPair, now_ns: int) -> Outcome:
        """Register a pair, and queue its transform on `broadcaster`."""
        self.broadcaster.start_discovery(now_ns)
        source = self.registrar.load(pair.source.cloud.xyz, "source")
        if not self._loaded_target or self._loaded_target[0] is not pair.target:
            self._loaded_target = pair.target, self.registrar.load(pair.target.cloud.xyz, "target")
        target = self._loaded_target[1]
        result = self._register(pair, source, target)
        if result.accepted:
            self.priors.remember(pair, result.T_target_source)
        else:
            log.warning(Notice(result.code, f"rejected, {result.reason}"))
        calibrated = False
        if self.settings.mode == "calibrate":
            calibrated = self._calibrate(pair, result, source if pair.fixed_target else target, now_ns)
        elif result.accepted:
            self._offer(pair, Estimate(result.T_target_source, result.covariance, 1), now_ns, static=False)
        return Outcome(pair, result, source, target, self.settings.engine.source_unit_m, calibrated)

    def report(self) -> dict[str, Any] | None:
        """The settled calibration or, in other modes, the last accepted pose."""
        if not self._measured:
            return None
        estimate, edge = self._measured
        mount_frame = frame_name(self.settings.mount_frame)
        return calibration_file.describe(
            estimate, edge, self.broadcaster.oriented(edge), self.tree, mount_frame
        )

    def _register(self, pair: ScanPair, source: Cloud, target: Cloud) -> Registration:
        if source.radius_m > self.settings.max_radius_m:
            advice = "set source_unit_m and target_unit_m if it is not in metres, or raise max_radius_m"
            return Registration.rejected(
                Code.IMPLAUSIBLE_SIZE,
                f"implausible size: the source is {2 * source.radius_m:.0f} m across; {advice}",
            )
        priors = self.priors.of(pair)
        in_map = pair.fixed_target and is_map_for(target, source)
        if in_map and not priors:
            return Registration.rejected(
                Code.NO_POSE_YET,
                f"no pose yet: the map is {2 * target.radius_m:.3g} m across; {ASK_FOR_POSE}",
            )
        guess = priors.pop(0) if priors and self.settings.mode == "track" else None
        result = self.registrar.register(source, target, guess=guess, candidates=priors)
        if in_map and not result.accepted:
            return replace(result, reason=f"{result.reason}; if the robot is lost, {ASK_FOR_POSE}")
        return result

    def _calibrate(self, pair: ScanPair, result: Registration, watched: Cloud, now_ns: int) -> bool:
        calibrator = self.calibrator
        if not result.accepted:
            calibrator.state = Notice(StreamCode.WAITING_FOR_ACCEPTED_PAIR, "waiting for an accepted pair")
            return False
        fused = calibrator.is_still(self.registrar, pair, watched) and calibrator.add(
            result, self.settings.calibration_pairs
        )
        if fused and calibrator.settled:
            self._offer(pair, calibrator.settled, now_ns, static=True)
        elif not calibrator.settled:
            log.info(Notice(calibrator.state.code, f"calibration is {calibrator.state}"))
        return fused

    def _offer(self, pair: ScanPair, estimate: Estimate, now_ns: int, static: bool) -> None:
        edge = Edge(pair.target.frame, pair.source.frame, estimate.T_target_source, pair.stamp_ns, static)
        self._measured = estimate, edge
        self.broadcaster.offer(edge, now_ns)


def _read_map(settings: StreamSettings) -> Scan | None:
    if not settings.target_file:
        return None
    cloud = read_file(Path(settings.target_file).expanduser())
    return Scan(cloud, frame_name(settings.target_frame) or MAP_FRAME, 0, 0, 0, latched=True)
