"""Seeded families of scan pairs with their true poses."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Points, Transform
from pcreg_ros.geometry.neighbours import KdTree
from pcreg_ros.geometry.transforms import apply, from_rpy, invert, rigid
from pcreg_ros.geometry.voxels import natural_scale, thin, voxelise
from pcreg_ros.simulation import scenes, sensors
from pcreg_ros.simulation.known_pairs import KnownPair, Source
from pcreg_ros.simulation.mesh import Mesh, Rng
from pcreg_ros.simulation.things import log_uniform, pick, random_rotation

MIN_OVERLAP = 0.2
MIN_POINTS = 200


@dataclass(frozen=True)
class View:
    points: Points
    T_world_sensor: Transform

    def in_frame(self, T_new_sensor: Transform) -> "View":
        return View(apply(T_new_sensor, self.points), self.T_world_sensor @ invert(T_new_sensor))


def _scan(
    rng: Rng, sensor: sensors.Sensor, mesh: Mesh, T_world_sensor: Transform, visitor_m: float = 0
) -> View:
    visitors = scenes.visitor(rng, T_world_sensor, visitor_m) if visitor_m else []
    return View(sensor.scan(rng, [mesh, *visitors], T_world_sensor), T_world_sensor)


def _look_at(rng: Rng, eye: Floats, spot: Floats) -> Transform:
    x, y, z = spot - eye
    return from_rpy((rng.normal(0, 0.1), -np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)), eye)


def _fuse(views: list[View], voxel_m: float) -> View:
    T_first_world = invert(views[0].T_world_sensor)
    points = np.concatenate([apply(T_first_world @ v.T_world_sensor, v.points) for v in views])
    return View(voxelise(points, voxel_m), views[0].T_world_sensor)


def _drive(rng: Rng) -> list[View]:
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
            later = _scan(rng, lidar, mesh, rigid(None, (rng.uniform(1, 5), 0, 0)) @ T)
            view = _fuse([view, later], rng.uniform(0.15, 0.5))
        views.append(view)
    return views


def _rig(rng: Rng) -> list[View]:
    """A roof LiDAR, and other kinds tilted around the same vehicle."""
    mesh = scenes.street(rng) if rng.random() < 0.8 else scenes.room(rng, rng.uniform(12, 30)).mesh
    views = [_scan(rng, sensors.spinning_lidar(rng), mesh, from_rpy((0, 0, 0), (0, 0, 2)))]
    for _ in range(3):
        lidar = pick(
            rng, sensors.wide_lidar, sensors.wide_lidar, sensors.solid_state_lidar, sensors.spinning_lidar
        )
        rpy = rng.normal(0, 0.1), pick(rng, 0.1, 0.4, 0.9) * rng.random(), rng.uniform(-np.pi, np.pi)
        views.append(_scan(rng, lidar(rng), mesh, from_rpy(rpy, rng.uniform((-2, -1, 0.6), (2, 1, 2)))))
    return views


def _indoor_eye(rng: Rng, room: scenes.Room) -> Floats:
    return rng.uniform((-0.3, -0.3, 1), (0.3, 0.3, 1.8)) * (room.width_m, room.depth_m, 1)


def _indoor_lidar(rng: Rng) -> list[View]:
    room = scenes.room(rng, log_uniform(rng, 6, 35))
    lidar = pick(rng, sensors.spinning_lidar, sensors.wide_lidar)(rng)
    poses = (from_rpy(rng.normal(0, (0.15, 0.15, 2)), _indoor_eye(rng, room)) for _ in range(3))
    return [_scan(rng, lidar, room.mesh, T, visitor_m=4) for T in poses]


def camera_poses(rng: Rng, room: scenes.Room, views: int) -> list[Transform]:
    """Poses that look towards one part of a room, from its other side."""
    wall = rng.permutation([pick(rng, -0.45, 0.45), rng.uniform(-0.5, 0.5)])
    spot = np.array([wall[0] * room.width_m, wall[1] * room.depth_m, rng.uniform(0.3, 1.2)])
    home = _indoor_eye(rng, room) * (0.6, 0.6, 1) - spot * (0.1, 0.1, 0)
    stray_m = rng.uniform(0.15, 0.7)
    return [
        _look_at(rng, home + rng.normal(0, stray_m, 3) * (1, 1, 0.3), spot + rng.normal(0, (0.8, 0.8, 0.3)))
        for _ in range(views)
    ]


def _depth(rng: Rng) -> list[View]:
    room, camera = scenes.room(rng, rng.uniform(3.5, 7)), sensors.depth_camera(rng, rng.uniform(4, 8))
    return [_scan(rng, camera, room.mesh, T, visitor_m=2) for T in camera_poses(rng, room, 4)]


def _fragment(rng: Rng) -> list[View]:
    """Several frames of a panning camera, fused."""
    room, camera = scenes.room(rng, rng.uniform(3.2, 6)), sensors.depth_camera(rng, rng.uniform(3.5, 5), 112)
    views = []
    for T in camera_poses(rng, room, 4):
        pan, step = rng.normal(0, (0.03, 0.1, 0.2)), rng.normal(0, 0.12, 3)
        frames = [_scan(rng, camera, room.mesh, T @ from_rpy(i * pan, i * step)) for i in range(3)]
        views.append(_fuse(frames, rng.uniform(0.015, 0.03)))
    return views


def _mixed(rng: Rng) -> list[View]:
    """Depth cameras, and a LiDAR on the same robot."""
    room = scenes.room(rng, rng.uniform(4, 9))
    poses = camera_poses(rng, room, 3)
    lidar = pick(rng, sensors.spinning_lidar, sensors.wide_lidar, sensors.solid_state_lidar)(rng)
    T_lidar = poses[0] @ from_rpy(rng.normal(0, 0.15, 3), rng.normal(0, 0.15, 3))
    cameras = [_scan(rng, sensors.depth_camera(rng, rng.uniform(5, 9)), room.mesh, T) for T in poses[:2]]
    return [_scan(rng, lidar, room.mesh, T_lidar), *cameras]


def _table(rng: Rng) -> list[View]:
    mesh, camera = scenes.table_top(rng), sensors.depth_camera(rng, rng.uniform(1.2, 2.5))
    home = rng.uniform((0.25, -0.3, 0.15), (0.7, 0.3, 0.6))
    eyes = (home + rng.normal(0, (0.08, 0.15, 0.04)) for _ in range(3))
    return [
        _scan(rng, camera, mesh, _look_at(rng, eye, rng.normal(0, 0.05, 3)), visitor_m=0.4) for eye in eyes
    ]


def _object(rng: Rng) -> list[View]:
    """Range scans from around an object, and sometimes its CAD model."""
    mesh, scanner = scenes.single_object(rng), sensors.range_scanner(rng)
    home = random_rotation(rng)[:3, 0]
    sides = (home + rng.normal(0, 0.55, 3) for _ in range(3))
    poses = (_look_at(rng, 4 * side / np.linalg.norm(side), np.zeros(3)) for side in sides)
    views = [_scan(rng, scanner, mesh, T) for T in poses]
    if rng.random() < 0.7:  # a turntable's frame, whose origin saw nothing
        T_table_world = rigid(None, rng.normal(0, 0.6, 3))
        views = [view.in_frame(T_table_world @ view.T_world_sensor) for view in views]
    if rng.random() < 0.3:
        views.append(View(mesh.sample(rng, 10_000).astype(np.float32), np.eye(4)))
    return views


def _sparse(rng: Rng) -> list[View]:
    """A few hundred points of an object, each cloud sampled and cropped by itself."""
    mesh, size = scenes.single_object(rng), int(log_uniform(rng, 420, 1500))
    noise, views = pick(rng, 0.0, 0.005, 0.01), []
    for _ in range(3):
        points = mesh.sample(rng, size) + rng.normal(0, noise, (size, 3))
        kept = np.argsort(points @ rng.normal(size=3))[: int(size * rng.uniform(0.7, 0.9))]
        views.append(View(points[np.sort(kept)].astype(np.float32), np.eye(4)))
    return views


# Each family's views of one scene, and its share of the scenes.
FAMILIES: dict[str, tuple[Callable[[Rng], list[View]], float]] = {
    "drive": (_drive, 0.13),
    "rig": (_rig, 0.09),
    "indoor_lidar": (_indoor_lidar, 0.06),
    "depth": (_depth, 0.12),
    "fragment": (_fragment, 0.20),
    "mixed": (_mixed, 0.08),
    "table": (_table, 0.06),
    "object": (_object, 0.10),
    "sparse": (_sparse, 0.16),
}


def _overlap(source: Points, target: Points, T_target_source: Transform) -> float:
    """The share of the smaller cloud's surface that the other also saw."""
    scale_m = min(natural_scale(cloud - cloud.mean(0)) for cloud in (source, target))
    a, b = (voxelise(cloud, scale_m) for cloud in (apply(T_target_source, source), target))
    a, b = sorted((a, b), key=len)
    return float((KdTree(b).nearest(thin(a, 300), 0.8 * scale_m) >= 0).mean())


def scene_pairs(rng: Rng, family: str | None = None) -> list[KnownPair]:
    """The overlapping pairs among a few views of one new scene, each cloud turned at random."""
    family = family or str(rng.choice(list(FAMILIES), p=[share for _, share in FAMILIES.values()]))
    views = [
        view.in_frame(random_rotation(rng))
        for view in FAMILIES[family][0](rng)
        if len(view.points) >= MIN_POINTS
    ]
    pairs = []
    for target, source in combinations(views, 2):
        T_target_source = invert(target.T_world_sensor) @ source.T_world_sensor
        if _overlap(source.points, target.points, T_target_source) >= MIN_OVERLAP:
            pairs.append(KnownPair(family, source.points, target.points, T_target_source))
    return pairs


def simulated(family: str | None = None) -> Source:
    return Source("pcreg's simulated scans", lambda rng, _: scene_pairs(rng, family))
