"""Pictures of a run and of a map."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from pcreg_ros.geometry.arrays import Floats, Points, Transform
from pcreg_ros.geometry.transforms import roll_pitch_yaw
from pcreg_ros.geometry.voxels import thin
from pcreg_ros.io.atomic import atomic_path
from pcreg_ros.io.palette import ACCEPTED, REJECTED, SOURCE, TARGET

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


def plot_run(moments: Sequence[Moment], path: Path) -> None:
    """Pose, fitness and latency against time."""
    figure = Figure(figsize=(10, 9), layout="constrained")
    shift, turn, fitness, latency = figure.subplots(4, sharex=True)
    start_s = min((moment.time_s for moment in moments), default=0)
    times_s = np.array([moment.time_s - start_s for moment in moments])
    accepted = np.array([moment.accepted for moment in moments], bool)
    transforms = [moment.T_target_source for moment in moments]
    poses = np.array([[*T[:3, 3], *roll_pitch_yaw(T)] for T in transforms]).reshape(-1, 6)
    poses[~accepted] = np.nan
    shift.plot(times_s, poses[:, :3], ".-", label=list("xyz"))
    turn.plot(times_s, np.degrees(poses[:, 3:]), ".-", label=["roll", "pitch", "yaw"])
    shares = np.array([moment.fitness for moment in moments])
    fitness.plot(times_s[accepted], shares[accepted], ".", color=ACCEPTED, label="accepted")
    fitness.plot(times_s[~accepted], shares[~accepted], "x", color=REJECTED, label="rejected")
    latency.plot(times_s, [1e3 * moment.latency_s for moment in moments], ".-", color="0.3")
    shift.ticklabel_format(useOffset=False, style="plain")
    shift.set(ylabel="translation (m)", title=f"{accepted.sum()} of {len(moments)} pairs accepted")
    turn.set(ylabel="rotation (deg)")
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
    panel.plot(*ends_m[:, 1].T, "o", color=ACCEPTED, markersize=4, label=f"loops closed: {len(loops)}")
    panel.plot(*way_m[0, axes], "s", color=TARGET, label="start")
    panel.set(xlabel="x (m)", ylabel=f"{'xyz'[axes[1]]} (m)")
    figure.legend(loc="outside upper center", ncols=3)
    save_figure(figure, path)


def save_figure(figure: Figure, path: Path) -> None:
    with atomic_path(path) as draft:
        figure.savefig(draft, dpi=100, format=path.suffix[1:].lower() or "png")
