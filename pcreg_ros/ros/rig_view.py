"""What RViz shows of a rig: every sensor in its colour, and how far its calibration is."""

from collections.abc import Callable
from typing import Any

import numpy as np
from rclpy.node import Node

from pcreg_ros.geometry.transforms import apply
from pcreg_ros.io import palette
from pcreg_ros.io.messages import CLOUD_TYPE, Edge
from pcreg_ros.io.pose_wording import describe_deviation
from pcreg_ros.ros.convert import message_class
from pcreg_ros.ros.qos import profile
from pcreg_ros.ros.view import MARKERS, TYPES
from pcreg_ros.ros.view_frame import ViewFrame, empty_coloured_cloud, focus_edge
from pcreg_ros.ros.view_markers import legend_markers, marker_array, sensor_markers, verdict_markers
from pcreg_ros.stream.calibration.rig_folder import drawn_sensors
from pcreg_ros.stream.calibration.rig_graph import RigGraph
from pcreg_ros.stream.calibration.rig_session import RigResult, RigSession, SensorResult

CLOUDS = "~/view/rig"


class RigView:
    """Call `draw` once a second. `latch` is given its edges for /tf_static."""

    def __init__(self, node: Node, session: RigSession, latch: Callable[[list[Edge]], None]) -> None:
        self._clouds, self._markers = (
            node.create_publisher(message_class(kind), topic, profile(1, latched=True))
            for topic, kind in ((CLOUDS, CLOUD_TYPE), (MARKERS, TYPES[MARKERS]))
        )
        self._session, self._latch = session, latch
        self._frame: ViewFrame | None = None
        self._drawn_graph: RigGraph | None = None
        self._last_markers: Any = None

    def draw(self, silent_topics: set[str]) -> None:
        if not (self._clouds.get_subscription_count() or self._markers.get_subscription_count()):
            self._last_markers = None
            if self._drawn_graph and self._drawn_graph is not self._session.calibrator.graph:  # out of date
                self._clouds.publish(empty_coloured_cloud())
                self._drawn_graph = None
            return
        result, graph = self._session.result(), self._session.calibrator.graph
        if graph is not self._drawn_graph:
            self._drawn_graph = graph
            self._aim(result)
            self._clouds.publish(self._cloud_message(result))
        self._last_markers = marker_array(self._marker_list(result, silent_topics))
        self.renew()

    def renew(self) -> None:
        """For any thread: a measurement may take longer than markers last."""
        if markers := self._last_markers:
            self._markers.publish(markers)

    def _aim(self, result: RigResult) -> None:
        """At the middle of what all the calibrated sensors see."""
        cloud = result.clouds.get(result.topic)
        if cloud is None:
            self._latch([focus_edge(np.zeros(3))])
            return
        if not (self._frame and self._frame.suits(cloud, result.frame)):
            self._frame = ViewFrame.around(cloud, result.frame)
        middles_m = [
            apply(one.T_after, np.median(one.points, 0)) for one in drawn_sensors(result) if one.accepted
        ]
        self._latch([self._frame.edge(), focus_edge(self._frame.place(np.mean(middles_m, 0)))])

    def _cloud_message(self, result: RigResult) -> Any:
        """A sensor that is not calibrated is at its best estimate, in the colour of a rejection."""
        parts = [
            (
                apply(one.T_after, one.points),
                np.array(palette.rgb_bytes(one.colour if one.accepted else palette.LIT_REJECTED)),
            )
            for one in drawn_sensors(result)
        ]
        return self._frame.coloured(parts) if self._frame and parts else empty_coloured_cloud()

    def _marker_list(self, result: RigResult, silent_topics: set[str]) -> list[Any]:
        placed = [
            sensor.mounting.pose.T
            for sensor in result.sensors
            if sensor.mounting.accepted and sensor.mounting.pose
        ]
        headline = f"{len(placed)} of {len(result.sensors)} sensors calibrated"
        if self._frame and self._frame.zoom != 1:
            headline += f"; {self._frame.zoom:g} times life size"
        lamp = palette.LIT_ACCEPTED if result.accepted else palette.LIT_REJECTED
        states = [
            (result.topic, "the reference"),
            *((sensor.topic, _progress(sensor)) for sensor in result.sensors),
        ]
        rows = [
            (
                f"{topic}: {'no data; ' if topic in silent_topics else ''}{state}",
                palette.sensor_colour(number),
            )
            for number, (topic, state) in enumerate(states)
        ]
        axes = sensor_markers(self._frame, [np.eye(4), *placed]) if self._frame else []
        return [
            *verdict_markers([headline], None if result.topic in silent_topics else lamp),
            *legend_markers(rows),
            *axes,
        ]


def _progress(sensor: SensorResult) -> str:
    mounting = sensor.mounting
    if mounting.accepted and mounting.pose:
        return f"settled, {describe_deviation(mounting.pose.covariance)}"
    return mounting.state.text
