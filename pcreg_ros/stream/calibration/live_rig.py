"""A rig that is calibrated while it runs: which transforms to latch, and when to write the files."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pcreg_ros.geometry.arrays import Transform
from pcreg_ros.io.messages import Edge
from pcreg_ros.io.names import sensor_name
from pcreg_ros.io.safe_outputs import check_outputs
from pcreg_ros.stream.calibration import report
from pcreg_ros.stream.calibration.mountings import is_worth_an_update
from pcreg_ros.stream.calibration.rig_folder import check_folder, sensor_report, write_folder
from pcreg_ros.stream.calibration.rig_graph import RigGraph
from pcreg_ros.stream.calibration.rig_session import RigResult, RigSession, SensorResult
from pcreg_ros.stream.calibration.rig_summary import summary
from pcreg_ros.stream.events import StaticTransformsChanged
from pcreg_ros.stream.notices import Notice, StreamCode, log
from pcreg_ros.stream.settings import StreamSettings
from pcreg_ros.stream.tf.broadcast import Broadcaster
from pcreg_ros.stream.tf.tree import valid_edges


class LiveRig:
    def __init__(
        self, reference: str, sources: Mapping[str, StreamSettings], folder: Path, now_ns: Callable[[], int]
    ) -> None:
        self._folder, self._now_ns = folder, now_ns
        self._files = {
            topic: one.calibration_path or folder / f"{sensor_name(topic)}.yaml"
            for topic, one in sources.items()
        }
        inputs = [path for settings in sources.values() for path in settings.input_paths]
        check_folder(folder, None, inputs)
        check_outputs(self._files.values(), inputs)
        for path in self._files.values():
            report.check_replaceable(path, fused=True)
        min_sweeps = max(settings.calibration_pairs for settings in sources.values())
        self.session = RigSession(reference, sources, min_sweeps, live=True)
        self._broadcasters = {topic: Broadcaster(one, self.session.tree) for topic, one in sources.items()}
        self._latched: dict[str, tuple[Edge, ...]] = {}
        self.reset()

    def reset(self) -> None:
        self.session.reset()
        self._graph: RigGraph | None = None
        self._offered: dict[str, Transform] = {}
        self._unsaved = False
        for broadcaster in self._broadcasters.values():
            broadcaster.withdraw()

    def add_cloud(self, topic: str, message: Any, arrival_ns: int) -> None:
        for broadcaster in self._broadcasters.values():
            broadcaster.start_discovery(self._now_ns())
        self.session.add_cloud(topic, message, arrival_ns)

    def add_tf(self, message: Any, *, static: bool) -> None:
        for edge in valid_edges(message, static=static):
            if not any(broadcaster.is_ours(edge) for broadcaster in self._broadcasters.values()):
                self.session.add_edge(edge)

    def static_edges(self, *, flush: bool = False) -> tuple[Edge, ...] | None:
        """All that belong on /tf_static, if they have changed."""
        if self.session.calibrator.graph is not self._graph:
            self._graph, result = self.session.calibrator.graph, self.session.result()
            for sensor in result.sensors:
                self._offer(result, sensor)
        changed = False
        for topic, broadcaster in self._broadcasters.items():
            for event in broadcaster.due(self._now_ns(), flush=flush):
                if isinstance(event, StaticTransformsChanged):
                    self._latched[topic], changed = event.edges, True
        return tuple(edge for edges in self._latched.values() for edge in edges) if changed else None

    def save_if_due(self) -> None:
        """The files name joints of the tf tree, so they wait for it as the transforms do."""
        if self._unsaved and not any(one.discovering(self._now_ns()) for one in self._broadcasters.values()):
            self._unsaved, result = False, self.session.result()
            self._save(result, with_folder=result.accepted)

    def save(self) -> Path:
        result = self.session.result()
        if not any(sensor.mounting.accepted for sensor in result.sensors):
            causes = "; ".join(f"{sensor.topic}: {sensor.mounting.state}" for sensor in result.sensors)
            raise ValueError(f"nothing to save: {causes}")
        self._save(result, with_folder=True)
        return self._folder

    def finish(self) -> RigResult:
        """No more clouds will come."""
        self.session.calibrator.finish()
        result = self.session.result()
        self._save(result, with_folder=True)
        return result

    def _offer(self, result: RigResult, sensor: SensorResult) -> None:
        pose = sensor.mounting.pose
        if not (sensor.mounting.accepted and pose):
            self._offered.pop(sensor.topic, None)
        elif is_worth_an_update(pose.T, self._offered.get(sensor.topic)):
            self._offered[sensor.topic], self._unsaved = pose.T, True
            edge = Edge(result.frame, sensor.frame, pose.T, self.session.stamp_ns, static=True)
            self._broadcasters[sensor.topic].offer(edge, self._now_ns())

    def _save(self, result: RigResult, *, with_folder: bool) -> None:
        text = summary(result)
        log.info(
            Notice(StreamCode.SAVING, f"calibration, written into {self._folder}:\n{text}", subject=text)
        )
        for sensor in result.sensors:
            if sensor.mounting.accepted:
                report.write(sensor_report(self.session, result, sensor), self._files[sensor.topic])
        if with_folder:
            write_folder(self.session, result, self._folder, whole=result.accepted)
