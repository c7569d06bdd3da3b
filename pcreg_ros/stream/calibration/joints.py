"""The joints to change, one a sensor, so that a tree of frames gives the measured mountings.

Cutting those joints leaves one sensor in each piece of the tree. A frame's pose then comes from the sensor
in its own piece, so no joint is composed through another sensor's old one.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import takewhile

import numpy as np

from pcreg_ros.geometry.arrays import Transform
from pcreg_ros.geometry.transforms import invert
from pcreg_ros.stream.notices import Notice, StreamCode, log
from pcreg_ros.stream.tf.tree import FrameTree

HOUSING_M = 0.2  # a driver's frames lie within this of each other


@dataclass(frozen=True)
class Joint:
    parent: str
    child: str
    T_parent_child: Transform
    T_before: Transform | None  # None if the joint is new
    rests_on: tuple[str, ...]  # children of the joints that tie the reference to `parent`, taken on trust


@dataclass(frozen=True)
class JointFinder:
    tree: FrameTree
    reference: str
    stamp_ns: int = 0
    mount_frames: Mapping[str, str] = field(default_factory=dict)  # by sensor: the child that its user chose
    editable: Collection[str] = ()  # children of the joints that are best changed

    def __call__(self, measured: Mapping[str, Transform | None]) -> dict[str, Joint]:
        """From each other sensor's frame to its T_reference_sensor, or None if that failed."""
        cuts: dict[str, tuple[str, str]] = {}
        sensors = sorted(
            measured.keys() - {self.reference}, key=lambda frame: (len(self.tree.lineage(frame)), frame)
        )
        for sensor in sorted(sensors, key=lambda sensor: not self._own_joints(sensor, sensors)):
            choices = self._own_joints(sensor, sensors) or self._joints_above(sensor)[::-1]
            if choice := next((joint for joint in choices if joint not in cuts.values()), None):
                cuts[sensor] = choice
        poses = {**measured, self.reference: np.eye(4)}
        joints = {
            sensor: self._joint(*cut, poses, {child for _, child in cuts.values()})
            for sensor, cut in cuts.items()
        }
        return {sensor: joint for sensor, joint in joints.items() if joint}

    def _joints_above(self, sensor: str) -> list[tuple[str, str]]:
        """Parents and children between it and the reference, the topmost first."""
        tree = self.tree
        ancestor = tree.common_ancestor(self.reference, sensor)
        low = self.reference if ancestor == sensor else sensor  # the lower of the two is the mounted one
        fixed = tree.lineage(low, static_only=True)
        branch = tree.lineage(low)[: tree.lineage(low).index(ancestor)] if ancestor else fixed[:-1]
        joints = [(tree.lineage(child)[1], child) for child in branch if child in fixed]
        if ancestor is None:
            joints.append((tree.lineage(self.reference, static_only=True)[-1], fixed[-1]))
        if wanted := self.mount_frames.get(sensor):
            if wanted in branch:
                return [(tree.lineage(wanted)[1], wanted)]
            if ancestor:
                text = f"mount_frame {wanted} is not one of {', '.join(branch)}, so it is ignored"
                log.warning(Notice(StreamCode.UNKNOWN_MOUNT_FRAME, text, wanted))
        joints = [joint for joint in joints if joint[1] in self.editable] or joints
        if ancestor:
            joints[1:] = takewhile(lambda joint: self._carries_only(joint[1], low), joints[1:])
        return joints[::-1]

    def _carries_only(self, link: str, sensor: str) -> bool:
        """All else below it is fixed, and near enough to be one of the sensor's own frames."""
        tree, own = self.tree, self.tree.lineage(sensor)
        for frame in tree.below(link):
            T = tree.latest(sensor, frame, self.stamp_ns)
            is_near = T is not None and np.linalg.norm(T[:3, 3]) < HOUSING_M
            if frame not in own and not (is_near and link in tree.lineage(frame, static_only=True)):
                return False
        return True

    def _own_joints(self, sensor: str, sensors: list[str]) -> list[tuple[str, str]]:
        """Not a bracket that carries another sensor too. Below the topmost, they are the driver's."""
        others = [self.tree.lineage(other) for other in sensors]
        beside = [lineage for lineage in others if sensor not in lineage]
        return [
            joint
            for joint in self._joints_above(sensor)
            if not any(joint[1] in lineage for lineage in beside)
        ]

    def _joint(
        self, parent: str, child: str, poses: Mapping[str, Transform | None], cut: set[str]
    ) -> Joint | None:
        def top(frame: str) -> str:
            lineage = self.tree.lineage(frame)
            return next((above for above in lineage if above in cut), lineage[-1])

        def in_reference(frame: str) -> Transform | None:
            mates = [sensor for sensor in poses if top(sensor) == top(frame)]
            if len(mates) != 1 or (T_reference_mate := poses[mates[0]]) is None:
                return None
            T_mate_frame = self.tree.latest(mates[0], frame, self.stamp_ns)
            return None if T_mate_frame is None else T_reference_mate @ T_mate_frame

        T_reference_parent, T_reference_child = in_reference(parent), in_reference(child)
        if T_reference_parent is None or T_reference_child is None:
            return None
        above_reference = self.tree.lineage(self.reference) if top(parent) == top(self.reference) else []
        rests_on = tuple(frame for frame in above_reference if frame not in self.tree.lineage(parent))
        T_before = self.tree.latest(parent, child, self.stamp_ns)
        return Joint(parent, child, invert(T_reference_parent) @ T_reference_child, T_before, rests_on)
