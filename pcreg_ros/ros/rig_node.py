"""The node of rig.launch.py: every sensor's clouds in, static transforms and files out."""

import time
from functools import partial
from pathlib import Path
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from tf2_msgs.msg import TFMessage

from pcreg_ros.io.messages import Edge
from pcreg_ros.motion.odometry import warm_up
from pcreg_ros.ros import convert, parameters
from pcreg_ros.ros.convert import build
from pcreg_ros.ros.failures import describe_error
from pcreg_ros.ros.inputs import CloudInput
from pcreg_ros.ros.qos import profile
from pcreg_ros.ros.rig_plan import RigPlan
from pcreg_ros.ros.rig_view import RigView
from pcreg_ros.ros.worker import Worker
from pcreg_ros.ros.worker_node import WorkerNode
from pcreg_ros.stream.calibration.live_rig import LiveRig
from pcreg_ros.stream.calibration.mountings import mounting_of
from pcreg_ros.stream.health import SILENCE_NS, Publishers, Status, silent_input
from pcreg_ros.stream.notices import Notice, StreamCode, log
from pcreg_ros.stream.settings import SOURCE, TARGET, StreamSettings


class RigNode(WorkerNode):
    def __init__(self, plan: RigPlan) -> None:
        super().__init__()
        self.exit_status: int | None = None  # once it should end
        self._plan, self._has_ended = plan, False
        settings = [StreamSettings.from_values(parameters.known(values)) for values in plan.sources.values()]
        reference, *sources = map(self.resolve_topic_name, (plan.reference, *plan.sources))
        if len({reference, *sources}) <= len(sources):
            raise ValueError("target and sources must be distinct topics")
        self._rig = LiveRig(
            reference, dict(zip(sources, settings, strict=True)), Path(plan.folder), time.monotonic_ns
        )
        self._policies = {reference: settings[0].sensors[TARGET]}
        self._policies |= {topic: one.sensors[SOURCE] for topic, one in zip(sources, settings, strict=True)}
        self._inputs = {topic: CloudInput(self, topic, self._on_cloud) for topic in self._policies}
        self._heard_ns = dict.fromkeys(self._inputs, 0)
        self._tf_static = self.create_publisher(TFMessage, "/tf_static", profile(1, latched=True))
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", profile(10))
        self._calibration_edges: tuple[Edge, ...] = ()
        self._view_edges: list[Edge] = []
        self._view = RigView(self, self._rig.session, self._latch_view)
        self._worker = Worker(self._step, self._on_error)

    def warm_up(self) -> None:
        warm_up(self._rig.session.registrar)

    def start(self) -> None:
        self._heard_ns = dict.fromkeys(self._inputs, time.monotonic_ns())
        self._offer_reset(self._rig.reset, "the calibration")
        self._offer_save(self._rig.save)
        self._serve(self._rig.add_tf, f"calibrating {len(self._inputs) - 1} sensors")

    def _match_publishers(self) -> None:
        for topic, cloud_input in self._inputs.items():
            cloud_input.match(self._policies[topic])

    def _on_cloud(self, topic: str, message: Any, _latched: bool) -> None:
        self._heard_ns[topic] = arrival_ns = time.monotonic_ns()
        self._worker.jobs.put(
            partial(self._rig.add_cloud, topic, message, arrival_ns), topic, len(message.data)
        )

    def _on_report_timer(self) -> None:
        if not self._has_ended and Path(self._plan.end_file).exists():
            self._has_ended = True
            self._worker.jobs.put(self._finish)
        quiet = (
            topic for topic, heard_ns in self._heard_ns.items() if time.monotonic_ns() - heard_ns > SILENCE_NS
        )
        silent = {topic: self._inputs[topic].publishers() for topic in quiet}
        self._view.renew()
        self._worker.jobs.put(partial(self._report, silent))

    # The rest runs on the worker.

    def _step(self) -> None:
        self._latch(self._rig.static_edges())
        self._rig.save_if_due()

    def _latch(self, edges: tuple[Edge, ...] | None) -> None:
        if edges is not None:
            self._calibration_edges = edges
            self._latch_view(self._view_edges)

    def _latch_view(self, edges: list[Edge]) -> None:
        self._view_edges = edges
        self._tf_static.publish(build.tf([*self._calibration_edges, *edges]))

    def _finish(self) -> None:
        status = 1
        try:
            status = 0 if self._rig.finish().accepted else 1
            self._latch(self._rig.static_edges(flush=True))
        finally:
            self.exit_status = None if self._plan.stays else status

    def _report(self, silent: dict[str, Publishers]) -> None:
        problems = {topic: silent_input(topic, publishers) for topic, publishers in silent.items()}
        self._view.draw(set(silent))
        if not self._has_ended:
            for problem in problems.values():
                log.warning(problem)
        session, messages = self._rig.session, []
        for topic in session.sources:
            state = mounting_of(session.calibrator, topic).state
            if state.code is not StreamCode.SETTLED and not self._has_ended:
                log.info(Notice(state.code, f"{topic}: {state}", topic))
            shown = problems.get(topic) or problems.get(session.reference) or state
            status = Status(
                shown.code, shown.text, {"calibration": state.text, "calibration_code": state.code.value}
            )
            messages.append(
                convert.diagnostics(status, f"{self.get_name()} {topic}", self.get_clock().now().nanoseconds)
            )
        self._diagnostics.publish(
            DiagnosticArray(header=messages[0].header, status=[one.status[0] for one in messages])
        )

    def _on_error(self, error: Exception) -> None:
        log.error(Notice(StreamCode.ERROR, f"{describe_error(error)}; carrying on", type(error).__name__))
