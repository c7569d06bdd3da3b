"""One sensor registered to another, pair after pair."""

from dataclasses import dataclass, replace
from typing import Any

from pcreg_ros.geometry.uncertain import UncertainPose
from pcreg_ros.io.messages import Edge, frame_name
from pcreg_ros.registration.cloud import Cloud
from pcreg_ros.registration.codes import Code
from pcreg_ros.registration.maps.sides import holds_places_like
from pcreg_ros.registration.registrar import Registrar
from pcreg_ros.registration.result import Registration
from pcreg_ros.runtime.workers import Workers
from pcreg_ros.stream.calibration import report
from pcreg_ros.stream.calibration.joints import JointFinder
from pcreg_ros.stream.calibration.mountings import Mounting, is_worth_an_update
from pcreg_ros.stream.calibration.pair_calibration import PairCalibration
from pcreg_ros.stream.calibration.report import Measurement
from pcreg_ros.stream.events import PairRegistered
from pcreg_ros.stream.localiser import Localiser
from pcreg_ros.stream.notices import Notice, log
from pcreg_ros.stream.pairing import Pairer
from pcreg_ros.stream.prediction import Moment, Predictor
from pcreg_ros.stream.scans import Scan, ScanPair
from pcreg_ros.stream.sensor_motion import SensorMotion
from pcreg_ros.stream.settings import StreamSettings
from pcreg_ros.stream.steadying import SteadyPair, SteadyScan, instant_after_target_s, motion_matters, steady
from pcreg_ros.stream.tf.broadcast import Broadcaster
from pcreg_ros.stream.tf.tree import FrameTree

MAX_UNMEASURED_S = 0.01  # between two clouds: in this a car moves 10 cm


@dataclass(frozen=True)
class LoadedTarget:
    """Kept so that a map is cleaned and voxelised once."""

    scan: Scan
    cloud: Cloud


