"""The picture of one registration, in the target's own coordinates."""

from dataclasses import dataclass, replace
from pathlib import Path
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pcreg_ros.geometry.arrays import Floats, Points
from pcreg_ros.geometry.transforms import apply
from pcreg_ros.geometry.voxels import thin
from pcreg_ros.io import palette
from pcreg_ros.io.framing import Extent, is_optical
from pcreg_ros.io.plots import save_figure
from pcreg_ros.io.pose_wording import describe_pose, length_text
from pcreg_ros.io.residuals import placed_matches, residuals_m
from pcreg_ros.registration.cloud import Cloud
from pcreg_ros.registration.result import Registration

DRAWN_POINTS = 40_000
DRAWN_MATCHES = 60
CLOSE_UP_RATIO = 2.0  # of the radii: beside a cloud so much wider, the other is too small to judge
MARGIN = 1.15
RESIDUAL_RANGE = 0.3  # of the colours, in scales: beyond a depth camera's noise
MAX_RESIDUAL_RANGE_M = 0.15  # so that 10 cm stands out in a street too
HALO = 1.7  # the target's dots are larger, so that a source that fits does not hide them
TITLE_COLUMNS = 120
SIDE_SHAPE = 0.4  # height to width


@dataclass(frozen=True)
class Projection:
    """The axes that run across and up the page, chosen so that nothing is mirrored."""

    across: int
    up: int
    up_is_negative: bool = False

    def flat(self, points: Points) -> Floats:
        return points[..., [self.across, self.up]]


ABOVE, SIDE = Projection(0, 1), Projection(0, 2)
OPTICAL_ABOVE, OPTICAL_SIDE = Projection(0, 2), Projection(2, 1, up_is_negative=True)


def plot_registration(source: Cloud, target: Cloud, result: Registration, path: Path) -> None:
    save_figure(registration_figure(source, target, result), path)


def registration_figure(source: Cloud, target: Cloud, result: Registration) -> Figure:
    """From above: before (or the whole of a map), after, and the residuals. Below them, from the side."""
    above, side = (OPTICAL_ABOVE, OPTICAL_SIDE) if is_optical(target) else (ABOVE, SIDE)
    moved = Cloud(
        source.points @ result.T_target_source[:3, :3].T.astype(np.float32),
        apply(result.T_target_source, source.centre_m),
        scale_m=source.scale_m,
    )
    small, large = sorted(map(Extent.of, (moved, target)), key=lambda extent: extent.radius_m)
    colour = palette.ACCEPTED if result.accepted else palette.REJECTED
    figure = Figure(figsize=(15, 9.5), layout="constrained")
    panels = figure.subplot_mosaic(
        [["first", "after", "residuals"], ["side", "side", "matches" if len(result.matches) else "side"]],
        height_ratios=(5, 4),
    )

    if large.radius_m > CLOSE_UP_RATIO * small.radius_m > 0:
        shown = small
        _clouds(panels["first"], above, _drawn(moved), _drawn(target), colour)
        _frame(panels["first"], "The whole, from above", above, replace(large, radius_m=1.3 * large.radius_m))
        half_m = MARGIN * small.radius_m
        left_m, bottom_m = above.flat(small.middle_m) - half_m
        panels["first"].indicate_inset((left_m, bottom_m, 2 * half_m, 2 * half_m), edgecolor="black", alpha=1)
        moved, target = (_near(cloud, small) for cloud in (moved, target))
    else:
        shown = _around([small, large])
        _clouds(panels["first"], above, _drawn(source), _drawn(target), palette.SOURCE)
        _frame(panels["first"], "Before, from above", above, _around([Extent.of(source), Extent.of(target)]))

    for name, title, projection in (("after", "After, from above", above), ("side", "From the side", side)):
        _clouds(panels[name], projection, _drawn(moved), _drawn(target), colour)
        _frame(panels[name], title, projection, shown)
    _fit_height(panels["side"], side, np.vstack([_drawn(moved), _drawn(target)]))
    panels["after"].legend(markerscale=3, loc="upper right")
    median_m = _residuals(panels["residuals"], above, moved, target)
    title = "No shared surface" if median_m is None else f"Residuals: median {length_text(median_m)}"
    _frame(panels["residuals"], title, above, shown)
    if "matches" in panels:
        _matches(panels["matches"], above, target, result)
        _frame(panels["matches"], "Surest keypoint matches", above, shown)

    verdict = fill(f"{'Accepted' if result.accepted else 'Rejected'}, {result.reason}", TITLE_COLUMNS)
    pose = describe_pose(result.T_target_source, result.covariance if result.accepted else None)
    figure.suptitle(f"{verdict}\n{pose}", color=colour, parse_math=False)
    return figure


