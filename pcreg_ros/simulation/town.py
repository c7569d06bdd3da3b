"""A town of any size on a grid of streets, with its map."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Transform
from pcreg_ros.simulation import things
from pcreg_ros.simulation.mesh import BOX, Mesh, Rng, stand

BLOCK_M = 100.0  # from street to street
HALF_STREET_M = 7.0
SENSOR_HEIGHT_M = 1.9


@dataclass(frozen=True)
class Town:
    mesh: Mesh
    blocks: int  # along each side

    @classmethod
    def of(cls, seed: int, blocks: int) -> "Town":
        mesh, rng, side_m = Mesh(), np.random.default_rng(seed), blocks * BLOCK_M
        mesh.add(BOX, stand(side_m / 2, side_m / 2), (side_m + 60, side_m + 60, 1), (0, 0, -1))
        for row, column, side in product(range(blocks), range(blocks), range(4)):
            middle = stand((row + 0.5) * BLOCK_M, (column + 0.5) * BLOCK_M, 0, side * np.pi / 2)
            _line_street(mesh, rng, middle @ stand(0, HALF_STREET_M - BLOCK_M / 2))
        return cls(mesh, blocks)

    def stops_m(self, step_m: float) -> Floats:
        """Along the middle of every street."""
        along_m, across_m = np.meshgrid(
            np.arange(0, self.blocks * BLOCK_M, step_m), BLOCK_M * np.arange(self.blocks + 1)
        )
        stops_m = np.column_stack([along_m.ravel(), across_m.ravel(), np.full(along_m.size, SENSOR_HEIGHT_M)])
        return np.concatenate([stops_m, stops_m[:, [1, 0, 2]]])

    def pose(self, rng: Rng) -> Transform:
        """Anywhere on a street, facing any way."""
        x_m, y_m, z_m = rng.choice(self.stops_m(1.0)) + np.append(rng.uniform(-3, 3, 2), 0)
        return stand(x_m, y_m, z_m, rng.uniform(0, 2 * np.pi))


def _line_street(mesh: Mesh, rng: Rng, T_kerb: Transform) -> None:
    """One side of a block, which lies towards the kerb's y."""
    half_m = BLOCK_M / 2 - HALF_STREET_M
    x_m = 4 - half_m
    while x_m + (width_m := rng.uniform(7, 25)) < half_m - 20:
        if rng.random() < 0.8:
            things.building(mesh, rng, T_kerb @ stand(x_m + width_m / 2, rng.uniform(3, 8)), width_m)
        x_m += width_m + rng.uniform(0.5, 8)
    for thing, most, y_m in ((things.car, 6, -1.2), (things.tree, 5, 1.5), (things.pole, 4, 0.5)):
        for _ in range(rng.integers(most)):
            thing(mesh, rng, T_kerb @ stand(rng.uniform(-half_m, half_m), y_m))
