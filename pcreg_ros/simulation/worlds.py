"""Random places that a robot or a person roams: homes, offices, stores, woods, mines and campuses."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pcreg_ros.geometry.arrays import Transform
from pcreg_ros.geometry.transforms import from_rpy
from pcreg_ros.simulation import scenes, things
from pcreg_ros.simulation.mesh import BOX, CUSHION, Mesh, Rng, lump, sheet, stand
from pcreg_ros.simulation.things import log_uniform, pick
from pcreg_ros.simulation.weather import ripples


@dataclass(frozen=True)
class World:
    """A scene, with a level lane along x that is clear for a sensor."""

    mesh: Mesh
    half_length_m: float
    half_width_m: float

    def pose(self, rng: Rng, x_m: float, height_m: float, tilt_rad: float = 0.04) -> Transform:
        rpy = rng.normal(0, (tilt_rad, tilt_rad, pick(rng, 0.2, 2)))
        return from_rpy(rpy, (x_m, rng.uniform(-self.half_width_m, self.half_width_m), height_m))


def lived_in_room(rng: Rng, size_m: float) -> scenes.Room:
    room, busy = scenes.room(rng, size_m), rng.random()
    mesh, width, depth = room.mesh, room.width_m, room.depth_m
    for wall in range(4):
        length, reach = (width, depth / 2) if wall % 2 == 0 else (depth, width / 2)
        T_wall = stand(0, 0, 0, wall * np.pi / 2) @ stand(0, -reach)
        for _ in range(rng.poisson(busy * length * 0.7)):
            T, kind = T_wall @ stand(rng.uniform(-0.5, 0.5) * length, 0.35), rng.random()
            if kind < 0.25:
                things.desk(mesh, rng, T)
            elif kind < 0.7:
                things.contraption(
                    mesh, rng, T @ stand(0, -0.15, pick(rng, 0, 0, 0.8, 1.4)), rng.uniform(0.3, 1.3)
                )
            elif kind < 0.85:
                things.cloth(mesh, rng, T @ stand(0, rng.random(), pick(rng, 0, 0.45)), rng.uniform(0.5, 1.6))
            else:  # an open door or a slanted wall
                mesh.add(BOX, T @ stand(0, 0, 0, rng.uniform(0, 3.1)), (rng.uniform(0.7, 1.5), 0.05, 2.1))
    return room


def plain_room(rng: Rng) -> scenes.Room:
    """As in a hotel or an office: bare corners, and furniture that comes in sets."""
    mesh = Mesh()
    width, depth, height = rng.uniform((3, 3, 2.4), (7, 6, 3))
    mesh.add(BOX, stand(0, 0), (width, depth, height))

    def block(mesh: Mesh, rng: Rng, T: Transform) -> None:
        size = rng.uniform((0.4, 0.4, 0.4), (1.8, 2.0, 1.0))
        mesh.add(pick(rng, BOX, CUSHION), T, size, (0, size[1] / 2 - 0.4, 0))

    for wall in range(4):
        length, reach = (width, depth / 2) if wall % 2 == 0 else (depth, width / 2)
        T_wall = stand(0, 0, 0, wall * np.pi / 2) @ stand(0, 0.4 - reach)
        for _ in range(rng.integers(3)):
            thing = pick(
                rng, block, block, things.sofa, things.cabinet, things.chair, things.desk, things.curtain
            )
            design_seed = rng.integers(1 << 31)
            first, pitch = rng.uniform(-0.5, 0.2) * length, rng.uniform(0.8, 2.4)
            for copy in range(pick(rng, 1, 1, 2, 2, 3)):
                thing(mesh, np.random.default_rng(design_seed), T_wall @ stand(first + copy * pitch, 0))
        for _ in range(rng.integers(3)):
            at = stand(rng.uniform(-0.5, 0.5) * length, 0, pick(rng, 0, 0.6, 1.2))
            things.contraption(mesh, rng, T_wall @ at, rng.uniform(0.25, 0.8))
    return scenes.Room(mesh, width, depth)


def hall(rng: Rng) -> World:
    room = lived_in_room(rng, log_uniform(rng, 6, 16))
    return World(room.mesh, 0.3 * room.width_m, 0.25 * room.depth_m)


def pen(rng: Rng) -> World:
    """Four walls that are not quite square, with a few boxes: a small room or a test arena."""
    mesh, size_m = Mesh(), log_uniform(rng, 1.5, 8)
    for wall in range(4):
        T = stand(0, 0, 0, wall * np.pi / 2 + rng.normal(0, 0.04)) @ stand(rng.uniform(0.4, 0.8) * size_m, 0)
        mesh.add(BOX, T, (0.05, 2 * size_m, 2))
        for _ in range(pick(rng, 0, 0, 1)):
            at = stand(-0.1 * size_m, rng.uniform(-0.5, 0.5) * size_m, 0, rng.uniform(0, 6.3))
            mesh.add(BOX, T @ at, (*rng.uniform(0.05, 0.2, 2) * size_m, 2))
    return World(mesh, 0.17 * size_m, 0.12 * size_m)


def office_floor(rng: Rng) -> World:
    """Rooms of one size, each furnished differently, along a corridor."""
    mesh = Mesh()
    pitch, depth, height, half_corridor = rng.uniform((3, 3.5, 2.5, 0.8), (7, 8, 3.6, 2.2))
    mesh.add(BOX, stand(0, 0), (6 * pitch, 2 * (depth + half_corridor), height))
    furniture = (things.desk, things.cabinet, things.sofa, things.chair, things.pot_plant, things.stairs)
    for side in (stand(0, 0), stand(0, 0, 0, np.pi)):
        for x in pitch * np.arange(-2.5, 3):
            T = side @ stand(x, half_corridor)
            if rng.random() < 0.85:
                mesh.add(BOX, T, (0.15, depth, height), (pitch / 2, depth / 2, 0))
            if rng.random() < 0.8:
                door = pick(rng, 0, 0.9, 0.9, 2)
                mesh.add(BOX, T, (pitch - door, 0.15, height), (pick(rng, -0.45, 0.45), 0, 0))
            for _ in range(rng.integers(1, 5)):
                along, inward = rng.uniform((-0.4, -0.1), (0.4, 0.95)) * (pitch, depth)
                pick(rng, *furniture)(mesh, rng, T @ stand(along, inward, 0, pick(rng, 0, 1.57, 3.14)))
    return World(mesh, 2.5 * pitch, 0.6 * half_corridor)


def depot(rng: Rng) -> World:
    """Racks or parked cars in regular rows."""
    mesh = Mesh()
    bay, aisle, height = rng.uniform((2.2, 3.5, 2.8), (3.6, 8, 9))
    for_cars, full = rng.random() < 0.35, rng.uniform(0.3, 0.9)
    mesh.add(BOX, stand(rng.uniform(-3, 3), rng.uniform(-3, 3)), (16 * bay + 10, 5 * aisle + 8, height))
    gangway = 9
    for y in aisle * np.arange(-1.5, 2):
        for column, x in enumerate(bay * np.arange(-7, 8)):
            T = stand(x, y)
            if for_cars and column % 3 == 0:
                mesh.add(BOX, T, (0.5, 0.5, height), (bay / 2, 0, 0))
            if for_cars and rng.random() < full:
                things.car(mesh, rng, stand(x, 1.6 * y + np.sign(y), 0, rng.normal(1.57, 0.05)))
            if for_cars or column == gangway:
                continue
            mesh.add(BOX, T, (0.1, 1.1, 0.85 * height), (bay / 2, 0, 0))
            for z in np.arange(0, 0.8 * height, 1.8):
                mesh.add(BOX, T, (bay, 1.1, 0.1), (0, 0, z))
                if rng.random() < full:
                    mesh.add(
                        BOX, T, rng.uniform((0.8, 0.8, 0.4), (bay, 1.2, 1.6)), (rng.normal(0, 0.2), 0, z)
                    )
    for _ in range(rng.integers(3, 12)):
        at = stand(rng.uniform(-8, 8) * bay, pick(rng, -2.3, -1, 1, 2.3) * aisle)
        things.contraption(mesh, rng, at, rng.uniform(1, 3))
    return World(mesh, 6 * bay, 0.2 * aisle)


def wilderness(rng: Rng) -> World:
    """A wood, a park or a quarry."""
    mesh, reach = Mesh(), log_uniform(rng, 18, 70)
    side = np.linspace(-1.4, 1.4, 60) * reach
    xy = np.stack(np.meshgrid(side, side), -1)
    hills = ripples(rng, xy, reach / 2) * log_uniform(rng, 0.1, 4)
    bumps = ripples(rng, xy, reach / 9) * log_uniform(rng, 0.03, 0.8)
    z = (hills + bumps) * np.clip(np.abs(xy[..., 1]) / rng.uniform(4, 20), 0.03, 1)
    mesh.solids.append(sheet(np.dstack([xy, z])))

    def spots(count: float) -> Iterator[Transform]:
        for row, column in rng.integers(6, 54, (int(count), 2)):
            x, y = xy[row, column] + rng.normal(0, reach / 60, 2)
            if abs(y) > 1.5:
                yield stand(x, y, z[row, column] - 0.2, rng.uniform(0, 6.3))

    for T in spots(log_uniform(rng, 8, 160)):
        things.tree(mesh, rng, T @ from_rpy((rng.normal(0, 0.07), 0, 0)))
    for T in spots(rng.uniform(0, 30)):
        things.bush(mesh, rng, T)
    for T in spots(rng.uniform(0, 25)):  # rocks
        mesh.add(lump(rng, 0.25, 7), T, log_uniform(rng, 0.5, 5) * rng.uniform(0.5, 1.5, 3), (0, 0, -0.3))
    for T in spots(rng.uniform(0, 8)):
        things.contraption(mesh, rng, T, log_uniform(rng, 2, 9))
    return World(mesh, 0.35 * reach, 1.0)


def mine(rng: Rng) -> World:
    """Rough tunnels: a main one, and others that leave it."""
    mesh, half_width, height = Mesh(), rng.uniform(1.8, 4), rng.uniform(2.5, 6)
    xy = np.stack(np.meshgrid(np.linspace(-50, 50, 150), np.linspace(-24, 24, 72)), -1)
    bent = xy + 0.35 * half_width * np.stack([ripples(rng, xy, 14), ripples(rng, xy, 14)], -1)
    off_axis = np.abs(bent[..., 1])
    for _ in range(rng.integers(3, 10)):
        heading, start = rng.uniform(0, 6.3), np.array([rng.uniform(-45, 45), 0])
        along = np.array([np.cos(heading), np.sin(heading)])
        reach = np.clip((bent - start) @ along, 0, log_uniform(rng, 4, 35))
        off_axis = np.minimum(off_axis, np.linalg.norm(bent - start - reach[..., None] * along, axis=-1))
    arch = np.clip(1 - (off_axis / half_width + 0.07 * ripples(rng, xy, 2.5)) ** 2, 0, 1) ** 0.35
    roof, floor = arch * height * (1 + 0.08 * ripples(rng, xy, 4)) - 0.1, 0.04 * ripples(rng, xy, 3)
    mesh.solids += [sheet(np.dstack([xy, roof])), sheet(np.dstack([xy, floor]))]
    for _ in range(rng.integers(12)):
        at = stand(rng.uniform(-40, 40), pick(rng, -0.8, 0.8) * half_width)
        things.contraption(mesh, rng, at, rng.uniform(0.5, 2))
    return World(mesh, 25, 0.15 * half_width)


def campus(rng: Rng) -> World:
    mesh = scenes.street(rng)
    for _ in range(rng.integers(20)):
        at = stand(rng.normal(0, 30), pick(rng, -1, 1) * rng.uniform(5, 35))
        things.contraption(mesh, rng, at, log_uniform(rng, 1, 8))
    return World(mesh, 30, 1.5)
