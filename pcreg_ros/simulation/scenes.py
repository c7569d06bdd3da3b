"""Random streets, rooms, table tops and objects. z is up."""

from dataclasses import dataclass

import numpy as np

from pcreg_ros.geometry.arrays import Transform
from pcreg_ros.simulation import things
from pcreg_ros.simulation.mesh import BOX, CYLINDER, Mesh, Rng, Solid, lump, sheet, stand
from pcreg_ros.simulation.things import log_uniform, pick
from pcreg_ros.simulation.weather import ripples


@dataclass(frozen=True)
class Room:
    mesh: Mesh
    width_m: float
    depth_m: float


def street(rng: Rng) -> Mesh:
    """A road along x, kept clear near y = 0, through anything from a town to open country."""
    mesh = Mesh()
    half_road = rng.uniform(3.5, 11)
    axis = np.linspace(-130, 130, 53)
    xy = np.stack(np.meshgrid(axis, axis), -1)
    hills = ripples(rng, xy, 35) * log_uniform(rng, 0.05, 2.5)
    z = hills * np.clip((np.abs(xy[..., 1]) - half_road) / 25, 0.02, 1)
    mesh.solids.append(sheet(np.dstack([xy, z])))
    built, crossing_x = pick(rng, 0.1, 0.5, 0.8, 0.95), rng.uniform(-60, 60)
    for side in (stand(0, 0), stand(0, 0, 0, np.pi)):
        mesh.add(BOX, side, (240, 2.5, rng.uniform(0.05, 0.2)), (0, half_road + 1.25, 0))
        for setback in (log_uniform(rng, 2, 20), rng.uniform(30, 55)):
            x, skew = -100.0, pick(rng, 0.0, 0.05, 0.5)
            while x < 100:
                width = rng.uniform(7, 30)
                T = side @ stand(
                    x + width / 2, half_road + setback + rng.uniform(0, 4), 0, rng.normal(0, skew)
                )
                if rng.random() < built and abs(T[0, 3] - crossing_x) > 14:
                    things.building(mesh, rng, T, width)
                x += width + log_uniform(rng, 0.5, 14)
        for _ in range(rng.integers(5)):
            size = rng.uniform((4, 0.1, 0.7), (30, 0.8, 2.5))
            at = stand(rng.uniform(-60, 60), half_road + size[0] / 2, 0, np.pi / 2)
            mesh.add(BOX, side @ pick(rng, at, stand(at[0, 3], half_road + rng.uniform(1, 5))), size)
        for _ in range(rng.integers(11)):
            at = stand(
                rng.uniform(-55, 55), half_road + pick(rng, -0.8, -0.8, 4), 0, pick(rng, 0, 0, 0, 1.57)
            )
            things.car(mesh, rng, side @ at)
        for thing, most in ((things.tree, 45 - 25 * built), (things.bush, 14), (things.pole, 12)):
            for _ in range(int(rng.uniform(0, most))):
                at = stand(rng.normal(0, 35), half_road + log_uniform(rng, 0.7, 45), 0, rng.uniform(0, 6.3))
                thing(mesh, rng, side @ at)
    return mesh


def traffic(rng: Rng) -> Mesh:
    """Cars and people that are there in one scan of a street and gone in the next."""
    mesh = Mesh()
    for _ in range(rng.integers(1, 5)):
        pick(rng, things.car, things.person)(mesh, rng, stand(rng.uniform(-30, 30), pick(rng, -3.2, 3.2)))
    return mesh


def visitor(rng: Rng, T_world_sensor: Transform, range_m: float) -> list[Mesh]:
    """Sometimes, something in view that no other scan will see."""
    if rng.random() > 0.3:
        return []
    mesh = Mesh()
    place = rng.uniform((0.4, -0.35, -0.4), (1, 0.35, 0)) * range_m
    mesh.add(lump(rng, 0.2), T_world_sensor, rng.uniform(0.03, (0.15, 0.15, 0.35)) * range_m, place)
    return [mesh]


