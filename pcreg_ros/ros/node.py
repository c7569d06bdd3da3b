"""The registration node: messages in, messages out. The decisions are in `stream`."""

import logging
import time
from functools import partial
from typing import Any

from geometry_msgs.msg import PoseWithCovarianceStamped
from rcl_interfaces.msg import SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.parameter import Parameter
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage

from pcreg_ros.ros import memory, parameters
from pcreg_ros.ros.failures import describe_error
from pcreg_ros.ros.inputs import CloudInput
from pcreg_ros.ros.outputs import Outputs
from pcreg_ros.ros.qos import TF_DEPTH, profile
from pcreg_ros.ros.readiness import signal_ready
from pcreg_ros.ros.worker import Worker
from pcreg_ros.runtime.compiling import announce_compiling
from pcreg_ros.stream.events import (
    MapLoaded,
    PairRegistered,
    PairsDropped,
    SaveFailed,
    StaticTransformsChanged,
    TransformDue,
)
from pcreg_ros.stream.health import Publishers
from pcreg_ros.stream.notices import Notice, StreamCode, Throttle, log
from pcreg_ros.stream.parameter_file import NODE_NAME
from pcreg_ros.stream.session import Session
from pcreg_ros.stream.settings import StreamSettings

MATCH_PERIOD_S = 0.1  # a driver with another QoS loses about one sweep
REPORT_PERIOD_S = 1.0  # the usual rate of /diagnostics
USUAL_DROPS = 1  # at one time; more leave enough freed memory to be worth returning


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
        super().__init__(NODE_NAME, automatically_declare_parameters_from_overrides=True)
        log.addHandler(RosLog(self))
        announce_compiling(log.info)
        self._values = parameters.declare(self)
        self._session = Session(StreamSettings.from_values(self._values), time.monotonic_ns, live=True)
        self._outputs = Outputs(self)
        self._inputs = {name: CloudInput(self, name, self._on_cloud) for name in self._session.sensors}
        self._worker = Worker(self._step, self._session.report_error)
        self._had_backlog = False  # since the last report

    def warm_up(self) -> None:
        self._session.warm_up()

    def start(self) -> None:
        session, put = self._session, self._worker.jobs.put
        self._worker.start()

        def listen(kind: Any, topic: str, qos: Any, handle: Any, stream: str = "") -> None:
            self.create_subscription(kind, topic, lambda message: put(lambda: handle(message), stream), qos)

        add_moving_tf = partial(session.add_tf, static=False)
        listen(TFMessage, "/tf", profile(TF_DEPTH, reliable=False), add_moving_tf, stream="/tf")
        listen(TFMessage, "/tf_static", profile(TF_DEPTH, latched=True), partial(session.add_tf, static=True))
        listen(PoseWithCovarianceStamped, "initialpose", profile(1), self._add_initial_pose)
        self.create_service(Trigger, "~/reset", self._on_reset)
        self.create_service(Trigger, "~/save", self._on_save)
        self.add_on_set_parameters_callback(self._on_parameters)
        steady = Clock(clock_type=ClockType.STEADY_TIME)  # a paused /clock must not stop these
        self.create_timer(MATCH_PERIOD_S, self._match_publishers, clock=steady)
        self.create_timer(REPORT_PERIOD_S, self._on_report_timer, clock=steady)
        self._match_publishers()
        text = f"ready: {session.settings.mode} mode, network on {session.registrar.device}"
        log.info(Notice(StreamCode.READY, text))
        signal_ready()

    def stop(self) -> None:
        self._worker.stop()

    def _match_publishers(self) -> None:
        for name, cloud_input in self._inputs.items():
            cloud_input.match(self._session.settings.sensors[name])

    def _on_cloud(self, sensor_name: str, message: Any, latched: bool) -> None:
        arrival_ns, clock_ns = time.monotonic_ns(), self.get_clock().now().nanoseconds
        add = partial(self._session.add_cloud, sensor_name, message, arrival_ns, clock_ns, latched=latched)
        self._worker.jobs.put(add, sensor_name, len(message.data))

    def _on_report_timer(self) -> None:
        publishers = {name: cloud_input.publishers() for name, cloud_input in self._inputs.items()}
        self._worker.jobs.put(lambda: self._report(publishers))

    def _on_parameters(self, changed: list[Parameter]) -> SetParametersResult:
        values = self._values | parameters.values_of(changed)
        try:
            settings = StreamSettings.from_values(values)
            self._worker.call(lambda: self._session.configure(settings))
        except Exception as error:  # one that left this callback would end the node
            return SetParametersResult(successful=False, reason=describe_error(error))
        self._values = values
        return SetParametersResult(successful=True)

    def _on_reset(self, _: Any, response: Any) -> Any:
        self._worker.call(self._session.reset)
        response.success = True
        response.message = "forgot the last pose and the calibration; tf listeners keep what they have heard"
        return response

    def _on_save(self, _: Any, response: Any) -> Any:
        try:
            response.success, response.message = True, str(self._worker.call(self._session.save))
        except Exception as error:
            response.success, response.message = False, describe_error(error)
        return response

    # The rest runs on the worker.

    def _step(self) -> None:
        for event in self._session.step(catch_up=self._worker.catch_up):
            match event:
                case TransformDue(edge):
                    self._outputs.transform(edge)
                case StaticTransformsChanged(edges):
                    self._outputs.static_transforms(edges)
                case PairRegistered():
                    self._outputs.registration(event)
                case MapLoaded():
                    self._outputs.map(event)
                case PairsDropped(count) if count > USUAL_DROPS:
                    self._had_backlog = True
                case SaveFailed(error):
                    self._session.report_error(error)
        self._outputs.view.draw()

    def _add_initial_pose(self, message: Any) -> None:
        self._session.add_initial_pose(self._outputs.view.undo_zoom(message))

    def _report(self, publishers: dict[str, Publishers]) -> None:
        dropped = self._worker.jobs.take_dropped()
        for name in self._inputs:
            self._session.count_dropped_clouds(name, dropped[name])
        self._outputs.diagnostics(self._session.check_health(publishers))
        if self._had_backlog or dropped:
            memory.return_freed()
        self._had_backlog = False
