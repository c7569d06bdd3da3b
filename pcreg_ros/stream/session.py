"""Messages in, events out: all the behaviour that the node and `pcreg bag` share."""

import os
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pcreg_ros.geometry.transforms import from_rpy
from pcreg_ros.io import messages
from pcreg_ros.io.files import read_file
from pcreg_ros.io.messages import Edge, frame_name
from pcreg_ros.io.safe_outputs import check_outputs
from pcreg_ros.io.user_paths import user_path
from pcreg_ros.motion.odometry import warm_up
from pcreg_ros.registration.priors import check_covariance
from pcreg_ros.registration.registrar import Registrar
from pcreg_ros.runtime.blas import one_blas_thread
from pcreg_ros.stream.calibration import report
from pcreg_ros.stream.events import Event, MapLoaded, PairsDropped, Saved, SaveFailed
from pcreg_ros.stream.health import Health, Publishers, Status
from pcreg_ros.stream.link import Link
from pcreg_ros.stream.notices import Notice, StreamCode, log
from pcreg_ros.stream.pairing import Pairer
from pcreg_ros.stream.prediction import InitialPose
from pcreg_ros.stream.scans import Scan, ScanPair, Sensor
from pcreg_ros.stream.settings import SOURCE, TARGET, StreamSettings
from pcreg_ros.stream.steps import Steps
from pcreg_ros.stream.tf.tree import FrameTree, valid_edges

MAP_FRAME = "map"
MAX_HOLD_NS = 3 * messages.NS // 2  # longer than a slow sensor's period


