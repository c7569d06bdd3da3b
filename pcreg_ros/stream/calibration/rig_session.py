"""Messages of a whole rig in, its calibration out: what `pcreg calibrate` and the rig's node share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Transform
from pcreg_ros.io import messages
from pcreg_ros.io.messages import NS, Edge, frame_name
from pcreg_ros.io.names import plain_name
from pcreg_ros.io.point_cloud import PointCloud
from pcreg_ros.io.urdf import Urdf
from pcreg_ros.registration.cloud import Cloud
from pcreg_ros.registration.registrar import Registrar
from pcreg_ros.registration.settings import CloudSettings
from pcreg_ros.stream.calibration.calibrator import Calibrator
from pcreg_ros.stream.calibration.ground import Ground, find_ground
from pcreg_ros.stream.calibration.joints import Joint, JointFinder
from pcreg_ros.stream.calibration.mountings import Mounting, mounting_of
from pcreg_ros.stream.calibration.rig_graph import Loop
from pcreg_ros.stream.notices import Notice, StreamCode, log
from pcreg_ros.stream.scans import Scan
from pcreg_ros.stream.settings import StreamSettings
from pcreg_ros.stream.tf.tree import FrameTree


@dataclass(frozen=True)
class SensorResult:
    topic: str
    frame: str
    mounting: Mounting
    joint: Joint | None
    T_drawn: Transform | None  # in the reference's frame, by the URDF or the tree


@dataclass(frozen=True)
class RigResult:
    topic: str  # of the reference, as is the next
    frame: str
    sensors: list[SensorResult]
    loops: list[Loop]
    up: Floats  # in the reference's frame: the ground's, or a rough one
    ground: Ground | None
    clouds: Mapping[str, Cloud]  # by topic

    @property
    def accepted(self) -> bool:
        return all(sensor.mounting.accepted for sensor in self.sensors)


class RigSession:
    """`sources` has each other sensor's settings by its topic. The first one's hold for the rig."""

    def __init__(
        self,
        reference: str,
        sources: Mapping[str, StreamSettings],
        min_sweeps: int,
        *,
        live: bool,
        urdf: Urdf | None = None,
    ) -> None:
        self.reference, self.sources, self.urdf = reference, sources, urdf
        self.settings = next(iter(sources.values()))
        self._min_sweeps, self._live = min_sweeps, live
        self.registrar = Registrar(self.settings.engine)
        self.tree = FrameTree()
        urdf_edges = urdf.edges if urdf else ()
        self._urdf_children = {edge.child for edge in urdf_edges}
        # Joints that move, until /tf gives them.
        self._unheard = {edge.child for edge in urdf_edges if not edge.static}
        for edge in urdf_edges:
            self.tree.add(edge)
        given = {reference: self.settings.target_frame}
        given |= {topic: one.source_frame for topic, one in sources.items()}
        self._given_frames = {topic: frame_name(frame) for topic, frame in given.items()}
        self._frame_ids: dict[str, str] = {}
        self.stamp_ns = 0  # of the last cloud
        self.reset()

    def reset(self) -> None:
        topics = [self.reference, *self.sources]
        self.calibrator = Calibrator(self.registrar, topics, self._drawn, self._min_sweeps, eager=self._live)

    def frame(self, topic: str) -> str:
        """Sources that share a frame id with another sensor, as Livox's do, are named after their topics."""
        frames = {
            other: given or self._frame_ids.get(other, "") for other, given in self._given_frames.items()
        }
        rivals = [
            frames[other]
            for other, given in self._given_frames.items()
            if other != topic and (given or topic != self.reference)
        ]
        is_shared = not self._given_frames[topic] and frames[topic] in rivals
        return plain_name(topic) if is_shared or not frames[topic] else frames[topic]

    def add_cloud(self, topic: str, message: Any, arrival_ns: int) -> None:
        try:
            cloud = messages.read_cloud(message)
        except ValueError as error:
            log.warning(Notice(StreamCode.MALFORMED_MESSAGE, f"dropped a cloud of {topic}: {error}", topic))
            return
        self._frame_ids[topic] = frame_name(message.header.frame_id)
        self.stamp_ns = messages.stamp_ns(message.header)
        scan = Scan(cloud, self.frame(topic), self.stamp_ns, arrival_ns, arrival_ns)
        sweep = scan.sweep(self._cloud_settings(topic), self.sources.get(topic, self.settings).deskew)
        self._check_size(topic, sweep.cloud)
        self.calibrator.add(topic, sweep, arrival_ns / NS)

    def add_file(self, name: str, cloud: PointCloud, frame: str) -> None:
        self._frame_ids[name] = frame
        loaded = Scan(cloud, frame, 0, 0, 0).sweep(self._cloud_settings(name), deskew=False).cloud
        self._check_size(name, loaded)
        self.calibrator.add_fixed(name, loaded)

    def add_edge(self, edge: Edge) -> None:
        """Where the URDF has a fixed joint, that holds."""
        if not (edge.static and edge.child in self._urdf_children):
            self.tree.add(edge)
            self._unheard.discard(edge.child)

    def result(self) -> RigResult:
        calibrator, reference = self.calibrator, self.frame(self.reference)
        mountings = {topic: mounting_of(calibrator, topic) for topic in self.sources}
        measured = {
            self.frame(topic): mounting.pose.T if mounting.accepted and mounting.pose else None
            for topic, mounting in mountings.items()
        }
        mount_frames = {self.frame(topic): frame_name(one.mount_frame) for topic, one in self.sources.items()}
        editable = self.urdf.fixed_children if self.urdf else ()
        joints = JointFinder(self.tree, reference, self.stamp_ns, mount_frames, editable)(measured)
        joints = {
            frame: joint for frame, joint in joints.items() if not self._crosses_unheard(reference, frame)
        }
        sensors = [
            SensorResult(
                topic,
                self.frame(topic),
                mounting,
                joints.get(self.frame(topic)),
                self._drawn(self.reference, topic),
            )
            for topic, mounting in mountings.items()
        ]
        cloud, up = calibrator.clouds.get(self.reference), self._rough_up(reference)
        ground = find_ground(cloud, up) if cloud else None
        return RigResult(
            self.reference,
            reference,
            sensors,
            calibrator.graph.loops,
            ground.up if ground else up,
            ground,
            dict(calibrator.clouds),
        )

    def _crosses_unheard(self, a: str, b: str) -> bool:
        return bool(self._unheard & (set(self.tree.lineage(a)) ^ set(self.tree.lineage(b))))

    def _cloud_settings(self, topic: str) -> CloudSettings:
        return self.settings.engine.target if topic == self.reference else self.sources[topic].engine.source

    def _check_size(self, topic: str, cloud: Cloud) -> None:
        if cloud.radius_m > self.settings.max_radius_m:
            side = "target" if topic == self.reference else "source"
            raise ValueError(
                f"{topic} is {2 * cloud.radius_m:.0f} m across; "
                f"set {side}_unit_m if it is not in metres, or raise max_radius_m"
            )

    def _drawn(self, target: str, source: str) -> Transform | None:
        return self.tree.latest(self.frame(target), self.frame(source), self.stamp_ns)

    def _rough_up(self, frame: str) -> Floats:
        """That of the robot's base or, for a lone frame, what its name says."""
        base = self.tree.lineage(frame, static_only=True)[-1]
        up: Floats = np.array([0.0, -1.0, 0.0] if "optical" in base else [0.0, 0.0, 1.0])
        T_frame_base = self.tree.latest(frame, base, self.stamp_ns)
        return up if T_frame_base is None else T_frame_base[:3, :3] @ up
