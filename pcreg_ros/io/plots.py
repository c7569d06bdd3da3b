"""Pictures of a registration, of a run and of a map."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from pcreg_ros.geometry.arrays import Floats, Points, Transform
from pcreg_ros.geometry.transforms import apply, difference
from pcreg_ros.geometry.voxels import thin
from pcreg_ros.io.atomic import atomic_path
from pcreg_ros.registration.cloud import Cloud
from pcreg_ros.registration.result import Registration

TARGET, SOURCE, AGREES, DISAGREES = "#1f77b4", "#f08010", "#109040", "#d02030"
DRAWN_POINTS = 25_000
DRAWN_MATCHES = 60
MAP_POINTS = 3_000_000
MAP_PIXELS = 800


@dataclass(frozen=True)
class Moment:
    """The little that is kept of each pair of a run."""

    time_s: float
    T_target_source: Transform
    accepted: bool
    fitness: float
    latency_s: float


def drawn_points(cloud: Cloud) -> Points:
    points: Points = thin(cloud.points, DRAWN_POINTS) + cloud.centre_m
    return points


def plot_registration(source: Cloud, target: Cloud, result: Registration, path: Path) -> None:
    """Before, after and any matches, seen along the target's thinnest direction."""
    source_m, target_m = drawn_points(source), drawn_points(target)
    moved_m = apply(result.T_target_source, source_m)
    spread = target_m - target.centre_m
    near = spread[np.linalg.norm(spread, axis=1) <= target.radius_m]
    axes = np.linalg.eigh(near.T @ near)[1][:, [2, 1]]

    def flat(points: Points) -> Floats:
        projected: Floats = (points - target.centre_m) @ axes
        return projected

    panels = 3 if len(result.matches) else 2
    figure = Figure(figsize=(5 * panels, 5), layout="constrained")
    before, after, *rest = figure.subplots(1, panels)
    _scatter(before, "Before", flat(source_m), flat(target_m))
    _scatter(after, "After", flat(moved_m), flat(target_m))
    for panel in rest:
        aside = np.array(
            [0, 1.15 * np.ptp(np.percentile(flat(np.vstack([target_m, moved_m]))[:, 1], [1, 99]))]
        )
        _scatter(
            panel,
            "Surest keypoint matches (green agree with the pose)",
            flat(moved_m) + aside,
            flat(target_m),
        )
        shown = result.matches[:DRAWN_MATCHES]
        starts = flat(apply(result.T_target_source, shown[:, 0])) + aside
        colours = np.where(result.match_agrees[:DRAWN_MATCHES], AGREES, DISAGREES)
        panel.add_collection(
            LineCollection(list(np.stack([starts, flat(shown[:, 1])], 1)), colors=colours, linewidths=0.7)
        )
    before.legend(markerscale=8, loc="upper right")
    title = f"{'Accepted' if result.accepted else 'Rejected'}, {result.reason}"
    figure.suptitle(
        fill(title, 50 * panels), color=AGREES if result.accepted else DISAGREES, parse_math=False
    )
    save_figure(figure, path)


def _scatter(panel: Any, title: str, source: Floats, target: Floats) -> None:
    for points, colour, label in ((target, TARGET, "target"), (source, SOURCE, "source")):
        panel.plot(
            *points.T,
            ".",
            color=colour,
            label=label,
            markersize=np.clip(9000 / (len(points) + 1), 1.8, 5),
            mew=0,
        )
    if len(both := np.vstack([source, target])):
        low, high = np.percentile(both, [1, 99], axis=0)
        middle, half = (low + high) / 2, 0.55 * (high - low).max() + 1e-9
        panel.set(xlim=(middle[0] - half, middle[0] + half), ylim=(middle[1] - half, middle[1] + half))
    panel.set(title=title, xlabel="m", aspect="equal")