def room(rng: Rng, size_m: float) -> Room:
    """A furnished room about `size_m` across, centred on the origin. A large one is a hall."""
    mesh = Mesh()
    width, depth = size_m * rng.uniform(0.75, 1.3, 2)
    hall = size_m > 10
    height = rng.uniform(3, 8) if hall else rng.uniform(2.4, 3.3)
    mesh.add(BOX, stand(0, 0), (width, depth, height))
    for wall in range(4):
        length, reach = (width, depth / 2) if wall % 2 == 0 else (depth, width / 2)
        T_wall = stand(0, 0, 0, wall * np.pi / 2) @ stand(0, -reach)
        for _ in range(int(length * rng.uniform(0.15, 0.45 if hall else 0.8))):
            T: Transform = T_wall @ stand(
                rng.uniform(-0.5, 0.5) * length, 0.4, 0, pick(rng, 0, 0, rng.normal(0, 0.3))
            )
            common = (things.cabinet, things.table, things.sofa, things.shelves, things.chair)
            rare = (things.curtain, things.pot_plant, things.cabinet, things.stairs)
            pick(rng, *common, things.cabinet, pick(rng, *rare), pick(rng, *rare))(mesh, rng, T)
        for _ in range(rng.integers(5)):  # pictures, frames, radiators and wall cupboards
            size = rng.uniform(0.2, 1.4), log_uniform(rng, 0.05, 0.7), rng.uniform(0.2, 1.3)
            mesh.add(BOX, T_wall, size, (rng.uniform(-0.5, 0.5) * length, 0, rng.uniform(0.2, 1.7)))
        for _ in range(rng.integers(3)):  # piers and partitions
            size = log_uniform(rng, 0.1, 1.5), rng.uniform(0.1, 0.9) * reach, height
            mesh.add(BOX, T_wall, size, (rng.uniform(-0.5, 0.5) * length, 0, 0))
    for _ in range(1 + int(min(width * depth / 7, 25) * rng.uniform(0.3, 1.2))):
        x, y = rng.uniform(-0.4, 0.4, 2) * (width, depth)
        T = stand(x, y, 0, pick(rng, 0, np.pi / 2, rng.uniform(0, 6.3)))
        if hall and rng.random() < 0.3:
            mesh.add(pick(rng, BOX, CYLINDER), T, (0.5, 0.5, height))
        elif hall and rng.random() < 0.4:
            things.shelves(mesh, rng, T, rng.uniform(1.5, 3))
        else:
            pick(rng, things.table, things.table, things.chair, things.sofa)(mesh, rng, T)
    things.clutter(mesh, rng, stand(0, 0), (width, depth), rng.integers(14), 0.9 if hall else 0.4)
    return Room(mesh, width, depth)


def table_top(rng: Rng) -> Mesh:
    """Things about 0.15 m across, on a table at z = 0."""
    mesh = Mesh()
    mesh.add(BOX, stand(0, 0), (*rng.uniform(0.6, 1.8, 2), 0.04), (0, 0, -0.04))
    mesh.add(
        BOX, stand(rng.uniform(-0.5, 0.5), rng.uniform(-0.5, 0.5), -0.75), (*rng.uniform(2.8, 5, 2), 2.5)
    )
    things.clutter(mesh, rng, stand(0, 0), (0.25, 0.25), rng.integers(1, 4), 0.15)
    things.clutter(mesh, rng, stand(0, 0), (1.0, 1.0), rng.integers(12), 0.14)
    return mesh


def single_object(rng: Rng) -> Mesh:
    """One thing, centred on the origin and scaled to the unit sphere."""
    mesh = Mesh()
    furniture = pick(rng, things.chair, things.sofa, things.table, things.shelves, things.car)
    pick(rng, things.figurine, things.figurine, things.machine_part, furniture)(mesh, rng, stand(0, 0))
    whole = mesh.merged
    vertices = whole.vertices - (whole.vertices.min(0) + whole.vertices.max(0)) / 2
    return Mesh([Solid(vertices / np.linalg.norm(vertices, axis=1).max(), whole.triangles)])


def bare_room(size_m: tuple[float, float, float]) -> Mesh:
    """Only walls, floor and ceiling: symmetric, and a corridor or open ground when large enough."""
    mesh = Mesh()
    mesh.add(BOX, stand(0, 0), size_m)
    return mesh
