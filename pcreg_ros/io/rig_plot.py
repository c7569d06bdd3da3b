"""A picture of a rig's calibration: from above and from the side, before and after, and its overlaps."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from pcreg_ros.geometry.arrays import Floats, Points, Transform
from pcreg_ros.geometry.transforms import apply, rigid
from pcreg_ros.geometry.voxels import natural_scale, thin, voxelise
from pcreg_ros.io.plots import save_figure

DRAWN_POINTS = 30_000
LAYERS = 5
CLOSE_UPS = 4
CLOSE_UP = 1.0  # in scales, either way
RAISED = 0.4  # in scales above the lowest points, which are the floor's
SHOWN_PERCENT = 90  # of the points


@dataclass(frozen=True)
class Drawn:
    name: str
    colour: str
    points: Points  # in its own frame; the poses are in the reference's
    T_before: Transform
    T_after: Transform
    accepted: bool


def plot_rig(sensors: list[Drawn], up: Floats, path: Path) -> None:
    """In the frame of the first sensor, turned by the least that makes `up` its z."""
    T_level = rigid(Rotation.align_vectors([(0, 0, 1)], [up])[0].as_matrix())
    before = [apply(T_level @ sensor.T_before, sensor.points) for sensor in sensors]
    after = [apply(T_level @ sensor.T_after, sensor.points) for sensor in sensors]
    everything = np.concatenate([thin(points, DRAWN_POINTS) for points in after])
    reach_m = np.percentile(np.abs(everything[:, :2]).max(1), SHOWN_PERCENT)
    floor_m = float(np.percentile(everything[:, 2], 1))
    figure = Figure(figsize=(14, 14), layout="constrained")
    figure.suptitle(f"In the frame of {sensors[0].name}, levelled", parse_math=False)
    rows: Any = figure.subfigures(3, height_ratios=(7, 3, 4))
    tops, sides, close = rows[0].subplots(1, 2), rows[1].subplots(1, 2), rows[2].subplots(1, CLOSE_UPS)
    for top, side, title, clouds in zip(tops, sides, ("Before", "After"), (before, after), strict=True):
        _scatter(top, sensors, clouds, (0, 1), 1.2)
        top.set(title=f"{title}, from above", xlim=(-reach_m, reach_m), ylim=(-reach_m, reach_m))
        _scatter(
            side, sensors, [points[np.abs(points[:, 1]) < reach_m / 2] for points in clouds], (0, 2), 1.2
        )
        middle_m = floor_m + reach_m / 8
        side.set(
            title=f"{title}, from the side",
            xlim=(-reach_m / 2, reach_m / 2),
            ylim=middle_m + np.array([-1, 1]) * reach_m / 5,
        )
    _close_ups(close, sensors, after, floor_m)
    keys = [Line2D([], [], marker="o", linestyle="", color=sensor.colour) for sensor in sensors]
    names = [sensor.name.replace("$", r"\$") + ("" if sensor.accepted else " (FAILED)") for sensor in sensors]
    tops[1].legend(keys, names, loc="upper right")
    save_figure(figure, path)


def _close_ups(panels: Any, sensors: list[Drawn], clouds: list[Points], floor_m: float) -> None:
    """For each sensor, where most of what stands above the floor is also seen by another."""
    scale_m = natural_scale(clouds[0])
    raised = [points[points[:, 2] > floor_m + RAISED * scale_m] for points in clouds]
    voxels = [voxelise(points, scale_m / 4) for points in raised]
    for panel in panels:
        panel.set_axis_off()
    for number, panel in zip(range(1, len(sensors)), panels, strict=False):
        others = np.concatenate(voxels[:number] + voxels[number + 1 :])
        shared = thin(voxels[number][KDTree(others).query(voxels[number])[0] < scale_m / 4], 3000)
        panel.set_title(
            f"{sensors[number].name}, close up" if len(shared) else f"{sensors[number].name}: no overlap",
            parse_math=False,
        )
        if not len(shared):
            continue
        from_above = shared[:, :2]  # walls and poles stack up, and show an error best
        middle_m = shared[
            KDTree(from_above).query_ball_point(from_above, scale_m / 6, return_length=True).argmax()
        ]
        half_m = scale_m * np.array([CLOSE_UP, CLOSE_UP, 0.5])
        _scatter(
            panel,
            sensors,
            [points[np.all(np.abs(points - middle_m) < half_m, 1)] for points in raised],
            (0, 1),
            2.5,
        )
        panel.set(
            xlim=middle_m[0] + half_m[0] * np.array([-1, 1]), ylim=middle_m[1] + half_m[1] * np.array([-1, 1])
        )
        panel.set_axis_on()


def _scatter(
    panel: Any, sensors: list[Drawn], clouds: list[Points], axes: tuple[int, int], size: float
) -> None:
    """By turns, so that no sensor hides another."""
    for layer in range(LAYERS):
        for sensor, points in zip(sensors, clouds, strict=True):
            shown = thin(points, DRAWN_POINTS)[layer::LAYERS, axes]
            panel.plot(*shown.T, ".", color=sensor.colour, markersize=size, mew=0)
    panel.set(xlabel=f"{'xyz'[axes[0]]} (m)", ylabel=f"{'xyz'[axes[1]]} (m)", aspect="equal")
