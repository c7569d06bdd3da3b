"""The registration node: messages in, messages out. The decisions are in `stream`."""

import time
from functools import partial
from typing import Any

from geometry_msgs.msg import PoseWithCovarianceStamped
from rcl_interfaces.msg import SetParametersResult
from rclpy.parameter import Parameter

from pcreg_ros.ros import memory, parameters
from pcreg_ros.ros.failures import describe_error
from pcreg_ros.ros.inputs import CloudInput
from pcreg_ros.ros.outputs import Outputs
from pcreg_ros.ros.qos import profile
from pcreg_ros.ros.worker import Worker
from pcreg_ros.ros.worker_node import WorkerNode
from pcreg_ros.stream.events import (
    MapLoaded,
    PairRegistered,
    PairsDropped,
    SaveFailed,
    StaticTransformsChanged,
    TransformDue,
)
from pcreg_ros.stream.health import Publishers
from pcreg_ros.stream.session import Session
from pcreg_ros.stream.settings import StreamSettings

USUAL_DROPS = 1  # at one time; more leave enough freed memory to be worth returning


class RegistrationNode(WorkerNode):
    def __init__(self) -> None:
        super().__init__(automatically_declare_parameters_from_overrides=True)
        self._values = parameters.declare(self)
        self._session = Session(StreamSettings.from_values(self._values), time.monotonic_ns, live=True)
        self._outputs = Outputs(self)
        self._inputs = {name: CloudInput(self, name, self._on_cloud) for name in self._session.sensors}
        self._worker = Worker(self._step, self._session.report_error)
        self._had_backlog = False  # since the last report

    def warm_up(self) -> None:
        self._session.warm_up()

    def start(self) -> None:
        session = self._session
        self._listen(PoseWithCovarianceStamped, "initialpose", profile(1), self._add_initial_pose)
        self._offer_reset(session.reset, "the last pose and the calibration")
        self._offer_save(session.save)
        self.add_on_set_parameters_callback(self._on_parameters)
        self._serve(session.add_tf, f"{session.settings.mode} mode, network on {session.registrar.device}")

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
