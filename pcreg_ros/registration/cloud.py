"""One input, cleaned and centred, with the voxelised forms that have been asked of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Indices, Points, dots, kernel
from pcreg_ros.geometry.blocks import Blocks
from pcreg_ros.geometry.statistics import median
from pcreg_ros.geometry.surface import Surface
from pcreg_ros.geometry.voxels import SCALE_CELLS, natural_scale, thin
from pcreg_ros.registration.missed_rays import inside_shell
from pcreg_ros.registration.samples import Samples
from pcreg_ros.registration.settings import NO_CROP, Crop
from pcreg_ros.registration.verify.visibility import Viewpoint, find_viewpoint
from pcreg_ros.runtime.recent import recall

FINE_VOXEL = 0.2  # in scales, as is the next
SUPPORT_VOXEL = 0.4
MAX_COORDINATE_M = 1e12  # beyond any map, and its square still fits a float32
KEPT_FORMS = 4  # of each kind: enough for one pair's attempts
MANY_POINTS = 400_000  # a cloud with more is cropped by its blocks
BLOCK_POINTS = 4000
MIN_POINTS = 50  # with fewer, every fitted plane spans much of the cloud
RADIUS_QUANTILE = 0.97  # leaves out strays


@dataclass(frozen=True)
class Surfaces:
    fine: Surface  # for the last polish
    support: Surface  # for all else


class Cloud:
    """`points` are float32, relative to `centre_m`, so map coordinates lose no precision."""

    def __init__(
        self, points: Points, centre_m: Floats, whole: "Cloud | None" = None, scale_m: float | None = None
    ) -> None:
        """`whole` is the cloud that these points were cut from."""
        self.points = points
        self.centre_m = centre_m
        self.scale_m = natural_scale(points) if scale_m is None else scale_m
        self.radius_m = _distance_quantile(points, np.zeros(3), RADIUS_QUANTILE)
        self._surfaces: dict[float, Surfaces] = {}
        self._crops: dict[tuple[float, ...], Cloud] = {}
        self._samples: dict[float, Samples] = {}
        if whole:
            self.viewpoint = whole.viewpoint

    @classmethod
    def clean(cls, raw: Points, crop: Crop = NO_CROP) -> "Cloud":
        return cls.of_rows(raw, valid_rows(raw, crop))

    @classmethod
    def of_rows(cls, raw: Points, rows: Indices) -> "Cloud":
        return cls(*_centred(_read_only(raw), rows))

    @cached_property
    def viewpoint(self) -> Viewpoint | None:
        """None for a map or a model, whose origin saw nothing."""
        return find_viewpoint(self.points, -self.centre_m, self.scale_m)

    @property
    def sensor_points(self) -> Points:
        """In the cloud's own frame, which for a sensor is near enough for float32."""
        points: Points = self.points + self.centre_m.astype(np.float32)
        return points

    @property
    def usable(self) -> bool:
        return len(self.points) >= MIN_POINTS and self.scale_m > 0

    def surfaces(self, scale_m: float) -> Surfaces:
        def build() -> Surfaces:
            fine = Surface(self.points, FINE_VOXEL * scale_m)
            return Surfaces(fine, Surface(fine.points, SUPPORT_VOXEL * scale_m))

        return recall(self._surfaces, scale_m, build, KEPT_FORMS)

    def voxelised(self, scale_m: float, voxel: float) -> Surface:
        """The surface at any voxel size, in scales."""
        return self.surfaces(scale_m * (voxel / SUPPORT_VOXEL)).support

    def samples(self, scale_m: float) -> Samples:
        def build() -> Samples:
            surfaces = self.surfaces(scale_m)
            return Samples.of(self.points, surfaces.fine, surfaces.support, self.viewpoint)

        return recall(self._samples, scale_m, build, KEPT_FORMS)

    def bent(self, points: Points) -> "Cloud":
        """With each point moved a little."""
        return Cloud(points, self.centre_m, scale_m=self.scale_m)

    def without_viewpoint(self) -> "Cloud":
        return self._as_model if self.viewpoint else self

    @cached_property
    def _as_model(self) -> "Cloud":
        model = Cloud(self.points, self.centre_m, scale_m=self.scale_m)
        model.viewpoint = None
        return model

    def within(self, middle_m: Floats, radius_m: float) -> "Cloud":
        """The part inside a ball, given in the cloud's own frame."""
        return Cloud(_inside(self.points, middle_m - self.centre_m, radius_m), self.centre_m, self)

    def around(self, middle_m: Floats, radius_m: float, scale_m: float) -> "Cloud":
        """At least that ball, with the detail that a scale needs.

        It is rounded, so that a moving robot keeps one crop for a while.
        """
        step_m = 2 ** np.round(np.log2(radius_m / 5))
        ball = tuple(step_m * np.append(np.round(middle_m / step_m), np.ceil(radius_m / step_m + 0.87)))
        key = (*ball, _block_voxel_m(scale_m))
        return recall(
            self._crops,
            key,
            lambda: Cloud(self.points_near(np.array(ball[:3]), ball[3], scale_m), self.centre_m, self),
            KEPT_FORMS,
        )

    def points_near(self, middle_m: Floats, radius_m: float, scale_m: float) -> Points:
        """As `within`, but a large cloud's are thinned to the detail that a scale needs."""
        centred_m, points = middle_m - self.centre_m, self.points
        if len(points) >= MANY_POINTS:
            points = self.blocks.near(centred_m, radius_m, _block_voxel_m(scale_m))
        return _inside(points, centred_m, radius_m)

    @cached_property
    def blocks(self) -> Blocks:
        return Blocks(self.points, self.scale_m * np.sqrt(SCALE_CELLS * BLOCK_POINTS / len(self.points)))

    def range_m(self, quantile: float) -> float:
        """The distance from the frame's origin within which this share of the points lies."""
        return _distance_quantile(self.points, -self.centre_m, quantile)