class Link:
    """All that a session remembers about one source and one target."""

    def __init__(
        self, pairer: Pairer, tree: FrameTree, registrar: Registrar, settings: StreamSettings, live: bool
    ) -> None:
        self.pairer = pairer
        self.predictor = Predictor(tree)
        self.broadcaster = Broadcaster(settings, tree)
        self.measurement: Measurement | None = None  # the settled calibration, or the last accepted pose
        self.unsaved_calibration = False
        self._tree, self._live, self._settings = tree, live, settings
        self._localiser: Localiser | None = None
        self._start_afresh(registrar, settings)
        self.reset()

    def configure(self, registrar: Registrar, settings: StreamSettings) -> None:
        if registrar is not self._registrar or settings.deskew != self._settings.deskew:
            self._start_afresh(registrar, settings)
        self._settings = self.pairer.settings = self.broadcaster.settings = settings
        self._calibration.calibrator.registrar = registrar
        self._calibration.calibrator.min_sweeps = settings.calibration_pairs

    def _start_afresh(self, registrar: Registrar, settings: StreamSettings) -> None:
        """Without any cloud that was prepared under other settings."""
        self._registrar, self._settings = registrar, settings
        self._loaded_target: LoadedTarget | None = None
        self._source_motion, self._target_motion = (
            SensorMotion(sensor, self._tree, registrar, cloud, settings.deskew)
            for sensor, cloud in (
                (self.pairer.source, settings.engine.source),
                (self.pairer.target, settings.engine.target),
            )
        )

    def reset(self) -> None:
        self.predictor.forget()
        self._localiser = None
        self.broadcaster.withdraw()
        self._calibration = PairCalibration(self._registrar, self._tree, self._settings.calibration_pairs)
        self.measurement = None
        self.unsaved_calibration = False

    def awaits_next_scan(self, pair: ScanPair) -> bool:
        """Whether a sensor's motion matters to a pair, and only a further scan can tell it."""
        sides = [(self._source_motion, pair.source, 0.0)]
        if not pair.fixed_target:
            sides.append((self._target_motion, pair.target, instant_after_target_s(pair)))
        # This is the first use of a pair's sweeps, so both are cleaned here, side by side.
        sweeps = Workers(self._settings.engine.threads).map(lambda side: side[0].sweep(side[1]), sides)
        return any(
            motion_matters(sweep, gap_s) and motion.awaits_next_scan(scan)
            for sweep, (motion, scan, gap_s) in zip(sweeps, sides, strict=True)
        )

    def register(self, pair: ScanPair, now_ns: int) -> PairRegistered:
        """Register a pair, and queue its transform on `broadcaster`."""
        self.broadcaster.start_discovery(now_ns)
        self._source_motion.trusts_tf = self.predictor.trusts_tf
        steady_pair = self._steady(pair)
        result = self._refusal(pair, steady_pair) or self._find_pose(pair, steady_pair)
        if not result.accepted:
            self.predictor.count_rejection()
            log.warning(Notice(result.code, f"rejected, {result.reason}"))
        if self._settings.mode != "calibrate":
            self.offer(pair, result, now_ns)
        elif result.code is not Code.IMPLAUSIBLE_SIZE:
            self._calibrate(pair, now_ns)
        unit_m, velocity = self._settings.engine.source.unit_m, steady_pair.source.velocity
        source, target = steady_pair.source.cloud, steady_pair.target_at_instant()
        return PairRegistered(pair, result, source, target, unit_m, velocity, self._base_pose(pair, result))

    def offer(self, pair: ScanPair, result: Registration, now_ns: int) -> None:
        if result.accepted:
            self._offer(pair, result.pose, 1, now_ns, static=False)

    def describe(self) -> dict[str, Any] | None:
        """The measurement as a calibration file holds it."""
        if self.measurement is None:
            return None
        edge = self.measurement.edge
        find = JointFinder(
            self._tree, edge.parent, edge.stamp_ns, {edge.child: frame_name(self._settings.mount_frame)}
        )
        joint = find({edge.child: edge.T_parent_child}).get(edge.child)
        return report.describe(self.measurement, self.broadcaster.oriented(edge), self._tree, joint)

    def mounting(self) -> Mounting:
        return self._calibration.mounting()

    def finish_calibration(self, now_ns: int) -> None:
        """No more pairs will come."""
        self._calibration.calibrator.finish()
        self._offer_calibration(now_ns)

    def fixed_cloud(self, scan: Scan) -> Cloud:
        if self._loaded_target is None or self._loaded_target.scan is not scan:
            self._loaded_target = LoadedTarget(scan, self._registrar.load(scan.cloud.xyz, "target"))
        return self._loaded_target.cloud

    def _base_pose(self, pair: ScanPair, result: Registration) -> UncertainPose | None:
        if not (pair.fixed_target and result.accepted):
            return None
        T_source_base = self._tree.latest(
            pair.source.frame, frame_name(self._settings.base_frame), pair.stamp_ns
        )
        return None if T_source_base is None else result.pose @ UncertainPose.exact(T_source_base)

    def _steady(self, pair: ScanPair) -> SteadyPair:
        source = steady(self._source_motion, pair.source)
        if not pair.fixed_target:
            return SteadyPair(
                source,
                steady(self._target_motion, pair.target, instant_after_target_s(pair), pair.by_arrival),
            )
        return SteadyPair(source, SteadyScan.fixed(self.fixed_cloud(pair.target)))

    def _refusal(self, pair: ScanPair, steady_pair: SteadyPair) -> Registration | None:
        if refusal := implausible_size(steady_pair.source.cloud, self._settings):
            return refusal
        # A lone pair is taken for a still one, with a covariance that allows for any motion.
        source, target, gap_s = steady_pair.source, steady_pair.target, abs(instant_after_target_s(pair))
        if (
            target.is_unmeasured
            and gap_s > MAX_UNMEASURED_S
            and not self._target_motion.awaits_next_scan(pair.target)
        ):
            cause = (
                f"the clouds are {1e3 * gap_s:.0f} ms apart, and the target's scans do not show how it moved"
            )
        elif source.is_unmeasured and target.velocity is not None:
            cause = "the target moves, and the source's scans do not show how to deskew them"
        else:
            return None
        return Registration.rejected(Code.UNKNOWN_MOTION, f"unknown motion: {cause}; publish odometry on /tf")

    def _find_pose(self, pair: ScanPair, steady_pair: SteadyPair) -> Registration:
        source, moment = steady_pair.source.cloud, self._moment(pair, steady_pair)
        localiser = self._localiser_for(pair, source)
        if self.predictor.adopt_initial_pose(pair, moment, source.scale_m) and localiser:
            localiser.reset()
        prior = self.predictor.prior(pair, moment)
        if localiser:
            result = steady_pair.at_instant(localiser.place(source, moment, prior))
        else:
            result = steady_pair.at_instant(self._register(pair, steady_pair, prior))
        if result.accepted:
            self.predictor.remember(pair, moment, result.pose)
        return result

    def _register(self, pair: ScanPair, steady_pair: SteadyPair, prior: UncertainPose | None) -> Registration:
        clouds = steady_pair.source.cloud, steady_pair.target.cloud
        likely = [T for T in (prior.T if prior else None, self.predictor.from_tree(pair)) if T is not None]
        likely = [steady_pair.between_clouds(T) for T in likely]
        if not (likely and self._settings.mode == "track"):
            return self._registrar.register(*clouds, candidates=likely)
        covariance = (steady_pair.target.travel @ prior).covariance if prior else None
        return self._registrar.register(
            *clouds, guess=likely[0], guess_covariance=covariance, candidates=likely[1:]
        )

    def _localiser_for(self, pair: ScanPair, source: Cloud) -> Localiser | None:
        """Once a fixed target has shown itself to be a map, it stays one."""
        if not pair.fixed_target:
            return None
        whole, search = self.fixed_cloud(pair.target), self._registrar.map_search
        if not (source.usable and whole.usable):
            return None
        if self._localiser is None and holds_places_like(whole, source):
            self._localiser = Localiser(whole.without_viewpoint(), search, self._live)
        elif self._localiser and self._localiser.whole is not whole.without_viewpoint():
            self._localiser.change_map(whole.without_viewpoint(), search)
        return self._localiser

    def _moment(self, pair: ScanPair, steady_pair: SteadyPair) -> Moment:
        """With no odometry on /tf, the source's own scans carry it through a map."""
        moment = self.predictor.moment(pair)
        surrounded = steady_pair.target.cloud.scale_m > steady_pair.source.cloud.scale_m
        if moment.on_tf or not (pair.fixed_target and surrounded):
            return moment
        placement = self._source_motion.placement(pair.source)
        return replace(moment, own=placement.pose if placement else None)

    def _calibrate(self, pair: ScanPair, now_ns: int) -> None:
        target = (
            self.fixed_cloud(pair.target) if pair.fixed_target else self._target_motion.sweep(pair.target)
        )
        self._calibration.add(pair, self._source_motion.sweep(pair.source), target)
        self._offer_calibration(now_ns)

    def _offer_calibration(self, now_ns: int) -> None:
        mounting, pair = self.mounting(), self._calibration.last_pair
        if not (mounting.accepted and mounting.pose and pair):
            self.measurement, self.unsaved_calibration = None, False
            log.info(Notice(mounting.state.code, f"no calibration yet: {mounting.state}"))
        elif is_worth_an_update(
            mounting.pose.T, self.measurement.edge.T_parent_child if self.measurement else None
        ):
            self._offer(pair, mounting.pose, mounting.sweeps, now_ns, static=True)
            self.unsaved_calibration = True

    def _offer(self, pair: ScanPair, pose: UncertainPose, pairs: int, now_ns: int, *, static: bool) -> None:
        edge = Edge(pair.target.frame, pair.source.frame, pose.T, pair.stamp_ns, static)
        self.measurement = Measurement(edge, pose.covariance, pairs)
        self.broadcaster.offer(edge, now_ns, pose.covariance if pair.fixed_target else None)


def implausible_size(source: Cloud, settings: StreamSettings) -> Registration | None:
    if source.radius_m <= settings.max_radius_m:
        return None
    advice = "set source_unit_m and target_unit_m if it is not in metres, or raise max_radius_m"
    reason = f"implausible size: the source is {2 * source.radius_m:.0f} m across; {advice}"
    return Registration.rejected(Code.IMPLAUSIBLE_SIZE, reason)
