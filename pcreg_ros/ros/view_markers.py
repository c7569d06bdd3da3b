"""What RViz draws beside the clouds: the verdict, the sensors and the matches."""

from textwrap import shorten, wrap
from typing import Any

import numpy as np
from matplotlib.colors import to_rgba
from numpy.typing import ArrayLike

from pcreg_ros.geometry.arrays import Points, Transform
from pcreg_ros.io import palette
from pcreg_ros.io.messages import NS
from pcreg_ros.io.residuals import placed_matches
from pcreg_ros.registration.result import Registration
from pcreg_ros.ros.convert import build, message_class
from pcreg_ros.ros.view_frame import FOCUS_FRAME, VIEW_FRAME, ViewFrame

Marker = message_class("visualization_msgs/msg/Marker")

LIFETIME_NS = 3 * NS  # a running node renews its markers every second
DRAWN_MATCHES = 100  # more would hide the clouds
COLUMNS, MAX_LINES = 52, 6
LEGEND_COLUMNS = 66

# As drawn, for the camera of config/pcreg.rviz.
TEXT_TOP, LETTER_HEIGHT, SPACE_WIDTH = 27.0, 1.45, 0.55
LAMP_PLACE, LAMP_DIAMETER = (0, 21.5, 24.5), 4.2
DOT_SIZE, AXIS_LENGTH, AXIS_WIDTH = 0.4, 2.5, 0.2


def marker_array(markers: list[Any]) -> Any:
    return build.make("visualization_msgs/MarkerArray", markers=markers)


def verdict_markers(lines: list[str], colour: str | None) -> list[Any]:
    """Text at the top of the window, beside a lamp in its colour. With no colour the lamp is out.

    The lamp hides the words "no data", which alone never expire. So they show when the node has died.
    """
    rows = [row for line in lines for row in wrap(line, COLUMNS)]
    if len(rows) > MAX_LINES:
        rows = [*rows[: MAX_LINES - 1], "... (the log has the rest)"]
    no_data = _text("no data", "no\ndata", palette.LIT_NO_DATA, LAMP_PLACE, 0.9)
    no_data.lifetime.sec = 0
    lamp = _on_screen("lamp", Marker.SPHERE, colour or palette.LIT_NO_DATA, LAMP_PLACE, [LAMP_DIAMETER] * 3)
    lamp.action = Marker.ADD if colour else Marker.DELETE
    middle = (0, 0, TEXT_TOP - 0.6 * LETTER_HEIGHT * len(rows))
    return [no_data, lamp, _text("verdict", "\n".join(rows), colour or palette.LIT_NO_DATA, middle)]


def legend_markers(rows: list[tuple[str, str]]) -> list[Any]:
    """Lines of text, each with its colour, below a verdict of one row."""
    markers = []
    for number, (text, colour) in enumerate(rows):
        place = (0, 0, TEXT_TOP - LETTER_HEIGHT * (2.0 + 1.1 * number))
        markers.append(
            _text("legend", shorten(text, LEGEND_COLUMNS, placeholder=" ..."), colour, place, 0.75)
        )
        markers[-1].id = number
    return markers


def sensor_markers(view: ViewFrame, poses: list[Transform]) -> list[Any]:
    """The axes of frames, given in the view's parent. RViz's own TF display knows nothing of the zoom."""
    markers = []
    for axis, colour in enumerate(palette.AXES):
        ends_m = [(T[:3, 3], T[:3, 3] + T[:3, axis] * AXIS_LENGTH / view.zoom) for T in poses]
        marker = _in_scene("sensors", Marker.LINE_LIST, colour, AXIS_WIDTH, view.place(np.array(ends_m)))
        marker.id = axis
        markers.append(marker)
    return markers


def match_markers(view: ViewFrame, result: Registration) -> list[Any]:
    """Keypoints and matches, where the best pose puts them."""
    ends, agrees = view.place(placed_matches(result, DRAWN_MATCHES)), result.match_agrees[:DRAWN_MATCHES]
    return [
        _in_scene("source keypoints", Marker.SPHERE_LIST, palette.LIT_SOURCE, DOT_SIZE, ends[:, 0]),
        _in_scene("target keypoints", Marker.SPHERE_LIST, palette.LIT_TARGET, DOT_SIZE, ends[:, 1]),
        _in_scene("agreeing matches", Marker.LINE_LIST, palette.LIT_ACCEPTED, DOT_SIZE / 3, ends[agrees]),
        _in_scene("other matches", Marker.LINE_LIST, palette.LIT_SOURCE, DOT_SIZE / 8, ends[~agrees]),
    ]


def _marker(name: str, kind: int, colour: str, frame: str, scale: list[float]) -> Any:
    marker = Marker(
        header=build.header(frame, 0),  # stamp 0 needs no tf history
        ns=name,
        type=kind,
        scale=build.vector("Vector3", scale),
        color=build.make("std_msgs/ColorRGBA", **dict(zip("rgba", to_rgba(colour), strict=True))),
    )
    marker.lifetime.sec = LIFETIME_NS // NS
    return marker


def _in_scene(name: str, kind: int, colour: str, size: float, points: Points) -> Any:
    marker = _marker(name, kind, colour, VIEW_FRAME, [size] * 3)
    marker.points = [build.vector("Point", point) for point in points.reshape(-1, 3)]
    marker.action = Marker.ADD if len(points) else Marker.DELETE
    return marker


def _on_screen(name: str, kind: int, colour: str, place: ArrayLike, scale: list[float]) -> Any:
    marker = _marker(name, kind, colour, FOCUS_FRAME, scale)
    marker.frame_locked = True  # it moves with the camera
    marker.pose.position = build.vector("Point", np.asarray(place))
    return marker


def _text(name: str, text: str, colour: str, place: ArrayLike, size: float = 1.0) -> Any:
    marker = _on_screen(
        name, Marker.TEXT_VIEW_FACING, colour, place, [size * SPACE_WIDTH, 0.0, size * LETTER_HEIGHT]
    )
    marker.text = text
    return marker