def valid_rows(raw: Points, crop: Crop) -> Indices:
    """Not those that are infinite, NaN or outside `crop`, nor missed rays: at range 0 or the greatest."""
    box_m = np.array(crop.box_m or (-np.inf,) * 3 + (np.inf,) * 3, float)
    max_range_m = min(float(crop.max_range_m), MAX_COORDINATE_M)
    return _valid_rows(_read_only(raw), float(crop.min_range_m), max_range_m, box_m, *inside_shell(raw))


def _read_only(raw: Points) -> Points:
    """So that a kernel has one compiled form, whoever owns the array."""
    view = np.require(raw, requirements=["C", "A"]).view()
    view.flags.writeable = False
    return view


def example_cloud(seed: int) -> Points:
    """Some hills, for warming up and for tracing."""
    x, y = np.random.default_rng(seed).uniform(-3, 3, (2, 4000))
    return np.column_stack([x, y, np.sin(x * y + x) - 2])


def example_sweep() -> Points:
    """Scan lines on the floor and the walls of a hall, for warming up."""
    azimuth, slope = np.meshgrid(np.linspace(0, 2 * np.pi, 500), np.linspace(-0.3, 0.1, 8))
    rays = np.column_stack([np.cos(azimuth).ravel(), np.sin(azimuth).ravel(), slope.ravel()])
    sweep: Points = rays / np.abs(rays / (20, 12, 1.5)).max(1, keepdims=True)
    return sweep


def _block_voxel_m(scale_m: float) -> float:
    return float(2 ** np.floor(np.log2(FINE_VOXEL * scale_m)))


def _inside(points: Points, middle_m: Floats, radius_m: float) -> Points:
    offsets = points - middle_m.astype(np.float32)
    return points.compress(dots(offsets, offsets) <= radius_m**2, 0)


def _distance_quantile(points: Points, middle_m: Floats, quantile: float) -> float:
    offsets = thin(points, 2048) - middle_m
    squares = np.sort(dots(offsets, offsets))
    return float(squares[int(quantile * (len(squares) - 1))] ** 0.5) if len(squares) else 0.0


@kernel
def _valid_rows(
    raw: Points, min_m: float, max_m: float, box_m: Floats, ball_m: Floats, ball_radius_m: float
) -> Indices:
    kept = np.empty(len(raw), np.uint32)
    count = 0
    for i in range(len(raw)):
        x, y, z = np.float64(raw[i, 0]), np.float64(raw[i, 1]), np.float64(raw[i, 2])
        square = x * x + y * y + z * z
        in_range = square > 0 and min_m**2 <= square <= max_m**2  # false for NaN
        in_range &= (x - ball_m[0]) ** 2 + (y - ball_m[1]) ** 2 + (z - ball_m[2]) ** 2 < ball_radius_m**2
        if in_range and box_m[0] <= x <= box_m[3] and box_m[1] <= y <= box_m[4] and box_m[2] <= z <= box_m[5]:
            kept[count] = i
            count += 1
    return kept[:count]


@kernel
def _centred(raw: Points, kept: Indices) -> tuple[Points, Floats]:
    count, centre_m = len(kept), np.zeros(3)
    if count == 0:
        return np.empty((0, 3), np.float32), centre_m
    sample = np.empty(min(count, 255))
    for axis in range(3):
        for i in range(len(sample)):
            sample[i] = raw[kept[i * count // len(sample)], axis]
        centre_m[axis] = median(sample)
    points = np.empty((count, 3), np.float32)
    for i in range(count):
        for axis in range(3):
            points[i, axis] = raw[kept[i], axis] - centre_m[axis]
    return points, centre_m
