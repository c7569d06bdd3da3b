"""The registration node: messages in, messages out. The decisions are in `stream`."""

import logging
import os
import time
from pathlib import Path
from typing import Any

from geometry_msgs.msg import PoseWithCovarianceStamped
from rcl_interfaces.msg import SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.parameter import Parameter
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage

from pcreg_ros.registration.settings import SIDES
from pcreg_ros.ros import memory, parameters
from pcreg_ros.ros.inputs import CloudInput
from pcreg_ros.ros.outputs import Outputs
from pcreg_ros.ros.qos import profile
from pcreg_ros.ros.worker import Worker
from pcreg_ros.stream.calibration import report as calibration_file
from pcreg_ros.stream.health import Health, Publishers
from pcreg_ros.stream.notices import Notice, StreamCode, Throttle, log
from pcreg_ros.stream.session import Session
from pcreg_ros.stream.settings import StreamSettings

MATCH_PERIOD_S = 0.1
USUAL_BACKLOG = 2
REPORT_PERIOD_S = 1.0


class RosLog(logging.Handler):
    def __init__(self, node: Node) -> None:
        super().__init__()
        self._logger = node.get_logger()
        self.addFilter(Throttle())

    def emit(self, record: logging.LogRecord) -> None:
        # rclpy ties a severity to each line of code.
        if record.levelno >= logging.ERROR:
            self._logger.error(record.getMessage())
        elif record.levelno >= logging.WARNING:
            self._logger.warning(record.getMessage())
        else:
            self._logger.info(record.getMessage())


class RegistrationNode(Node):
    def __init__(self) -> None:
        super().__init__("pcreg", automatically_declare_parameters_from_overrides=True)
        log.addHandler(RosLog(self))
        self._values = parameters.declare(self)
        self._session = Session(StreamSettings.from_values(self._values))
        self._outputs = Outputs(self)
        self._inputs = {side: CloudInput(self, side, self._on_cloud) for side in SIDES}
        self._worker = Worker(self._step, self._on_error)
        self._file_name = f"pcreg_calibration_{time.strftime('%Y%m%d_%H%M%S')}_{os.getpid()}.yaml"
        self._unsaved = False
        self._backlog = 0  # the most pairs that have waited at once since the last report

    def warm_up(self) -> None:
        self._session.registrar.warm_up()

    def start(self) -> None:
        session, post = self._session, self._worker.post
        self._health = Health(session, time.monotonic_ns())
        self._worker.start()

        def listen(kind: Any, topic: str, qos: Any, handle: Any) -> None:
            self.create_subscription(kind, topic, lambda message: post(lambda: handle(message)), qos)

        listen(TFMessage, "/tf", profile(100, reliable=False), lambda message: session.add_tf(message, False))
        listen(
            TFMessage, "/tf_static", profile(100, latched=True), lambda message: session.add_tf(message, True)
        )
        listen(PoseWithCovarianceStamped, "initialpose", profile(1), session.add_initial_pose)
        self.create_service(Trigger, "~/reset", self._on_reset)
        self.create_service(Trigger, "~/save", self._on_save)
        self.add_on_set_parameters_callback(self._on_parameters)
        steady = Clock(clock_type=ClockType.STEADY_TIME)  # a paused /clock must not stop these
        self.create_timer(MATCH_PERIOD_S, self._match_publishers, clock=steady)
        self.create_timer(REPORT_PERIOD_S, self._on_report_timer, clock=steady)
        self._match_publishers()
        # The launch files start a bag on this line.
        text = f"ready: {session.settings.mode} mode, network on {session.registrar.device}"
        log.info(Notice(StreamCode.READY, text))

    def stop(self) -> None:
        self._worker.stop()

    def _match_publishers(self) -> None:
        settings = self._session.settings
        self._inputs["source"].match(settings.source_reliability, settings.source_durability)
        self._inputs["target"].match(settings.target_reliability, settings.target_durability)

    def _on_cloud(self, side: str, message: Any, latched: bool) -> None:
        arrival_ns, clock_ns = time.monotonic_ns(), self.get_clock().now().nanoseconds
        self._worker.post(lambda: self._session.add_cloud(side, message, arrival_ns, clock_ns, latched))

    def _on_report_timer(self) -> None:
        publishers = {side: cloud_input.publishers() for side, cloud_input in self._inputs.items()}
        self._worker.post(lambda: self._report(publishers))

    def _on_parameters(self, changed: list[Parameter]) -> SetParametersResult:
        values = self._values | parameters.values_of(changed)
        try:
            settings = StreamSettings.from_values(values)
            self._worker.call(lambda: self._session.configure(settings))
        except ValueError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self._values = values
        return SetParametersResult(successful=True)

    def _on_reset(self, _: Any, response: Any) -> Any:
        self._worker.call(self._session.reset)
        response.success, response.message = True, "forgot the last pose and the calibration"
        return response

    def _on_save(self, _: Any, response: Any) -> Any:
        try:
            response.success, response.message = True, str(self._worker.call(self._save))
        except (ValueError, OSError) as error:
            response.success, response.message = False, str(error)
        return response

    # The rest runs on the worker.

    def _step(self) -> None:
        session, outcome = self._session, None
        if pairs := session.take_pairs(time.monotonic_ns()):
            self._health.counts["dropped"] += len(pairs) - 1
            self._backlog = max(self._backlog, len(pairs))
            outcome = session.process(pairs[-1], time.monotonic_ns())
            self._health.count(outcome.result, time.monotonic_ns())
            self._unsaved |= outcome.calibrated
            if self._worker.drain():  # the tree may have changed meanwhile
                self._worker.post(lambda: None)  # and a new pair should not wait out the idle time
        self._outputs.transforms(session.broadcaster.due(time.monotonic_ns()))
        if outcome:
            self._outputs.outcome(outcome)
        if self._unsaved and not session.broadcaster.discovering(time.monotonic_ns()):
            self._unsaved = False
            self._save()

    def _save(self) -> Path:
        report = self._session.report()
        if report is None:
            waiting = (
                self._session.calibrator.state.text
                if self._session.settings.mode == "calibrate"
                else "no pose is accepted yet"
            )
            raise ValueError(f"nothing to save: {waiting}")
        default = Path(os.environ.get("ROS_HOME", "~/.ros"), self._file_name)
        path = Path(self._session.settings.calibration_file or default).expanduser()
        self.get_logger().info(f"calibration: {calibration_file.summary(report)}\nwriting it to {path}")
        calibration_file.write(report, path)
        return path

    def _report(self, publishers: dict[str, Publishers]) -> None:
        problems = self._health.problems(time.monotonic_ns(), publishers)
        for problem in problems:
            log.warning(problem)
        self._outputs.diagnostics(self._health.status(time.monotonic_ns(), problems))
        if self._backlog > USUAL_BACKLOG:
            memory.return_freed()
        self._backlog = 0

    def _on_error(self, error: Exception) -> None:
        self._health.counts["errors"] += 1
        kind = type(error).__name__
        log.error(Notice(StreamCode.ERROR, f"{kind}: {error}; carrying on with the next pair", kind))
