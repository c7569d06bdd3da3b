"""Views of the wider worlds: far apart, with little overlap, against maps, and of parts in clutter."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pcreg_ros.geometry.transforms import apply, from_rpy, invert, rigid
from pcreg_ros.simulation import scenes, sensors, things, worlds
from pcreg_ros.simulation.mesh import BOX, CUSHION, Mesh, Rng, Solid, stand
from pcreg_ros.simulation.things import log_uniform, pick, random_rotation
from pcreg_ros.simulation.views import View, fuse, look_at, scan

MAPPING_RAYS = 14_000  # a map's many scans need few each
MIN_SCAN_POINTS = 500


def roam(rng: Rng) -> list[View]:
    """One robot at several places, at times seeing its own body."""
    outdoors = (worlds.wilderness, worlds.campus)
    world = pick(rng, worlds.office_floor, worlds.depot, worlds.mine, *outdoors, *outdoors)(rng)
    lidar, height_m = sensors.any_lidar(rng), rng.uniform(0.5, 2)
    span_m = world.half_length_m * log_uniform(rng, 0.12, 0.8)
    sees_body = rng.random() < 0.25
    body_size, body_base = rng.uniform(0.3, 1.6, 3), rng.uniform((-2.2, -0.5, -1.4), (-1, 0.5, -0.6))
    views = []
    for _ in range(4):
        T, body = world.pose(rng, rng.uniform(-span_m, span_m), height_m, pick(rng, 0.02, 0.2)), Mesh()
        body.add(CUSHION, T, body_size, body_base)
        views.append(View(lidar.scan(rng, [world.mesh, body] if sees_body else [world.mesh], T), T))
    return views


def wide_rig(rng: Rng) -> list[View]:
    """Any LiDARs and stereo cameras, on one vehicle."""
    world = pick(rng, worlds.depot, worlds.wilderness, worlds.campus, worlds.campus, worlds.hall)(rng)
    x_m, views = rng.uniform(-0.5, 0.5) * world.half_length_m, []
    for number in range(4):
        rpy = rng.normal(0, 0.15), pick(rng, 0.1, 0.4, 0.9) * rng.random(), rng.uniform(-np.pi, np.pi)
        at = (
            x_m + rng.uniform(-1.5, 1.5),
            rng.uniform(-1, 1) * min(world.half_width_m, 1),
            rng.uniform(0.5, 2.2),
        )
        sensor = sensors.any_lidar(rng)
        if number > 0 and rng.random() < 0.2:
            camera = sensors.depth_camera(rng, rng.uniform(15, 45))
            sensor = replace(camera, noise_per_m2=camera.noise_per_m2 * rng.uniform(1, 2))
        views.append(scan(rng, sensor, world.mesh, from_rpy(rpy, at)))
    return views


def walkabout(rng: Rng) -> list[View]:
    return _hand_held(rng, worlds.lived_in_room(rng, rng.uniform(2.8, 6)), (0.3, 0.8))


def look_alike(rng: Rng) -> list[View]:
    """Views that may share nothing, of a room whose parts resemble each other."""
    return _hand_held(rng, worlds.plain_room(rng), (0.4, 1.3))


def turntable(rng: Rng) -> list[View]:
    """A narrow LiDAR that turns on the spot, in a building or a street."""
    indoors = (worlds.office_floor, worlds.office_floor, worlds.depot, worlds.hall)
    world, cone_deg = pick(rng, *indoors, worlds.campus)(rng), rng.uniform(38, 80)
    rays = sensors.camera_rays(150, 150, cone_deg)
    lidar = sensors.Sensor(
        rays[rays[:, 0] > np.cos(np.radians(cone_deg) / 2)], 120, rng.uniform(0.01, 0.03), 0.8
    )
    T = world.pose(rng, rng.uniform(-1, 1) * world.half_length_m, rng.uniform(0.6, 1.8))
    yaws = np.cumsum(rng.uniform(0.1, 0.8, 4)) * np.radians(cone_deg)
    return [scan(rng, lidar, world.mesh, T @ from_rpy((0, 0, yaw), rng.normal(0, 0.05, 3))) for yaw in yaws]


def aerial(rng: Rng) -> list[View]:
    """Strips of an airborne survey, each about its own middle."""
    world = pick(rng, worlds.wilderness, worlds.wilderness, worlds.campus)(rng)
    reach_m, views = world.half_length_m * rng.uniform(1.5, 3), []
    for _ in range(3):
        side = int(rng.integers(70, 150))
        rays = sensors.camera_rays(side, side, 20) + rng.normal(0, 0.002, (side * side, 3))
        lidar = sensors.Sensor(
            rays / np.linalg.norm(rays, axis=1, keepdims=True), 1e4, rng.uniform(0.03, 0.3)
        )
        spot = np.append(rng.normal(0, 0.4 * reach_m, 2), 0)
        eye = spot + np.append(rng.normal(0, 0.15, 2), 1) * reach_m * rng.uniform(3, 6)
        view = scan(rng, lidar, world.mesh, look_at(rng, eye, spot))
        if len(view.points):
            views.append(view.in_frame(rigid(None, -view.points.mean(0))))
    return views


def _hand_held(rng: Rng, room: scenes.Room, spread_rad: tuple[float, float]) -> list[View]:
    """A camera at several places in a room: single frames, or a few fused."""
    fused = rng.random() < 0.75
    camera = sensors.depth_camera(rng, rng.uniform(3, 5.5), 104 if fused else 160)
    if fused and rng.random() < 0.7:  # fusion averages the noise away
        camera = replace(camera, noise_per_m2=camera.noise_per_m2 / 3, ghosts=0)
    size_m = np.array([room.width_m, room.depth_m])
    views = []
    for heading in rng.normal(rng.uniform(0, 6.3), rng.uniform(*spread_rad), 5):
        towards = np.array([np.cos(heading), np.sin(heading)])
        spot = towards / np.abs(towards).max() * size_m * rng.uniform(0.3, 0.5)
        back = heading + rng.normal(0, 0.5)
        eye = spot - rng.uniform(1.2, 3) * np.array([np.cos(back), np.sin(back)])
        eye = np.clip(eye, -0.36 * size_m, 0.36 * size_m)
        T = look_at(rng, np.append(eye, rng.uniform(1.1, 1.8)), np.append(spot, rng.uniform(0.3, 1.4)))
        pan, step = rng.normal(0, (0.04, 0.12, 0.2)), rng.normal(0, (0.1, 0.15, 0.05))
        frames = [
            scan(rng, camera, room.mesh, T @ from_rpy(i * pan, i * step)) for i in range(3 if fused else 1)
        ]
        views.append(fuse(frames, rng.uniform(0.015, 0.03)) if fused else frames[0])
    return views


def in_map(rng: Rng) -> Iterator[tuple[View, View]]:
    """Balls cut from a map of many scans, each with a single scan or a small map of another day."""
    indoors = (worlds.office_floor, worlds.depot, worlds.hall, worlds.mine)
    kind = pick(rng, *indoors, worlds.wilderness, worlds.campus, worlds.campus, worlds.campus)
    world, mapper, height_m = kind(rng), sensors.any_lidar(rng), rng.uniform(0.6, 2)
    mapper = replace(mapper, rays=mapper.rays[rng.random(len(mapper.rays)) < MAPPING_RAYS / len(mapper.rays)])
    length_m = world.half_length_m
    route = [world.pose(rng, x_m, height_m, 0.1) for x_m in np.linspace(-length_m, length_m, 9)]
    whole = fuse([scan(rng, mapper, world.mesh, T) for T in route], length_m * log_uniform(rng, 0.004, 0.016))
    for _ in range(5):
        traffic = [scenes.traffic(rng)] if kind is worlds.campus and rng.random() < 0.5 else []
        T = world.pose(rng, rng.uniform(-0.8, 0.8) * length_m, rng.uniform(0.6, 2))
        view = View(sensors.any_lidar(rng).scan(rng, [world.mesh, *traffic], T), T)
        if len(view.points) < MIN_SCAN_POINTS:
            continue
        if rng.random() < 0.2:
            steps = [T @ rigid(None, (x_m, 0, 0)) for x_m in rng.normal(0, 0.1 * length_m, 2)]
            view = fuse([view, *(scan(rng, mapper, world.mesh, step) for step in steps)], 0.006 * length_m)
        ranges_m = np.linalg.norm(view.points, axis=1)
        radius_m = np.quantile(ranges_m, rng.uniform(0.8, 0.99))
        points = view.points[ranges_m < radius_m]
        middle = apply(invert(whole.T_world_sensor) @ T, points.mean(0)) + rng.normal(0, 0.2 * radius_m, 3)
        inside = np.linalg.norm(whole.points - middle, axis=1) < radius_m * rng.uniform(0.8, 1.4)
        yield View(whole.points[inside], whole.T_world_sensor), View(points, T)


def in_clutter(rng: Rng) -> Iterator[tuple[View, View]]:
    """Scans cut from around where a part lies among other things, each with the part's CAD model."""
    part = scenes.single_object(rng)
    if rng.random() < 0.3:
        part = Mesh()
        things.contraption(part, rng, stand(0, 0, -0.6), 1.8)
    T_world_part = random_rotation(rng)
    placed = Solid(apply(T_world_part, part.merged.vertices), part.merged.triangles)
    mesh, floor = Mesh([placed]), stand(0, 0, float(placed.vertices[:, 2].min()))
    mesh.add(BOX, floor, (9, 9, 0.1), (0, 0, -0.1))
    for _ in range(rng.integers(7)):
        beside = floor @ stand(0, 0, 0, rng.uniform(0, 6.3)) @ stand(rng.uniform(1.1, 2.5), 0)
        things.contraption(mesh, rng, beside, rng.uniform(0.7, 2))
    scanner = replace(sensors.range_scanner(rng), rays=sensors.camera_rays(170, 170, 48))
    for _ in range(3):
        side = np.append(rng.normal(size=2), rng.uniform(0.5, 2))
        view = scan(rng, scanner, mesh, look_at(rng, 4.5 * side / np.linalg.norm(side), np.zeros(3)))
        offsets = apply(view.T_world_sensor, view.points) - rng.normal(0, 0.2, 3)
        near = np.linalg.norm(offsets, axis=1) < rng.uniform(1.0, 1.9)
        model = View(part.sample(rng, 10_000).astype(np.float32), T_world_part)
        yield View(view.points[near], view.T_world_sensor), model


def planar(rng: Rng) -> list[View]:
    """A planar laser scanner at several places on a level floor, among things that come and go."""
    kind = pick(rng, worlds.hall, worlds.office_floor, worlds.depot, worlds.mine, worlds.pen, worlds.pen)
    world = kind(rng)
    scanner, height_m = sensors.laser_scanner(rng), rng.uniform(0.15, 1)
    span_m, near_m = min(world.half_length_m, log_uniform(rng, 0.3, 4)), min(4 * world.half_length_m, 4)
    views = []
    for _ in range(3):
        T, passing = world.pose(rng, rng.uniform(-span_m, span_m), height_m, tilt_rad=0), Mesh()
        for _ in range(pick(rng, 0, 1, 1, 2)):
            at = (
                T
                @ stand(0, 0, -1, rng.normal(0, 1.2))
                @ stand(rng.uniform(0.3, 1) * near_m, 0, 0, rng.random())
            )
            passing.add(BOX, at, (*rng.uniform(0.05, 0.25, 2) * near_m, 2))
        views.append(View(scanner.scan(rng, [world.mesh, passing] if passing.solids else [world.mesh], T), T))
    return views
