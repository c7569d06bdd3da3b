"""What RViz shows of the node: the last result, and whether it is still current."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from rclpy.node import Node

from pcreg_ros.geometry.arrays import Floats
from pcreg_ros.geometry.transforms import apply, rigid
from pcreg_ros.io import palette
from pcreg_ros.io.messages import CLOUD_TYPE, NS, Edge, frame_name
from pcreg_ros.io.pose_wording import describe_deviation
from pcreg_ros.io.residuals import misfits
from pcreg_ros.registration.cloud import Cloud
from pcreg_ros.ros.convert import build, message_class
from pcreg_ros.ros.qos import profile
from pcreg_ros.ros.view_frame import SCENE_RADIUS, VIEW_FRAME, ViewFrame, empty_cloud, focus_edge
from pcreg_ros.ros.view_markers import marker_array, match_markers, sensor_markers, verdict_markers
from pcreg_ros.stream.events import MapLoaded, PairRegistered
from pcreg_ros.stream.health import SILENCE_NS, Status
from pcreg_ros.stream.notices import StreamCode

CLOUDS = tuple(f"~/view/{name}" for name in ("target", "source", "accepted", "rejected", "misfits"))
TARGET, SOURCE, ACCEPTED, REJECTED, MISFITS = CLOUDS
MARKERS = "~/matches"
TYPES = {**dict.fromkeys(CLOUDS, CLOUD_TYPE), MARKERS: "visualization_msgs/msg/MarkerArray"}
FOLLOWING_STEP = 0.1  # as drawn; the camera stays still for less
INPUT_PROBLEMS = (StreamCode.SILENT_INPUT, StreamCode.STAMPS_NEVER_MATCH, StreamCode.WAITING_FOR_FIRST_PAIR)


class View:
    """Tell it what happens, and call `draw` often. `latch` is given its edges for /tf_static.

    A topic is drawn only while it has a subscriber. Without one it is left blank rather than out of date,
    since it is latched.
    """

    def __init__(self, node: Node, latch: Callable[[list[Edge]], None]) -> None:
        self._publishers = {
            topic: node.create_publisher(message_class(kind), topic, profile(1, latched=True))
            for topic, kind in TYPES.items()
        }
        self._latch = latch
        self._map: MapLoaded | None = None
        self._last: PairRegistered | None = None
        self._last_ns = 0
        self._status: Status | None = None
        self._frame: ViewFrame | None = None
        self._focus: Floats | None = None
        self._framed = False  # the frame and the focus suit the latest clouds
        self._outdated = set(TYPES)
        self._filled: set[str] = set()

    def show_map(self, event: MapLoaded) -> None:
        self._map, self._last, self._frame, self._framed = event, None, None, False
        self._outdated = set(TYPES)

    def show_result(self, event: PairRegistered) -> None:
        if self._map and not event.pair.fixed_target:
            self._map = self._frame = None
        self._last, self._last_ns, self._framed = event, time.monotonic_ns(), False
        self._outdated |= TYPES.keys() - {TARGET} if self._map else TYPES.keys()

    def show_status(self, status: Status) -> None:
        self._status = status
        self._outdated.add(MARKERS)

    def draw(self) -> None:
        watched = {topic for topic, out in self._publishers.items() if out.get_subscription_count()}
        if watched and not self._framed:
            self._framed = True
            self._aim()
        due = self._outdated & (watched | self._filled)
        self._outdated -= watched
        for topic in sorted(due):
            message = self._message(topic) if topic in watched else None
            if message is not None:
                self._publishers[topic].publish(message)
                self._filled.add(topic)
            elif topic in self._filled:
                self._publishers[topic].publish(marker_array([]) if topic == MARKERS else empty_cloud())
                self._filled.remove(topic)

    def undo_zoom(self, pose: Any) -> Any:
        """A PoseWithCovarianceStamped that was clicked in the view, in metres. Any other is left alone."""
        if self._frame and frame_name(pose.header.frame_id) == VIEW_FRAME:
            clicked = pose.pose.pose.position
            position_m = np.array([clicked.x, clicked.y, clicked.z]) / self._frame.zoom
            pose.pose.pose.position = build.vector("Point", position_m)
            pose.header.stamp = build.time(0)  # now: RViz follows the wall clock, even when a bag plays
        return pose

    def _target(self) -> tuple[Cloud, str] | None:
        if self._map:
            return self._map.cloud, self._map.frame
        return (self._last.target, self._last.pair.target.frame) if self._last else None

    def _aim(self) -> None:
        frame, target = self._frame, self._target()
        if target and (frame is None or not (self._map or frame.suits(*target))):
            self._frame, self._focus = ViewFrame.around(*target, fixed=self._map is not None), None
            self._outdated = set(TYPES)
        focus = self._wanted_focus()
        if self._focus is None or (focus is not None and np.abs(focus - self._focus).max() > FOLLOWING_STEP):
            self._focus = np.zeros(3) if focus is None else focus
            self._latch([*([self._frame.edge()] if self._frame else []), focus_edge(self._focus)])

    def _is_roamed(self) -> bool:
        """Whether the target is fixed, and more than the window holds."""
        frame = self._frame
        return bool(self._map and frame and frame.zoom == 1 and frame.extent.radius_m > SCENE_RADIUS)

    def _wanted_focus(self) -> Floats | None:
        """The source in a fixed target, where the window would not hold it. None to stay."""
        frame, last = self._frame, self._last
        if not (self._map and frame and last):
            return None
        T = last.result.T_target_source
        if not last.result.accepted and np.array_equal(T, rigid()):  # no pose was found at all
            return None
        sees_all_round = np.linalg.norm(last.source.centre_m) < last.source.radius_m / 2
        source = frame.place(T[:3, 3] if sees_all_round else apply(T, last.source.centre_m))
        is_leaving = sees_all_round and np.linalg.norm(source) > SCENE_RADIUS
        return source if self._is_roamed() or is_leaving else np.zeros(3)

    def _message(self, topic: str) -> Any:
        """None where there is nothing to show."""
        frame, last = self._frame, self._last
        if topic == MARKERS:
            return marker_array([*self._scene_markers(), *self._verdict()])
        if frame and topic == TARGET and self._map:
            return frame.cloud(self._map.cloud, is_map=self._is_roamed())
        if not (frame and last):
            return None
        if topic in (TARGET, SOURCE):
            return frame.cloud(last.target if topic == TARGET else last.source)
        if topic == (ACCEPTED if last.result.accepted else REJECTED):
            return frame.cloud(last.source, last.result.T_target_source)
        if topic == MISFITS and last.result.accepted and not self._is_roamed():  # a map has its own drift
            return frame.points(misfits(last.source, last.target, last.result.T_target_source))
        return None

    def _scene_markers(self) -> list[Any]:
        if not (self._frame and self._last):
            return []
        result = self._last.result
        poses = [result.T_target_source] if self._map else [result.T_target_source, rigid()]
        return [*match_markers(self._frame, result), *sensor_markers(self._frame, poses)]

    def _verdict(self) -> list[Any]:
        status, age_ns = self._status, time.monotonic_ns() - self._last_ns
        problem = [status.message] if status and status.code in INPUT_PROBLEMS else []
        if self._last is None:
            return verdict_markers(["no data", *problem], None)
        result = self._last.result
        word = "accepted" if result.accepted else "rejected"
        notes = [describe_deviation(result.covariance)] if result.accepted else []
        if status and "calibration" in status.values:
            notes.append(f"calibration: {status.values['calibration']}")
        if self._frame and self._frame.zoom != 1:
            notes.append(f"drawn at {self._frame.zoom:g} times life size")
        if age_ns >= SILENCE_NS:
            return verdict_markers(
                [f"no data for {age_ns // NS} s; the last pair was {word}", *problem], None
            )
        colour = palette.LIT_ACCEPTED if result.accepted else palette.LIT_REJECTED
        return verdict_markers([f"{word}, {result.reason}", *notes], colour)