def _drawn(cloud: Cloud) -> Points:
    points: Points = thin(cloud.points, DRAWN_POINTS) + cloud.centre_m
    return points


def _near(cloud: Cloud, extent: Extent) -> Cloud:
    """Enough to fill the corners of a square about the extent."""
    return cloud.within(extent.middle_m, 1.5 * MARGIN * extent.radius_m)


def _around(extents: list[Extent]) -> Extent:
    low_m = np.min([extent.middle_m - extent.radius_m for extent in extents], axis=0)
    high_m = np.max([extent.middle_m + extent.radius_m for extent in extents], axis=0)
    return Extent((low_m + high_m) / 2, float((high_m - low_m).max()) / 2)


def _dot_size(points: Points) -> float:
    return float(np.clip(9000 / (len(points) + 1), 1.4, 5))


def _dots(
    panel: Any, projection: Projection, points: Points, colour: str, label: str, growth: float = 1
) -> None:
    size = growth * _dot_size(points)
    panel.plot(*projection.flat(points).T, ".", color=colour, label=label, ms=size, mew=0, rasterized=True)


def _clouds(panel: Any, projection: Projection, source_m: Points, target_m: Points, colour: str) -> None:
    _dots(panel, projection, target_m, palette.TARGET, "target", HALO)
    _dots(panel, projection, source_m, colour, "source")


def _frame(panel: Any, title: str, projection: Projection, extent: Extent) -> None:
    across_m, up_m = projection.flat(extent.middle_m)
    half_m = MARGIN * extent.radius_m or 1.0
    panel.set(
        title=title,
        aspect="equal",
        xlabel=f"{'xyz'[projection.across]} (m)",
        ylabel=f"{'xyz'[projection.up]} (m)",
        xlim=(across_m - half_m, across_m + half_m),
        ylim=(up_m - half_m, up_m + half_m),
    )
    panel.yaxis.set_inverted(projection.up_is_negative)
    panel.ticklabel_format(useOffset=False, style="plain")  # UTM coordinates are written out
    panel.locator_params(nbins=5)


def _fit_height(panel: Any, projection: Projection, points: Points) -> None:
    """A side view is wide, so it is narrowed to the clouds' height, or widened to hold it."""
    if not len(points):
        return
    low_m, high_m = np.percentile(points[:, projection.up], [0.5, 99.5])
    left_m, right_m = panel.get_xlim()
    half_height_m = max(MARGIN * (high_m - low_m), SIDE_SHAPE * (right_m - left_m)) / 2
    panel.set_ylim((low_m + high_m) / 2 + np.array([-1, 1]) * half_height_m)
    panel.set_xlim((left_m + right_m) / 2 + np.array([-1, 1]) * half_height_m / SIDE_SHAPE)
    panel.yaxis.set_inverted(projection.up_is_negative)


def _residuals(panel: Any, projection: Projection, moved: Cloud, target: Cloud) -> float | None:
    """Draws them, and returns their median."""
    points = _drawn(moved)
    _dots(panel, projection, points, "0.85", "no surface near")
    if not (moved.usable and target.usable):
        return None
    scale_m = min(moved.scale_m, target.scale_m)
    gaps_m = residuals_m(points, target, scale_m)
    measured = np.flatnonzero(np.isfinite(gaps_m))
    if not len(measured):
        return None
    dots = panel.scatter(
        *projection.flat(points[measured]).T,
        c=1e3 * gaps_m[measured],
        s=_dot_size(points) ** 2,
        cmap="turbo",
        vmin=0,
        vmax=1e3 * min(RESIDUAL_RANGE * scale_m, MAX_RESIDUAL_RANGE_M),
        linewidths=0,
        zorder=3,
        rasterized=True,
    )
    panel.figure.colorbar(dots, label="from the target's surface (mm)", extend="max", shrink=0.8)
    return float(np.median(gaps_m[measured]))


def _matches(panel: Any, projection: Projection, target: Cloud, result: Registration) -> None:
    """Those that the pose explains are dots, and the rest faint lines, since a right pose has many too."""
    _dots(panel, projection, _drawn(target), "0.8", "_target")
    ends, agrees = placed_matches(result, DRAWN_MATCHES), result.match_agrees[:DRAWN_MATCHES]
    panel.plot(*projection.flat(ends[~agrees]).T, color=palette.SOURCE, linewidth=0.4)
    label = f"{agrees.sum()} of {len(agrees)} agree with the pose"
    panel.plot(*projection.flat(ends[agrees, 1]).T, "o", color=palette.ACCEPTED, ms=4, label=label)
    panel.legend(loc="upper right")
