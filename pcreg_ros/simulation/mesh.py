"""Triangle meshes assembled from simple solids, and rays cast at them."""

from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import numpy as np
import open3d as o3d
from numpy.typing import ArrayLike

from pcreg_ros.geometry.arrays import Floats, Indices, Points, Transform, dots
from pcreg_ros.geometry.triangles import sample_triangles
from pcreg_ros.simulation.weather import ripples

Rng = np.random.Generator


@dataclass(frozen=True)
class Solid:
    vertices: Points
    triangles: Indices


def sheet(grid: Floats) -> Solid:
    """The surface through a (rows, columns, 3) grid of vertices."""
    index = np.arange(grid[..., 0].size).reshape(grid.shape[:2])
    corners = np.stack([index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:]], -1)
    return Solid(grid.reshape(-1, 3), corners[..., [0, 1, 2, 0, 2, 3]].reshape(-1, 3))


def lathe(radii: ArrayLike, heights: ArrayLike, sides: int) -> Solid:
    """A profile swept around z."""
    angle = (np.arange(sides + 1) + 0.5) * 2 * np.pi / sides
    x, y = np.multiply.outer(radii, np.cos(angle)), np.multiply.outer(radii, np.sin(angle))
    return sheet(np.stack([x, y, np.multiply.outer(heights, np.ones(sides + 1))], -1))


@cache
def ball(rings: int = 7, squareness: float = 1.0) -> Solid:
    """A sphere of diameter 1, which tends to a cube as `squareness` grows."""
    polar = np.linspace(0, np.pi, rings)
    unit = lathe(np.sin(polar), np.cos(polar), 2 * rings - 2)
    return Solid(np.sign(unit.vertices) * np.abs(unit.vertices) ** (1 / squareness) / 2, unit.triangles)


# Each fills the unit cube about the origin.
BOX = lathe([0, 0.5**0.5, 0.5**0.5, 0], [-0.5, -0.5, 0.5, 0.5], 4)
PYRAMID = lathe([0, 0.5**0.5, 0], [-0.5, -0.5, 0.5], 4)
CYLINDER = lathe([0, 0.5, 0.5, 0], [-0.5, -0.5, 0.5, 0.5], 12)
CONE = lathe([0, 0.5, 0.2, 0], [-0.5, -0.5, 0.5, 0.5], 10)
CUSHION = ball(7, 3.0)


def lump(rng: Rng, roughness: float, rings: int = 9) -> Solid:
    """A ball with random bulges."""
    unit = ball(rings)
    bulge = ripples(rng, unit.vertices, 0.7) + 0.35 * ripples(rng, unit.vertices, 0.25)
    return Solid(unit.vertices * np.exp(roughness * bulge)[:, None], unit.triangles)


def foliage(rng: Rng, leaves: int | np.int64, leaf_size: float) -> Solid:
    """Loose triangles filling a ball."""
    centres = rng.normal(size=(leaves, 1, 3))
    centres *= rng.uniform(0.25, 0.5, (leaves, 1, 1)) / np.linalg.norm(centres, axis=2)[..., None]
    vertices = centres + rng.normal(size=(leaves, 3, 3)) * leaf_size
    return Solid(vertices.reshape(-1, 3), np.arange(3 * leaves).reshape(-1, 3))


def stand(x: float, y: float, z: float = 0.0, yaw_rad: float = 0.0) -> Transform:
    """An upright pose."""
    cos, sin = np.cos(yaw_rad), np.sin(yaw_rad)
    return np.array([[cos, -sin, 0, x], [sin, cos, 0, y], [0, 0, 1, z], [0, 0, 0, 1.0]])


@dataclass
class Mesh:
    """Solids in one frame. Add them all before casting or sampling."""

    solids: list[Solid] = field(default_factory=list)

    def add(
        self, solid: Solid, T_world_item: Transform, size: ArrayLike, base: ArrayLike = (0, 0, 0)
    ) -> None:
        """Stretch a unit solid to `size`, with the middle of its underside at `base`."""
        vertices = (solid.vertices + np.array([0, 0, 0.5])) * size + base
        vertices = vertices @ T_world_item[:3, :3].T + T_world_item[:3, 3]
        self.solids.append(Solid(vertices, solid.triangles))

    @cached_property
    def merged(self) -> Solid:
        starts = np.cumsum([0] + [len(solid.vertices) for solid in self.solids])
        return Solid(
            np.concatenate([solid.vertices for solid in self.solids]).astype(np.float32),
            np.concatenate([s.triangles + i for s, i in zip(self.solids, starts[:-1], strict=True)]),
        )

    @cached_property
    def _caster(self) -> Any:
        caster = o3d.t.geometry.RaycastingScene(nthreads=1)
        caster.add_triangles(self.merged.vertices, self.merged.triangles.astype(np.uint32))
        return caster

    def cast(self, origins: Points, directions: Points) -> tuple[Floats, Floats]:
        """The range along each unit ray (inf for a miss) and the cosine of its incidence."""
        rays = np.empty((len(directions), 6), np.float32)
        rays[:, :3], rays[:, 3:] = origins, directions
        hits = self._caster.cast_rays(o3d.core.Tensor.from_numpy(rays), nthreads=1)
        cosines = dots(hits["primitive_normals"].numpy(), rays[:, 3:])
        return hits["t_hit"].numpy(), np.abs(cosines)

    def sample(self, rng: Rng, count: int) -> Points:
        """Points spread uniformly over every face, as from a CAD model."""
        return sample_triangles(self.merged.vertices, self.merged.triangles, count, rng)
