"""What the default PRNet looks at: sampled points, and edges that ignore rotation and normal sign."""

import math
from dataclasses import dataclass

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Indices, Mask, Points, dots, kernel
from pcreg_ros.geometry.neighbours import KdTree, farthest_points
from pcreg_ros.geometry.planes import LENGTH, THICKNESS, WIDTH
from pcreg_ros.geometry.surface import Surface
from pcreg_ros.models.prnet.architecture import Architecture

PATCH_NEIGHBOURS = 16
GRAPH_NEIGHBOURS = 8
LEVEL_STRIDES = (1, 4, 16)  # each level links to a quarter of the points of the one before
MIN_NODES = 192  # leaves the coarsest level more points than each links to
EDGE_FEATURES = 12
MAX_PLANE_LENGTH = 1.6  # in units; a point whose neighbours are further off is a stray return


@dataclass(frozen=True)
class Sample:
    """Points of a surface in farthest-first order."""

    surface: Surface
    indices: Indices
    gaps_m: Floats
    unit_m: float
    architecture: Architecture

    @classmethod
    def of(cls, surface: Surface, scale_m: float, architecture: Architecture) -> "Sample":
        unit_m = architecture.unit * scale_m
        length_m = surface.all_local_planes.length_m
        eligible = length_m <= max(MAX_PLANE_LENGTH * unit_m, float(np.median(length_m)))
        indices, gaps_m = farthest_points(surface.points, architecture.points, eligible)
        return cls(surface, indices, gaps_m, unit_m, architecture)


@dataclass(frozen=True)
class Graph:
    """One cloud as the network's input. Lengths are in units, and every shape is fixed."""

    points: Points  # (points, 3)
    real: Mask  # (points,), false where a small cloud is padded
    patch_edges: Floats  # (points, PATCH_NEIGHBOURS, EDGE_FEATURES)
    patch_bearings: Floats  # (points, 3, PATCH_NEIGHBOURS)
    neighbours: Indices  # (levels, points, GRAPH_NEIGHBOURS)
    edges: Floats  # (levels, points, GRAPH_NEIGHBOURS, EDGE_FEATURES)
    bearings: Floats  # (levels, points, 3, GRAPH_NEIGHBOURS)

    @classmethod
    def pair(
        cls, source: Surface, target: Surface, scale_m: float, architecture: Architecture
    ) -> tuple["Graph", "Graph"]:
        source_sample, target_sample = (
            Sample.of(surface, scale_m, architecture) for surface in (source, target)
        )
        return cls.of(source_sample, target_sample), cls.of(target_sample, source_sample)

    @classmethod
    def of(cls, sample: Sample, other: Sample) -> "Graph":
        surface, centres = sample.surface, sample.indices
        points = surface.points.take(centres, 0)
        real = sample.gaps_m > 0
        # Both clouds link to points at the same spacing, so a place looks alike in either.
        nodes = min(max(int((sample.gaps_m > other.gaps_m[-1]).sum()), MIN_NODES), int(real.sum()))
        trees = [KdTree(points[: math.ceil(nodes / stride)]) for stride in LEVEL_STRIDES]
        neighbours = np.stack([_nearest(tree, points, GRAPH_NEIGHBOURS) for tree in trees])
        planes = surface.all_local_planes
        # Either sign of a normal is valid: choose the one that points into the surroundings.
        inward = points.take(neighbours[1].T, 0).mean(0) - points
        normals = planes.normals[centres]
        normals *= np.where(dots(normals, inward) < 0, -1, 1)[:, None]

        def describe(linked: Indices, length_m: float) -> tuple[Floats, Floats]:
            return _describe_edges(surface.points, planes.rows, centres, normals, linked, length_m)

        patch = describe(
            _nearest(surface.tree, points, PATCH_NEIGHBOURS), sample.architecture.patch_length * sample.unit_m
        )
        levels = [
            describe(centres[linked], sample.architecture.edge_length * sample.unit_m * stride**0.5)
            for linked, stride in zip(neighbours, LEVEL_STRIDES, strict=True)
        ]
        edges, bearings = (np.stack(part) for part in zip(*levels, strict=True))
        return cls(points / np.float32(sample.unit_m), real, *patch, neighbours, edges, bearings)


def _nearest(tree: KdTree, points: Points, k: int) -> Indices:
    found, _ = tree.query(points, k)
    return np.where(found < 0, found[:, :1], found)


@kernel
def _describe_edges(
    points: Points,
    planes: Floats,
    centres: Indices,
    normals: Points,
    linked: Indices,
    unit_m: float,
) -> tuple[Floats, Floats]:
    """Features of each edge, and weights that average it plainly and by its bearing.

    An edge of length r in direction u joins a centre with normal n to a point with normal m.
    These are point pair features, offset and scaled to about unit variance. None changes with the sign of m.
    """
    count, k = linked.shape
    edges = np.empty((count, k, EDGE_FEATURES), np.float32)
    bearings = np.empty((count, 3, k), np.float32)
    for i in range(count):
        centre = centres[i]
        nx, ny, nz = normals[i, 0], normals[i, 1], normals[i, 2]
        # Any tangent basis (a, b) will do: the network only compares bearings with each other.
        sign = 1.0 if nz >= 0 else -1.0
        f = -1 / (sign + nz)
        ax, ay, az = 1 + sign * nx * nx * f, sign * nx * ny * f, -sign * nx
        bx, by, bz = nx * ny * f, sign + ny * ny * f, -ny
        for e in range(k):
            j = linked[i, e]
            dx = (points[j, 0] - points[centre, 0]) / unit_m
            dy = (points[j, 1] - points[centre, 1]) / unit_m
            dz = (points[j, 2] - points[centre, 2]) / unit_m
            r = np.sqrt(dx * dx + dy * dy + dz * dz)
            ux, uy, uz = dx / (r + 0.05), dy / (r + 0.05), dz / (r + 0.05)
            r = 2 * r / (1 + 0.25 * r) - 1.5  # bounded, for the gaps in sparse clouds
            mx, my, mz = planes[j, 0], planes[j, 1], planes[j, 2]
            nu, mu = nx * ux + ny * uy + nz * uz, mx * ux + my * uy + mz * uz
            nm = nx * mx + ny * my + nz * mz
            h = (ny * mz - nz * my) * ux + (nz * mx - nx * mz) * uy + (nx * my - ny * mx) * uz
            features = (
                r,
                2.0 * nu,
                (r + 1.5) * nu,
                3.0 * abs(mu) - 0.7,
                3.0 * abs(nm) - 2,
                3.0 * mu * nm,
                3.0 * h * nm,
                4.0 * h * mu,
                3.0 * abs(h) - 0.7,
                3.0 * planes[j, THICKNESS] / (planes[j, WIDTH] + 1e-3 * unit_m) - 1,
                3.0 * planes[j, WIDTH] / (planes[j, LENGTH] + 1e-3 * unit_m) - 2,
                3.0 * planes[centre, THICKNESS] / (planes[centre, WIDTH] + 1e-3 * unit_m) - 1,
            )
            for feature in range(EDGE_FEATURES):
                edges[i, e, feature] = features[feature]
            bearings[i, 0, e] = 1 / k
            bearings[i, 1, e] = 2 * (ax * ux + ay * uy + az * uz) / k
            bearings[i, 2, e] = 2 * (bx * ux + by * uy + bz * uz) / k
    return edges, bearings