def plot_run(moments: Sequence[Moment], path: Path) -> None:
    """Pose, fitness and latency against time."""
    figure = Figure(figsize=(10, 9), layout="constrained")
    shift, turn, fitness, latency = figure.subplots(4, sharex=True)
    times_s = np.array([moment.time_s for moment in moments]) - min(
        (moment.time_s for moment in moments), default=0
    )
    accepted = np.array([moment.accepted for moment in moments], bool)
    poses = np.array([difference(moment.T_target_source, np.eye(4)) for moment in moments]).reshape(-1, 6)
    poses[~accepted] = np.nan
    shift.plot(times_s, poses[:, :3], ".-", label=list("xyz"))
    turn.plot(times_s, np.degrees(poses[:, 3:]), ".-", label=list("xyz"))
    shares = np.array([moment.fitness for moment in moments])
    fitness.plot(times_s[accepted], shares[accepted], ".", color=AGREES, label="accepted")
    fitness.plot(times_s[~accepted], shares[~accepted], "x", color=DISAGREES, label="rejected")
    latency.plot(times_s, [1e3 * moment.latency_s for moment in moments], ".-", color="0.3")
    shift.set(ylabel="translation (m)", title=f"{accepted.sum()} of {len(moments)} pairs accepted")
    turn.set(ylabel="rotation vector (deg)")
    fitness.set(ylabel="fitness", ylim=(-0.03, 1.03))
    latency.set(ylabel="latency (ms)", xlabel="time (s)", ylim=(0, None))
    for panel in (shift, turn, fitness):
        panel.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    save_figure(figure, path)


def plot_map(
    points: Points, poses: Sequence[Transform], loops: Sequence[tuple[Floats, Floats]], path: Path
) -> None:
    """From above, which is along y for a map in an optical frame. Walls are dark, since they are dense."""
    way_m, some_m = np.array(poses)[:, :3, 3], thin(points, MAP_POINTS)
    low_m, high_m = np.percentile(some_m, [0.5, 99.5], axis=0)
    low_m, high_m = np.minimum(low_m, way_m.min(0)), np.maximum(high_m, way_m.max(0))
    optical = (high_m - low_m)[1] < (high_m - low_m)[2] / 2
    axes = [0, 2] if optical else [0, 1]
    pixel_m = (high_m - low_m)[axes].max() / MAP_PIXELS
    edges_m = [np.arange(low_m[axis] - 10 * pixel_m, high_m[axis] + 10 * pixel_m, pixel_m) for axis in axes]
    density, _, _ = np.histogram2d(some_m[:, axes[0]], some_m[:, axes[1]], bins=edges_m)
    figure = Figure(
        figsize=(12, np.clip(12 * len(edges_m[1]) / len(edges_m[0]) + 1, 4, 12)), layout="constrained"
    )
    panel = figure.subplots()
    extent_m = (edges_m[0][0], edges_m[0][-1], edges_m[1][0], edges_m[1][-1])
    panel.imshow(
        np.log1p(density.T),
        cmap="Greys",
        origin="lower",
        extent=extent_m,
        vmax=np.log1p(np.percentile(density[density > 0], 99)),
    )
    panel.plot(*way_m[:, axes].T, color=SOURCE, linewidth=1.2, label="trajectory")
    ends_m = np.reshape(loops, (-1, 2, 3))[..., axes]
    panel.plot(*ends_m[:, 1].T, "o", color=AGREES, markersize=4, label=f"loops closed: {len(loops)}")
    panel.plot(*way_m[0, axes], "s", color=TARGET, label="start")
    panel.set(xlabel="x (m)", ylabel=f"{'xyz'[axes[1]]} (m)")
    figure.legend(loc="outside upper center", ncols=3)
    save_figure(figure, path)


def save_figure(figure: Figure, path: Path) -> None:
    with atomic_path(path) as draft:
        figure.savefig(draft, dpi=100, format=path.suffix[1:].lower() or "png")
