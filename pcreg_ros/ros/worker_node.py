"""What both nodes do alike: callbacks only queue, and a worker owns the state."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage

from pcreg_ros.ros.failures import describe_error
from pcreg_ros.ros.qos import TF_DEPTH, profile
from pcreg_ros.ros.readiness import signal_ready
from pcreg_ros.ros.worker import Worker
from pcreg_ros.runtime.compiling import announce_compiling
from pcreg_ros.stream.notices import Notice, StreamCode, Throttle, log
from pcreg_ros.stream.parameter_file import NODE_NAME

MATCH_PERIOD_S = 0.1  # a driver with another QoS loses about one sweep
REPORT_PERIOD_S = 1.0  # the usual rate of /diagnostics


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


class WorkerNode(Node, ABC):
    _worker: Worker

    def __init__(self, **options: bool) -> None:
        super().__init__(NODE_NAME, **options)
        log.addHandler(RosLog(self))
        announce_compiling(log.info)

    def stop(self) -> None:
        self._worker.stop()

    def _serve(self, add_tf: Callable[..., None], doing: str) -> None:
        """Start the worker, listen to tf, and say that the node is ready."""
        self._worker.start()
        self._listen(
            TFMessage, "/tf", profile(TF_DEPTH, reliable=False), partial(add_tf, static=False), "/tf"
        )
        self._listen(TFMessage, "/tf_static", profile(TF_DEPTH, latched=True), partial(add_tf, static=True))
        steady = Clock(clock_type=ClockType.STEADY_TIME)  # a paused /clock must not stop these
        self.create_timer(MATCH_PERIOD_S, self._match_publishers, clock=steady)
        self.create_timer(REPORT_PERIOD_S, self._on_report_timer, clock=steady)
        self._match_publishers()
        log.info(Notice(StreamCode.READY, f"ready: {doing}"))
        signal_ready()

    def _listen(
        self, kind: Any, topic: str, qos: Any, handle: Callable[[Any], None], stream: str = ""
    ) -> None:
        put = self._worker.jobs.put
        self.create_subscription(kind, topic, lambda message: put(partial(handle, message), stream), qos)

    def _offer_reset(self, reset: Callable[[], None], forgotten: str) -> None:
        def answer(_: Any, response: Any) -> Any:
            self._worker.call(reset)
            response.success = True
            response.message = f"forgot {forgotten}; tf listeners keep what they have heard"
            return response

        self.create_service(Trigger, "~/reset", answer)

    def _offer_save(self, save: Callable[[], Path]) -> None:
        def answer(_: Any, response: Any) -> Any:
            try:
                response.success, response.message = True, str(self._worker.call(save))
            except Exception as error:
                response.success, response.message = False, describe_error(error)
            return response

        self.create_service(Trigger, "~/save", answer)

    @abstractmethod
    def _match_publishers(self) -> None: ...

    @abstractmethod
    def _on_report_timer(self) -> None: ...
