"""A few views of one street, room, table or object, which share much of what they see."""

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Transform
from pcreg_ros.geometry.transforms import from_rpy, rigid
from pcreg_ros.simulation import scenes, sensors
from pcreg_ros.simulation.mesh import Rng
from pcreg_ros.simulation.things import log_uniform, pick, random_rotation
from pcreg_ros.simulation.views import View, fuse, look_at, scan


def drive(rng: Rng) -> list[View]:
    """One vehicle at several places on a road, among traffic."""
    mesh, lidar = scenes.street(rng), sensors.spinning_lidar(rng)
    if rng.random() < 0.15:
        lidar = sensors.solid_state_lidar(rng)
    height_m, span_m, merged = rng.uniform(0.6, 2.2), log_uniform(rng, 4, 24), rng.random() < 0.2
    views = []
    for _ in range(3 if merged else 4):
        place = np.array([rng.uniform(-span_m, span_m), rng.uniform(-1.5, 1.5), height_m])
        T = from_rpy(rng.normal(0, (0.03, 0.03, 0.5)), place)
        meshes = [mesh, scenes.traffic(rng)] if rng.random() < 0.4 else [mesh]
        view = View(lidar.scan(rng, meshes, T, (pick(rng, 0, 0, rng.uniform(0, 0.6)), 0, 0)), T)
        if merged:
            later = scan(rng, lidar, mesh, rigid(None, (rng.uniform(1, 5), 0, 0)) @ T)
            view = fuse([view, later], rng.uniform(0.15, 0.5))
        views.append(view)
    return views


def rig(rng: Rng) -> list[View]:
    """A roof LiDAR, and other kinds tilted around the same vehicle."""
    mesh = scenes.street(rng) if rng.random() < 0.8 else scenes.room(rng, rng.uniform(12, 30)).mesh
    views = [scan(rng, sensors.spinning_lidar(rng), mesh, from_rpy((0, 0, 0), (0, 0, 2)))]
    for _ in range(3):
        lidar = pick(
            rng, sensors.wide_lidar, sensors.wide_lidar, sensors.solid_state_lidar, sensors.spinning_lidar
        )
        rpy = rng.normal(0, 0.1), pick(rng, 0.1, 0.4, 0.9) * rng.random(), rng.uniform(-np.pi, np.pi)
        views.append(scan(rng, lidar(rng), mesh, from_rpy(rpy, rng.uniform((-2, -1, 0.6), (2, 1, 2)))))
    return views


def _indoor_eye(rng: Rng, room: scenes.Room) -> Floats:
    return rng.uniform((-0.3, -0.3, 1), (0.3, 0.3, 1.8)) * (room.width_m, room.depth_m, 1)


def indoor_lidar(rng: Rng) -> list[View]:
    room = scenes.room(rng, log_uniform(rng, 6, 35))
    lidar = pick(rng, sensors.spinning_lidar, sensors.wide_lidar)(rng)
    poses = (from_rpy(rng.normal(0, (0.15, 0.15, 2)), _indoor_eye(rng, room)) for _ in range(3))
    return [scan(rng, lidar, room.mesh, T, visitor_m=4) for T in poses]


def camera_poses(rng: Rng, room: scenes.Room, views: int) -> list[Transform]:
    """Poses that look towards one part of a room, from its other side."""
    wall = rng.permutation([pick(rng, -0.45, 0.45), rng.uniform(-0.5, 0.5)])
    spot = np.array([wall[0] * room.width_m, wall[1] * room.depth_m, rng.uniform(0.3, 1.2)])
    home = _indoor_eye(rng, room) * (0.6, 0.6, 1) - spot * (0.1, 0.1, 0)
    stray_m = rng.uniform(0.15, 0.7)
    return [
        look_at(rng, home + rng.normal(0, stray_m, 3) * (1, 1, 0.3), spot + rng.normal(0, (0.8, 0.8, 0.3)))
        for _ in range(views)
    ]


def depth(rng: Rng) -> list[View]:
    room, camera = scenes.room(rng, rng.uniform(3.5, 7)), sensors.depth_camera(rng, rng.uniform(4, 8))
    return [scan(rng, camera, room.mesh, T, visitor_m=2) for T in camera_poses(rng, room, 4)]


def fragment(rng: Rng) -> list[View]:
    """Several frames of a panning camera, fused."""
    room, camera = scenes.room(rng, rng.uniform(3.2, 6)), sensors.depth_camera(rng, rng.uniform(3.5, 5), 112)
    views = []
    for T in camera_poses(rng, room, 4):
        pan, step = rng.normal(0, (0.03, 0.1, 0.2)), rng.normal(0, 0.12, 3)
        frames = [scan(rng, camera, room.mesh, T @ from_rpy(i * pan, i * step)) for i in range(3)]
        views.append(fuse(frames, rng.uniform(0.015, 0.03)))
    return views


def mixed(rng: Rng) -> list[View]:
    """Depth cameras, and a LiDAR on the same robot."""
    room = scenes.room(rng, rng.uniform(4, 9))
    poses = camera_poses(rng, room, 3)
    lidar = pick(rng, sensors.spinning_lidar, sensors.wide_lidar, sensors.solid_state_lidar)(rng)
    T_lidar = poses[0] @ from_rpy(rng.normal(0, 0.15, 3), rng.normal(0, 0.15, 3))
    cameras = [scan(rng, sensors.depth_camera(rng, rng.uniform(5, 9)), room.mesh, T) for T in poses[:2]]
    return [scan(rng, lidar, room.mesh, T_lidar), *cameras]


def table(rng: Rng) -> list[View]:
    mesh, camera = scenes.table_top(rng), sensors.depth_camera(rng, rng.uniform(1.2, 2.5))
    home = rng.uniform((0.25, -0.3, 0.15), (0.7, 0.3, 0.6))
    eyes = (home + rng.normal(0, (0.08, 0.15, 0.04)) for _ in range(3))
    return [scan(rng, camera, mesh, look_at(rng, eye, rng.normal(0, 0.05, 3)), visitor_m=0.4) for eye in eyes]


def range_scans(rng: Rng) -> list[View]:
    """Range scans from around an object, and sometimes its CAD model."""
    mesh, scanner = scenes.single_object(rng), sensors.range_scanner(rng)
    home = random_rotation(rng)[:3, 0]
    sides = (home + rng.normal(0, 0.55, 3) for _ in range(3))
    poses = (look_at(rng, 4 * side / np.linalg.norm(side), np.zeros(3)) for side in sides)
    views = [scan(rng, scanner, mesh, T) for T in poses]
    if rng.random() < 0.7:  # a turntable's frame, whose origin saw nothing
        T_table_world = rigid(None, rng.normal(0, 0.6, 3))
        views = [view.in_frame(T_table_world @ view.T_world_sensor) for view in views]
    if rng.random() < 0.3:
        views.append(View(mesh.sample(rng, 10_000).astype(np.float32), np.eye(4)))
    return views


def sparse(rng: Rng) -> list[View]:
    """A few hundred points of an object, each cloud sampled and cropped by itself."""
    mesh, size = scenes.single_object(rng), int(log_uniform(rng, 420, 1500))
    noise, views = pick(rng, 0.0, 0.005, 0.01), []
    for _ in range(3):
        points = mesh.sample(rng, size) + rng.normal(0, noise, (size, 3))
        kept = np.argsort(points @ rng.normal(size=3))[: int(size * rng.uniform(0.7, 0.9))]
        views.append(View(points[np.sort(kept)].astype(np.float32), np.eye(4)))
    return views
