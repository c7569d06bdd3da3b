"""Places where robots work and single pairs mislead, because they repeat or are nearly empty.

Each takes a seed, which also sets its sizes, and `changed`: the share of its movable things that differ.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Transform
from pcreg_ros.simulation import things
from pcreg_ros.simulation.mesh import BOX, CYLINDER, Mesh, Rng, foliage, stand
from pcreg_ros.simulation.things import pick

ORIGIN = stand(0, 0)
RACK_SHARE = 0.6  # of a warehouse's racks lie beside the part of its lanes that pairs are taken in


@dataclass(frozen=True)
class Place:
    """A scene with clear lanes along x."""

    mesh: Mesh
    period_m: float  # along the lanes
    half_length_m: float
    half_width_m: float
    height_m: float  # of a usual sensor
    lanes_m: tuple[float, ...] = (0.0,)

    def pose(self, rng: Rng, x_m: float, lane_m: float) -> Transform:
        y_m = lane_m + rng.uniform(-self.half_width_m, self.half_width_m)
        return stand(x_m, y_m, self.height_m, rng.normal(0, 0.04))


def _movable(seed: int, changed: float) -> Callable[[int], Floats]:
    """Draws the random numbers of one thing: the usual ones, or others if it has moved."""
    usual, today = np.random.default_rng([seed, 1]), np.random.default_rng([seed, 2])

    def draw(count: int) -> Floats:
        old, new = usual.random(count), today.random(count)
        return new if today.random() < changed else old

    return draw


def _add_open_ground(mesh: Mesh) -> None:
    mesh.add(BOX, ORIGIN, (240, 240, 1), (0, 0, -1))


def warehouse(seed: int, changed: float = 0.0) -> Place:
    """Double racks, with pallets of random height in most of their slots."""
    mesh, rng, draw = Mesh(), np.random.default_rng(seed), _movable(seed, changed)
    bay, pitch, level, full = rng.uniform((2.4, 4.8, 1.6, 0.55), (3.4, 6.5, 2.1, 0.9))
    bays, levels = rng.integers(8, 14), level * np.arange(rng.integers(3, 5))
    top = levels[-1] + level
    mesh.add(BOX, ORIGIN, (2 * bays * bay + rng.uniform(6, 18), 7.5 * pitch, top + rng.uniform(1, 3)))
    for y, x in product(pitch * np.arange(-2.5, 3), bay * np.arange(-bays, bays)):
        for across in (-1.15, -0.1, 0.1, 1.15):
            mesh.add(BOX, ORIGIN, (0.1, 0.1, top), (x, y + across, 0))
        for z, across in product(levels[1:], (-1.15, 1.15)):
            mesh.add(BOX, ORIGIN, (bay, 0.06, 0.12), (x + bay / 2, y + across, z - 0.12))
        for z, across, slot in product(levels, (-0.62, 0.62), (0.18, 0.5, 0.82)):
            filled, height, shift = draw(3)
            if filled < full:
                size = (0.285 * bay, 1.1, level * (0.4 + 0.43 * height))
                mesh.add(BOX, ORIGIN, size, (x + slot * bay + 0.08 * (shift - 0.5), y + across, z))
    return Place(mesh, bay, RACK_SHARE * bays * bay, 0.4, rng.uniform(0.5, 1.8), (-pitch, 0, pitch))


def car_park(seed: int, changed: float = 0.0) -> Place:
    """A low deck on a grid of pillars and beams, with some of its bays taken."""
    mesh, rng, draw = Mesh(), np.random.default_rng(seed), _movable(seed, changed)
    span, pitch, height, full = rng.uniform((7, 15, 2.6, 0.2), (8.6, 18, 3.4, 0.7))
    mesh.add(BOX, ORIGIN, (16 * span, 4 * pitch, height))
    lanes = (-pitch, 0, pitch)
    for x in span * np.arange(-7, 8):
        mesh.add(BOX, ORIGIN, (0.4, 4 * pitch, 0.4), (x, 0, height - 0.4))
        for lane, side in product(lanes, (-1, 1)):
            mesh.add(BOX, ORIGIN, (0.5, 0.5, height), (x, lane + side * 4, 0))
            for bay in x + span * np.array([0.18, 0.5, 0.82]):
                taken, kind = draw(2)
                if taken < full and abs(bay) < 6 * span:
                    at = stand(bay, lane + side * 5.6, 0, np.pi / 2)
                    things.car(mesh, np.random.default_rng(int(1e9 * kind)), at)
    return Place(mesh, span, 4.5 * span, 1.0, rng.uniform(1, 2), lanes)


def tunnel(seed: int, changed: float = 0.0) -> Place:
    """Even ribs, and a cabinet now and then."""
    mesh, rng, draw = Mesh(), np.random.default_rng(seed), _movable(seed, changed)
    period, width, height, rib = rng.uniform((3, 5, 3.5, 0.25), (8, 11, 6.5, 0.6))
    mesh.add(BOX, ORIGIN, (400, width, height))
    for x in np.arange(-195, 195, period):
        for side in (-1, 1):
            mesh.add(BOX, ORIGIN, (0.4, 2 * rib, height), (x, side * width / 2, 0))
        mesh.add(BOX, ORIGIN, (0.4, width, rib), (x, 0, height - rib))
    for _ in range(rng.integers(6, 26)):
        along, side = draw(2)
        mesh.add(BOX, ORIGIN, (0.8, 0.8, 1.4), (380 * (along - 0.5), np.sign(side - 0.5) * width / 2, 0.3))
    return Place(mesh, period, 100, 1.0, rng.uniform(1, 2))


def corridor(seed: int, changed: float = 0.0) -> Place:
    """Like offices on both sides, with some doors shut and a few things standing about."""
    mesh, rng, draw = Mesh(), np.random.default_rng(seed), _movable(seed, changed)
    room, half, height, shut = rng.uniform((3.2, 0.9, 2.5, 0.2), (5.5, 1.5, 3.2, 0.7))
    rooms = rng.integers(5, 9)
    mesh.add(BOX, ORIGIN, (2 * rooms * room, 2 * half + 10, height))
    for x, side in product(room * np.arange(-rooms, rooms), (-1, 1)):
        door = x + room - 0.5
        mesh.add(BOX, ORIGIN, (0.12, 5, height), (x, side * (half + 2.5), 0))
        mesh.add(BOX, ORIGIN, (room - 1, 0.12, height), (x + (room - 1) / 2, side * half, 0))
        mesh.add(BOX, ORIGIN, (1, 0.12, height - 2.1), (door, side * half, 2.1))
        mesh.add(BOX, ORIGIN, (1.6, 0.8, 0.05), (x + 1, side * (half + 4), 0.72))
        mesh.add(BOX, ORIGIN, (0.45, 1.2, 2), (x + 0.3, side * (half + 1), 0))
        along, inward, turn, opened = draw(4)
        chair = stand(x + 0.8 + along, side * (half + 2.8 + 0.5 * inward), 0, 6.3 * turn)
        things.chair(mesh, np.random.default_rng(seed), chair)
        if opened < shut:
            mesh.add(BOX, ORIGIN, (1, 0.05, 2.1), (door, side * (half + 0.03), 0))
    for _ in range(rng.integers(3, 12)):
        at = (rng.uniform(-1, 1) * rooms * room, pick(rng, -1, 1) * (half - 0.25), 0)
        mesh.add(BOX, ORIGIN, rng.uniform((0.3, 0.25, 0.4), (0.9, 0.4, 1.5)), at)
    return Place(mesh, room, rooms * room / 2, 0.3, rng.uniform(0.4, 1.3))


def lot(seed: int, changed: float = 0.0) -> Place:
    """Level ground with a few cars, poles and trees. Nothing repeats but the scan lines."""
    mesh, rng, draw = Mesh(), np.random.default_rng(seed), _movable(seed, changed)
    _add_open_ground(mesh)
    for _ in range(rng.integers(8, 20)):
        bearing, distance, turn = draw(3) * (2 * np.pi, 34, 2 * np.pi) + (0, 7, 0)
        at = stand(distance * np.cos(bearing), distance * np.sin(bearing), 0, turn)
        pick(rng, things.car, things.pole, things.tree)(mesh, rng, at)
    return Place(mesh, 1.0, 2, 1.0, rng.uniform(1, 2.2))


def field(seed: int, changed: float = 0.0) -> Place:
    """Level ground with hardly anything on it."""
    mesh, rng, draw = Mesh(), np.random.default_rng(seed), _movable(seed, changed)
    _add_open_ground(mesh)
    for _ in range(rng.integers(2, 9)):
        bearing, distance = draw(2) * (2 * np.pi, 30) + (0, 10)
        things.tree(
            mesh, rng, stand(distance * np.cos(bearing), distance * np.sin(bearing)), rng.uniform(2, 7)
        )
    return Place(mesh, 1.0, 2, 1.0, rng.uniform(1.5, 2.5))


def colonnade(seed: int, changed: float = 0.0) -> Place:
    """A hall of pillars with nothing else in it, so that no detail tells its bays apart."""
    mesh, rng = Mesh(), np.random.default_rng(seed)
    period, width, height, girth = rng.uniform((3, 5, 3, 0.4), (8, 14, 6, 1))
    length, solid = pick(rng, 900, rng.uniform(50, 120)), pick(rng, BOX, CYLINDER)
    mesh.add(BOX, ORIGIN, (length, width, height))
    for x, side in product(np.arange(-150, 150, period), pick(rng, (1,), (-1, 1))):
        mesh.add(solid, stand(x, side * 0.35 * width), (girth, girth, height))
    return Place(mesh, period, 8, 0.5, rng.uniform(0.6, 2))


def bare_box(seed: int, changed: float = 0.0) -> Place:
    """An empty room, an endless corridor or open ground."""
    mesh, rng = Mesh(), np.random.default_rng(seed)
    room = rng.uniform((18, 4, 2.5), (30, 18, 5))
    mesh.add(BOX, ORIGIN, pick(rng, room, room, np.array([900, *room[1:]]), np.full(3, 900.0)))
    return Place(mesh, 1.0, 1, 1.0, rng.uniform(0.6, 2))


def yard(seed: int, changed: float = 0.0) -> Place:
    """Level ground with a corner of two walls, and perhaps a few more."""
    mesh, rng = Mesh(), np.random.default_rng(seed)
    _add_open_ground(mesh)
    for yaw in (0, np.pi / 2, *rng.uniform(2, 5.5, rng.integers(3))):
        turn = stand(0, 0, 0, yaw + pick(rng, 0, rng.normal(0, 0.2)))
        at = turn @ stand(rng.uniform(10, 16), rng.normal(0, 3))
        mesh.add(BOX, at, rng.uniform((0.2, 8, 2), (0.4, 30, 8)))
    return Place(mesh, 1.0, 1, 1.0, rng.uniform(0.5, 2))


def orchard(seed: int, changed: float = 0.0) -> Place:
    """Rows of trees, alike in size but not in their leaves, with a gap here and there."""
    mesh, rng, draw = Mesh(), np.random.default_rng(seed), _movable(seed, changed)
    period, pitch, height, missing = rng.uniform((2.2, 4, 2.5, 0), (6, 7, 5, 0.12))
    _add_open_ground(mesh)
    for y, x in product(pitch * np.arange(-2.5, 3), np.arange(-45, 45, period)):
        gone, size, shape = draw(3)
        if gone > missing:
            crown = np.array([0.55 * pitch, 0.5 * pitch, 0.7 * height]) * (0.8 + 0.3 * size)
            leaves = foliage(np.random.default_rng(int(1e9 * shape)), 120, 0.06)
            mesh.add(CYLINDER, stand(x, y), (0.2, 0.2, 0.5 * height))
            mesh.add(leaves, stand(x, y), crown, (0, 0, 0.3 * height))
    return Place(mesh, period, 10, 0.4, rng.uniform(0.8, 2))


def blocks(seed: int, changed: float = 0.0) -> Place:
    """Plain boxes of any size, square to the lane, in the open or in a hall: a simulator's first world."""
    mesh, rng, draw = Mesh(), np.random.default_rng(seed), _movable(seed, changed)
    reach, largest = rng.uniform(12, 45), rng.uniform(0.1, 0.4)
    if rng.random() < 0.5:
        _add_open_ground(mesh)
    else:
        mesh.add(BOX, ORIGIN, (2.4 * reach, rng.uniform(1, 2) * reach, rng.uniform(3, 9)))
    for _ in range(rng.integers(6, 30)):
        size, (along, across) = reach * largest * rng.uniform(0.15, 1, 3), draw(2)
        y = pick(rng, -1, 1) * (2.5 + size[1] / 2 + 0.5 * reach * across**2)
        mesh.add(BOX, stand(reach * (2 * along - 1), y), size)
    return Place(mesh, 1.0, 0.2 * reach, 1.0, rng.uniform(0.5, 2))


def towed(rng: Rng) -> Mesh:
    """A trailer behind a vehicle at the origin, and its bonnet."""
    mesh, size = Mesh(), rng.uniform((3, 1.8, 1.5), (10, 2.6, 3.4))
    mesh.add(BOX, stand(-size[0] / 2 - rng.uniform(2, 4), 0), size, (0, 0, 0.4))
    mesh.add(BOX, stand(rng.uniform(2, 2.8), 0), rng.uniform((1, 1.2, 0.3), (2, 2, 0.6)), (0, 0, 0.3))
    return mesh


def escort(rng: Rng, trucks: int | None = None) -> Mesh:
    """Trucks that keep pace with a vehicle at the origin: beside it, ahead or behind."""
    mesh = Mesh()
    spots = np.array([(3, 3.6), (-4, -3.6), (15, 0), (-15, 0), (16, -3.6), (-18, 3.6)])
    for x, y in rng.choice(spots, trucks or pick(rng, 1, 2, 3, 3, 4), replace=False):
        size = rng.uniform((7, 2.3, 2.6), (13, 2.6, 3.6))
        mesh.add(BOX, stand(x + rng.uniform(-2, 2), y + rng.uniform(-0.3, 0.3)), size, (0, 0, 0.4))
    return mesh