class Session:
    """Give it messages with the `add_` methods, and call `step` for what follows from them.

    `now_ns` is a clock that never stops or goes back. A `live` session keeps up by registering only the
    newest pair, and saves each new calibration. Any other registers every pair, and saves at the end.
    A `successive` session has one sensor, and gives the steps of its odometry.
    """

    def __init__(
        self,
        settings: StreamSettings,
        now_ns: Callable[[], int],
        *,
        live: bool = False,
        successive: bool = False,
    ) -> None:
        self.settings = settings
        self._now_ns, self._live = now_ns, live
        self._default_file_name = f"pcreg_calibration_{time.strftime('%Y%m%d_%H%M%S')}_{os.getpid()}.yaml"
        if self._saves_unasked(settings):
            self._checked_calibration_path(settings)
        self.registrar = Registrar(settings.engine)
        self.tree = FrameTree()
        pairer = Pairer(Sensor(SOURCE), Sensor(TARGET), settings)
        pairer.map_scan = _read_map(settings)
        self.sensors = {sensor.name: sensor for sensor in (pairer.source, pairer.target)}
        self.link = Link(pairer, self.tree, self.registrar, settings, live)
        self._announced_map: Scan | None = None
        self._give_initial_pose()
        self.steps = Steps(self.registrar, settings, self.tree) if successive else None
        self._held: list[ScanPair] = []  # until a sensor's next scan shows how it moves
        self.health = Health(self.link, now_ns())

    def warm_up(self) -> None:
        """Load the kernels. No input counts as silent for the time that this takes."""
        warm_up(self.registrar)
        self.health = Health(self.link, self._now_ns())

    def configure(self, settings: StreamSettings) -> None:
        """Change settings, wholly or, with a ValueError, not at all."""
        old = self.settings
        if self._saves_unasked(settings):
            self._checked_calibration_path(settings)
        registrar = self.registrar if settings.engine == old.engine else Registrar(settings.engine)
        if (settings.target_file, settings.target_frame) != (old.target_file, old.target_frame):
            self.link.pairer.map_scan = _read_map(settings)
        self.settings, self.registrar = settings, registrar
        self.link.configure(registrar, settings)
        if _poses_change_meaning(old, settings):
            self.reset()
        if settings.initial_pose != old.initial_pose:
            self._give_initial_pose()

    def reset(self) -> None:
        """Forget the last pose and the calibration."""
        self.link.reset()

    def add_cloud(
        self, sensor_name: str, message: Any, arrival_ns: int, clock_ns: int, *, latched: bool = False
    ) -> None:
        """`arrival_ns` is by the session's clock, and `clock_ns` is the same moment in ROS time."""
        sensor = self.sensors[sensor_name]
        try:
            frame = frame_name(self.settings.sensors[sensor_name].frame or message.header.frame_id)
            if not frame:
                raise ValueError(f"its frame_id is empty; set {sensor_name}_frame")
            cloud = messages.read_cloud(message)
        except ValueError as error:
            self.health.counts.malformed += 1
            text = f"dropped a {sensor_name} cloud: {error}"
            log.warning(Notice(StreamCode.MALFORMED_MESSAGE, text, sensor_name))
            return
        scan = Scan(
            cloud, frame, messages.stamp_ns(message.header), arrival_ns, clock_ns, latched, sensor.received
        )
        scan = replace(
            scan, clock_offset_ns=sensor.clock.offset_ns(scan, self.tree.newest_ns(frame), self._live)
        )
        sensor.record(scan)
        self.link.pairer.add(sensor, scan)

    def count_dropped_clouds(self, sensor_name: str, count: int) -> None:
        """Those that came too fast to be added. Each source cloud would have made a pair."""
        self.sensors[sensor_name].received += count
        if sensor_name == SOURCE:
            self.health.counts.dropped += count

    def add_tf(self, message: Any, *, static: bool) -> None:
        for edge in valid_edges(message, static=static):
            if not self.link.broadcaster.is_ours(edge):
                self.tree.add(edge)

    def add_initial_pose(self, message: Any) -> None:
        try:
            T = messages.read_pose(message.pose.pose.position, message.pose.pose.orientation)
            covariance = check_covariance(np.reshape(message.pose.covariance, (6, 6)), "its covariance")
        except ValueError as error:
            log.warning(Notice(StreamCode.MALFORMED_MESSAGE, f"ignored initialpose: {error}", "initialpose"))
            return
        frame, base = frame_name(message.header.frame_id), frame_name(self.settings.base_frame)
        self.link.predictor.set_initial_pose(
            InitialPose(Edge(frame, base, T, messages.stamp_ns(message.header)), covariance)
        )

    @one_blas_thread()
    def step(self, *, flush: bool = False, catch_up: Callable[[], object] | None = None) -> list[Event]:
        """Register the pairs that are ready, and return what is due, with the transforms first.

        `flush` says that no more messages will come. `catch_up` is called after registering, to add the
        messages that came meanwhile, so that transforms are checked against the tree as it is then.
        """
        registrations = self._register_ready_pairs(flush)
        if flush and self.settings.mode == "calibrate":
            self.link.finish_calibration(self._now_ns())
        if registrations and catch_up:
            catch_up()
        transforms = self.link.broadcaster.due(self._now_ns(), flush=flush)
        return [*transforms, *self._new_map(), *registrations, *self._save_if_due(flush)]

    def save(self) -> Path:
        """Write the settled calibration or, in other modes, the last accepted pose."""
        calibration = self.link.describe()
        if calibration is None:
            calibrating = self.settings.mode == "calibrate"
            cause = self.link.mounting().state.text if calibrating else "no pose is accepted yet"
            raise ValueError(f"nothing to save: {cause}")
        path = self._checked_calibration_path(self.settings)
        text = f"calibration: {report.summary(calibration)}\nwriting it to {path}"
        log.info(Notice(StreamCode.SAVING, text, subject=text))
        report.write(calibration, path)
        return path

    def check_health(self, publishers: Mapping[str, Publishers]) -> Status:
        """Log why no pairs are coming, if they are not. `publishers` is by sensor name."""
        now_ns = self._now_ns()
        problems = self.health.problems(now_ns, publishers)
        for problem in problems:
            log.warning(problem)
        return self.health.status(now_ns, problems, self.settings.mode, str(self.registrar.device))

    def report_error(self, error: Exception) -> None:
        """Count and log an error that a live session outlasts."""
        self.health.counts.errors += 1
        kind = type(error).__name__
        log.error(Notice(StreamCode.ERROR, f"{kind}: {error}; carrying on with the next pair", kind))

    def _saves_unasked(self, settings: StreamSettings) -> bool:
        return settings.mode == "calibrate" if self._live else settings.calibration_file != ""

    def _checked_calibration_path(self, settings: StreamSettings) -> Path:
        path = settings.calibration_path
        if path is None:
            path = user_path(os.environ.get("ROS_HOME", "~/.ros")) / self._default_file_name
        check_outputs([path], settings.input_paths)
        report.check_replaceable(path, fused=settings.mode == "calibrate")
        return path

    def _give_initial_pose(self) -> None:
        if values := self.settings.initial_pose:
            x_m, y_m, *_, yaw_rad = values
            T = (
                from_rpy(values[3:], values[:3])
                if len(values) == 6
                else from_rpy((0, 0, yaw_rad), (x_m, y_m, 0))
            )
            base = Edge("", frame_name(self.settings.base_frame), T, 0)
            self.link.predictor.set_initial_pose(InitialPose(base, np.zeros((6, 6))))

    def _new_map(self) -> list[MapLoaded]:
        scan = self.link.pairer.fixed_target()
        if scan is None or scan is self._announced_map:
            return []
        self._announced_map = scan
        return [MapLoaded(scan.frame, self.link.fixed_cloud(scan))]

    def _register_ready_pairs(self, flush: bool) -> list[Event]:
        if self.steps:
            return self._take_steps(self.steps)
        events: list[Event] = []
        pairs, self._held = self._held + self.link.pairer.take(self._now_ns(), flush=flush), []
        if self._live and len(pairs) > 1:
            dropped = PairsDropped(len(pairs) - 1)
            self.health.counts.dropped += dropped.count
            events.append(dropped)
            pairs = pairs[-1:]
        for number, pair in enumerate(pairs):
            waited_ns = self._now_ns() - max(pair.source.arrival_ns, pair.target.arrival_ns)
            if not flush and waited_ns < MAX_HOLD_NS and self.link.awaits_next_scan(pair):
                self._held = pairs[number:]
                break
            registered = self.link.register(pair, self._now_ns())
            self.health.count(registered.result, self._now_ns())
            events.append(registered)
        return events

    def _take_steps(self, steps: Steps) -> list[Event]:
        events: list[Event] = []
        self.link.broadcaster.start_discovery(self._now_ns())
        for scan in self.link.pairer.take_sources():
            for step in steps.add(scan):
                self.link.offer(step.pair, step.result, self._now_ns())
                self.health.count(step.result, self._now_ns())
                events.append(step)
        return events

    def _save_if_due(self, flush: bool) -> list[Event]:
        link = self.link
        if self._live:
            # The file names a joint of the tf tree, so it waits for the tree as the transform does.
            due = link.unsaved_calibration and not link.broadcaster.discovering(self._now_ns())
        else:
            due = flush and link.measurement is not None and self._saves_unasked(self.settings)
        if not due:
            return []
        link.unsaved_calibration = False
        try:
            return [Saved(self.save())]
        except OSError as error:
            return [SaveFailed(error)]


def _poses_change_meaning(old: StreamSettings, new: StreamSettings) -> bool:
    return (
        new.mode != old.mode
        or new.target_file != old.target_file
        or new.invert_tf != old.invert_tf
        or new.engine.source.unit_m != old.engine.source.unit_m
        or new.engine.target.unit_m != old.engine.target.unit_m
        or any(sensor.frame != old.sensors[name].frame for name, sensor in new.sensors.items())
    )


def _read_map(settings: StreamSettings) -> Scan | None:
    if settings.target_path is None:
        return None
    cloud = read_file(settings.target_path)
    frame = frame_name(settings.target_frame) or MAP_FRAME
    return Scan(cloud, frame, stamp_ns=0, arrival_ns=0, clock_ns=0, latched=True)
