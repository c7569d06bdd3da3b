"""The frame that RViz draws in: upright, near the data, and at a size that suits one fixed camera."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Points, Transform
from pcreg_ros.geometry.transforms import apply, invert, rigid
from pcreg_ros.geometry.voxels import thin
from pcreg_ros.io.framing import Extent, upright_axes
from pcreg_ros.io.messages import Edge
from pcreg_ros.io.point_cloud import PointCloud
from pcreg_ros.registration.cloud import Cloud
from pcreg_ros.ros.convert import build

VIEW_FRAME = "pcreg_view"  # RViz's fixed frame, whatever the user's frames are called
FOCUS_FRAME = "pcreg_focus"  # what its camera looks at
SCENE_RADIUS = 25.0  # what fills the window at the camera distance of config/pcreg.rviz
LIFE_SIZE = (0.35, 1.5)  # a scene that wants a zoom between these gets none
MIN_RADIUS_M = 1e-3
VIEW_POINTS = 100_000  # enough to judge a fit by eye, and quick to send
MAP_POINTS = 1_000_000  # what RViz still draws smoothly
MAP_BRIGHTNESS = 0.25  # a map fills the window, and the scan and the verdict must stand out from it
GROUND_BRIGHTNESS = 0.45
SHADED_POINTS = 5000
FLOOR_PERCENTILE, TOP_PERCENTILE = 5, 97
MAX_GROWTH = 2.0  # of a scene, before it is framed anew


@dataclass(frozen=True, eq=False)
class ViewFrame:
    """No message can move RViz's camera, so a small scene is drawn `zoom` times as large instead."""

    parent: str
    T_parent_view: Transform
    zoom: float
    extent: Extent  # of the cloud that it was placed for

    @classmethod
    def around(cls, cloud: Cloud, frame: str, *, fixed: bool = False) -> "ViewFrame":
        """A `fixed` cloud may be a map, which is neither levelled nor shrunk, and is entered at a point."""
        extent = Extent.of(cloud)
        zoom, middle_m = _zoom(extent.radius_m), extent.middle_m
        if fixed and zoom < 1:
            some_m = thin(cloud.points, VIEW_POINTS) + cloud.centre_m
            zoom, middle_m = 1.0, some_m[np.linalg.norm(some_m - middle_m, axis=1).argmin()]
        return cls(frame, rigid(upright_axes(cloud, frame, level=not fixed), middle_m), zoom, extent)

    def suits(self, cloud: Cloud, frame: str) -> bool:
        """Whether a later cloud is still in view. A view that followed each one would tremble."""
        if frame != self.parent:
            return False
        if not cloud.usable:
            return True
        then, now = self.extent, Extent.of(cloud)
        like_size = then.radius_m / MAX_GROWTH < now.radius_m < then.radius_m * MAX_GROWTH
        return like_size and bool(np.linalg.norm(now.middle_m - then.middle_m) < then.radius_m)

    def edge(self) -> Edge:
        return Edge(self.parent, VIEW_FRAME, self.T_parent_view, 0, static=True)

    def place(self, points_m: Points) -> Points:
        """From the parent frame to where they are drawn."""
        return self.zoom * apply(invert(self.T_parent_view), points_m)

    def cloud(self, cloud: Cloud, T_parent_cloud: Transform | None = None, *, is_map: bool = False) -> Any:
        """A PointCloud2 whose intensity rises with height from 0 to 1, so that the ground is dim."""
        most, brightness = (MAP_POINTS, MAP_BRIGHTNESS) if is_map else (VIEW_POINTS, 1.0)
        T_view_centred = invert(self.T_parent_view) @ (rigid() if T_parent_cloud is None else T_parent_cloud)
        T_view_centred = T_view_centred @ rigid(None, cloud.centre_m)
        # Not a matrix product, which at this size would wake BLAS's spinning threads.
        turned = np.einsum("ij,nj->in", T_view_centred[:3, :3].astype(np.float32), thin(cloud.points, most))
        x, y, z = (self.zoom * (turned + T_view_centred[:3, 3:])).astype(np.float32)
        return _message(x, y, z, brightness * _shades(z))

    def coloured(self, parts: list[tuple[Points, Floats]]) -> Any:
        """One PointCloud2 of clouds in the parent frame, each in its red, green and blue."""
        placed = [self.place(thin(points_m, VIEW_POINTS)).astype(np.float32) for points_m, _ in parts]
        x, y, z = np.concatenate(placed).T
        colours = np.repeat([rgb for _, rgb in parts], [len(points) for points in placed], 0)
        red, green, blue = (
            (colours * (GROUND_BRIGHTNESS + (1 - GROUND_BRIGHTNESS) * _shades(z))[:, None])
            .astype(np.uint32)
            .T
        )
        return _coloured_message(x, y, z, (red << 16 | green << 8 | blue).view(np.float32))

    def points(self, points_m: Points) -> Any:
        """A PointCloud2 of a few points in the parent frame, all at full intensity."""
        x, y, z = self.place(points_m).T.astype(np.float32)
        return _message(x, y, z, np.ones_like(z))


def focus_edge(focus: Floats) -> Edge:
    """Static, so that it needs no clock and reaches a viewer that comes late."""
    return Edge(VIEW_FRAME, FOCUS_FRAME, rigid(None, focus), 0, static=True)


def empty_cloud() -> Any:
    """It clears a display."""
    return _message(*np.zeros((4, 0), np.float32))


def empty_coloured_cloud() -> Any:
    """With no rgb field, RViz would give up colouring that display."""
    return _coloured_message(*np.zeros((4, 0), np.float32))


def _coloured_message(x: Floats, y: Floats, z: Floats, rgb: Floats) -> Any:
    return build.cloud(PointCloud.from_columns({"x": x, "y": y, "z": z, "rgb": rgb}), VIEW_FRAME, 0)


def _message(x: Floats, y: Floats, z: Floats, intensity: Floats) -> Any:
    return build.cloud(
        PointCloud.from_columns({"x": x, "y": y, "z": z, "intensity": intensity}), VIEW_FRAME, 0
    )


def _shades(heights: Floats) -> Floats:
    if not len(heights):
        return heights
    floor, top = np.percentile(thin(heights, SHADED_POINTS), [FLOOR_PERCENTILE, TOP_PERCENTILE])
    if top == floor:
        return np.ones_like(heights)
    shades: Floats = np.sqrt(np.clip((heights - floor) / (top - floor), 0, 1)).astype(np.float32)
    return shades


def _zoom(radius_m: float) -> float:
    """A round number, since it is written on the screen."""
    wanted = SCENE_RADIUS / max(radius_m, MIN_RADIUS_M)
    if not radius_m or LIFE_SIZE[0] < wanted < LIFE_SIZE[1]:
        return 1.0
    return float(f"{wanted:.1g}")
