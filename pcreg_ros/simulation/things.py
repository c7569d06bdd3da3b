"""Furniture, vehicles, plants and objects, each with random proportions. Sizes are in metres."""

from collections.abc import Sequence
from itertools import product
from typing import TypeVar

import numpy as np
from scipy.spatial.transform import Rotation

from pcreg_ros.geometry.arrays import Transform
from pcreg_ros.geometry.transforms import from_rpy, rigid
from pcreg_ros.simulation.mesh import (
    BOX,
    CONE,
    CUSHION,
    CYLINDER,
    PYRAMID,
    Mesh,
    Rng,
    ball,
    foliage,
    lathe,
    lump,
    sheet,
    stand,
)
from pcreg_ros.simulation.weather import ripples

Option = TypeVar("Option")


def pick(rng: Rng, *options: Option) -> Option:
    return options[rng.integers(len(options))]


def log_uniform(rng: Rng, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def random_rotation(rng: Rng) -> Transform:
    return rigid(Rotation.from_quat(rng.normal(size=4)).as_matrix())


def clutter(
    mesh: Mesh, rng: Rng, T: Transform, area: Sequence[float], count: int | np.int64, size: float
) -> None:
    """Scatter small things over a rectangle."""
    for _ in range(count):
        x, y = rng.uniform(-0.5, 0.5, 2) * area
        solid = pick(rng, BOX, BOX, BOX, CYLINDER, CONE, CUSHION, ball(), None) or lump(rng, 0.2, 7)
        mesh.add(solid, T @ stand(x, y, 0, rng.uniform(0, 6.3)), size * rng.uniform(0.25, 1.5, 3))


def _legs(mesh: Mesh, T: Transform, width: float, depth: float, height: float, thick: float) -> None:
    for x, y in product((-0.45, 0.45), repeat=2):
        mesh.add(BOX, T, (thick, thick, height), (x * width, y * depth, 0))


def chair(mesh: Mesh, rng: Rng, T: Transform) -> None:
    width, seat, back, thick = rng.uniform((0.38, 0.4, 0.25, 0.03), (0.6, 0.5, 0.65, 0.12))
    solid = pick(rng, BOX, CUSHION)
    _legs(mesh, T, width, width, seat, 0.035)
    mesh.add(solid, T, (width, width, thick), (0, 0, seat))
    mesh.add(solid, T, (width, thick, back), (0, -width / 2, seat + rng.uniform(0, 0.2)))


def table(mesh: Mesh, rng: Rng, T: Transform) -> None:
    width, depth, height = rng.uniform((0.5, 0.5, 0.45), (2.2, 1.1, 0.95))
    _legs(mesh, T, width, depth, height, 0.06)
    mesh.add(pick(rng, BOX, BOX, CYLINDER), T, (width, depth, 0.04), (0, 0, height))
    clutter(mesh, rng, T @ stand(0, 0, height), (width, depth), rng.integers(12), 0.22)
    for _ in range(rng.integers(4)):
        side = stand(0, 0, 0, pick(rng, 0, np.pi)) @ stand(rng.uniform(-0.5, 0.5) * width, -depth / 2 - 0.2)
        chair(mesh, rng, T @ side @ stand(0, 0, 0, rng.normal(0, 0.4)))


def sofa(mesh: Mesh, rng: Rng, T: Transform) -> None:
    """A sofa, or a bed when it is deep."""
    width, seat, back = rng.uniform((0.8, 0.35, 0.7), (2.3, 0.6, 1.1))
    depth = pick(rng, 0.85, 0.95, 2.0)
    mesh.add(CUSHION, T, (width, depth, seat), (0, depth / 2 - 0.4, 0))
    mesh.add(pick(rng, BOX, CUSHION), T, (width, 0.25, back), (0, -0.35, 0))
    if depth < 1:
        for side in (-0.5, 0.5):  # arms
            mesh.add(CUSHION, T, (0.22, depth, seat + 0.2), (side * width, 0, 0))
    for _ in range(rng.integers(4)):
        base = (rng.uniform(-0.4, 0.4) * width, rng.uniform(-0.2, depth - 0.6), seat - 0.05)
        mesh.add(lump(rng, 0.15), T, rng.uniform((0.3, 0.3, 0.1), (0.7, 0.5, 0.35)), base)


def cabinet(mesh: Mesh, rng: Rng, T: Transform) -> None:
    width, depth = rng.uniform((0.4, 0.35), (2.6, 0.75))
    height = pick(rng, 0.55, 0.9, 0.9, 1.3, 2.0) * rng.uniform(0.9, 1.1)
    mesh.add(BOX, T, (width, depth, height))
    clutter(mesh, rng, T @ stand(0, 0, height), (width, depth), rng.integers(9), 0.25)
    if height < 1 and rng.random() < 0.5:
        mesh.add(BOX, T, (width * rng.uniform(0.5, 1), 0.35, 0.7), (0, -0.2, rng.uniform(1.3, 1.6)))


def shelves(mesh: Mesh, rng: Rng, T: Transform, stretch: float = 1.0) -> None:
    width, depth, height = rng.uniform((0.6, 0.25, 0.9), (1.8, 0.5, 2.1)) * stretch
    for side in (-0.5, 0.5):
        mesh.add(BOX, T, (0.04, depth, height), (side * width, 0, 0))
    for level in np.linspace(0.05, height, rng.integers(3, 6)):
        mesh.add(BOX, T, (width, depth, 0.03), (0, 0, level))
        clutter(mesh, rng, T @ stand(0, 0, level), (width, 0.1), rng.integers(4), 0.24 * stretch)


def curtain(mesh: Mesh, rng: Rng, T: Transform) -> None:
    x = np.linspace(-0.5, 0.5, 40)
    y = np.sin(np.cumsum(rng.uniform(0.2, 1.4, 40)))
    grid = np.stack([np.stack([x, y, np.full(40, z)], -1) for z in (-0.5, 0.5)])
    mesh.add(sheet(grid), T, rng.uniform((0.8, 0.02, 1.5), (2.5, 0.07, 2.4)), (0, -0.25, 0.2))


def stairs(mesh: Mesh, rng: Rng, T: Transform) -> None:
    width = rng.uniform(0.8, 2)
    for step in range(rng.integers(3, 12)):
        mesh.add(BOX, T, (0.28, width, 0.18 * (step + 1)), (0.28 * step, 0, 0))


def tree(mesh: Mesh, rng: Rng, T: Transform, height: float | None = None) -> None:
    height = height or rng.uniform(3, 13)
    trunk, crown, girth = rng.uniform((0.15, 0.35, 0.025), (0.5, 0.9, 0.06)) * height
    mesh.add(CYLINDER, T, (girth, girth, 0.7 * height))
    leaves = foliage(rng, rng.integers(80, 260), rng.uniform(0.03, 0.06))
    mesh.add(leaves, T, (crown, crown, height - trunk), (0, 0, trunk))


def pot_plant(mesh: Mesh, rng: Rng, T: Transform) -> None:
    mesh.add(CYLINDER, T, (0.3, 0.3, 0.35))
    tree(mesh, rng, T, rng.uniform(0.7, 1.9))


def bush(mesh: Mesh, rng: Rng, T: Transform) -> None:
    size = rng.uniform((0.8, 0.8, 0.6), (6, 2.5, 2.5))
    mesh.add(lump(rng, 0.15, 7), T, size * 0.8, (0, 0, -0.2))
    mesh.add(foliage(rng, 60, 0.06), T, size, (0, 0, -0.2))


def pole(mesh: Mesh, rng: Rng, T: Transform) -> None:
    girth, height = rng.uniform((0.08, 1), (0.35, 9))
    mesh.add(CYLINDER, T, (girth, girth, height))
    mesh.add(BOX, T, rng.uniform((0.05, 0.1, 0.1), (0.3, 1.5, 0.9)), (0, 0, height - 0.4))


def car(mesh: Mesh, rng: Rng, T: Transform) -> None:
    length, width, body = rng.uniform((3.6, 1.6, 0.65), (5, 1.95, 0.9))
    if rng.random() < 0.15:
        length, width, body = rng.uniform((5, 2, 1.8), (11, 2.5, 3))
    mesh.add(pick(rng, CUSHION, BOX), T, (length, width, body), (0, 0, 0.25))
    mesh.add(CUSHION, T, (0.55 * length, 0.9 * width, 1.0), (-0.08 * length, 0, body - 0.2))
    _legs(mesh, T, 0.7 * length, 0.85 * width, 0.5, 0.4)


def person(mesh: Mesh, rng: Rng, T: Transform) -> None:
    height = rng.uniform(1.3, 1.65)
    mesh.add(CUSHION, T, (0.45, 0.28, height))
    mesh.add(ball(), T, (0.2, 0.2, 0.25), (0, 0, height))


def building(mesh: Mesh, rng: Rng, T: Transform, width: float) -> None:
    """Its front is the plane y = 0, and it extends along +y."""
    depth, height = rng.uniform(7, 18), log_uniform(rng, 3, 22)
    mesh.add(BOX, T, (width, depth, height + 2), (0, depth / 2, -2))
    if rng.random() < 0.5:
        mesh.add(PYRAMID, T, (width + 1, depth + 1, rng.uniform(1.5, 5)), (0, depth / 2, height))
    for _ in range(rng.integers(5)):
        size = rng.uniform((0.5, 0.5, 0.3), (width / 2, 5, height))
        base = (rng.uniform(-0.5, 0.5) * width, 0, pick(rng, 0, rng.uniform(0, height - size[2])))
        mesh.add(pick(rng, BOX, BOX, BOX, CYLINDER), T, size, base)


def figurine(mesh: Mesh, rng: Rng, T: Transform) -> None:
    """An organic body with limbs, about 1 across."""
    mesh.add(lump(rng, rng.uniform(0.05, 0.22), 28), T, rng.uniform(0.5, 0.9, 3), (0, 0, -0.35))
    for _ in range(rng.integers(2, 8)):
        size = rng.uniform((0.08, 0.12, 0.3), (0.4, 0.45, 0.7))
        mesh.add(lump(rng, 0.12, 13), T @ random_rotation(rng), size, (0, 0, rng.uniform(0.15, 0.3)))


def machine_part(mesh: Mesh, rng: Rng, T: Transform) -> None:
    """Plates, rods and turned shapes on common axes, about 1 across."""
    for _ in range(rng.integers(3, 9)):
        turned = lathe(rng.uniform(0.15, 0.5, 5), np.linspace(-0.5, 0.5, 5), 16)
        axes = rigid(np.roll(np.eye(3), rng.integers(3), 0))
        size = rng.uniform(0.2, 1, 3) ** 2
        base = rng.uniform(-0.25, 0.25, 3) - (0, 0, size[2] / 2)
        mesh.add(pick(rng, BOX, BOX, CYLINDER, CUSHION, turned), T @ axes, size, base)


def contraption(mesh: Mesh, rng: Rng, T: Transform, size: float) -> None:
    """A few solids at any angle. It stands for all the things that nobody modelled."""
    for _ in range(rng.integers(2, 7)):
        turned = lathe(rng.uniform(0.05, 0.5, 5), np.linspace(-0.5, 0.5, 5), 10)
        solid = pick(rng, BOX, BOX, CYLINDER, CUSHION, CONE, PYRAMID, turned, lump(rng, 0.2, 7))
        tilt = pick(rng, rigid(), rigid(), from_rpy((rng.normal(0, 0.4), 0, 0)), random_rotation(rng))
        x, y, z = size * rng.uniform((-0.3, -0.3, 0), (0.3, 0.3, 0.6))
        place = stand(x, y, z, pick(rng, 0, rng.uniform(0, 6.3)))
        mesh.add(solid, T @ place @ tilt, size * rng.uniform(0.2, 0.95, 3) ** 2)


def cloth(mesh: Mesh, rng: Rng, T: Transform, size: float) -> None:
    side = np.linspace(-0.5, 0.5, 14)
    xy = np.stack(np.meshgrid(side, side), -1)
    folds = 1 + 0.4 * ripples(rng, xy, rng.uniform(0.15, 0.6))
    drape = 1 - (2 * np.abs(xy).max(-1)) ** 6
    mesh.add(
        sheet(np.dstack([xy, folds * drape - 0.5])), T, size * rng.uniform((0.5, 0.5, 0.08), (1.3, 1.3, 0.45))
    )


def desk(mesh: Mesh, rng: Rng, T: Transform) -> None:
    width, depth = rng.uniform((1, 0.55), (3, 0.9))
    mesh.add(BOX, T, (width, depth, 0.04), (0, 0, 0.73))
    for side in (-0.45, 0.45):
        mesh.add(BOX, T, (pick(rng, 0.04, 0.4), depth, 0.73), (side * width, 0, 0))
    for _ in range(rng.integers(3)):  # screens
        at = T @ stand(rng.uniform(-0.4, 0.4) * width, -0.1, 0.77, rng.normal(0, 0.35))
        mesh.add(BOX, at, rng.uniform((0.3, 0.03, 0.22), (0.7, 0.1, 0.45)), (0, 0, 0.12))
        mesh.add(CYLINDER, at, (0.06, 0.06, 0.2))
    for _ in range(rng.integers(5)):
        contraption(mesh, rng, T @ stand(rng.uniform(-0.5, 0.5) * width, 0, 0.77), rng.uniform(0.2, 0.6))
    if rng.random() < 0.7:
        chair(mesh, rng, T @ stand(rng.uniform(-0.4, 0.4) * width, 0.7, 0, rng.normal(3.1, 0.7)))
