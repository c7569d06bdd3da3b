"""Sensors that move while they sweep, so that their clouds are skewed and each point has its time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from pcreg_ros.geometry.arrays import Floats, Points, Transform
from pcreg_ros.geometry.transforms import apply, from_rpy
from pcreg_ros.io.messages import NS
from pcreg_ros.io.point_cloud import PointCloud
from pcreg_ros.motion.dense_map import DenseMap
from pcreg_ros.simulation import places, scenes
from pcreg_ros.simulation.mesh import Mesh, Rng
from pcreg_ros.simulation.sensors import Sensor, spinning_rays

SWEEP_S = 0.1
FIRINGS = 256  # instants in a sweep at which the pose is worked out
ROUTE_STEP_M = 0.05
STREET_DRIVE_M = 180
BEAMS_32 = Sensor(spinning_rays(32, 1024, -22, 22), 100, 0.02, 0.5)

Route = Callable[[Floats], Floats]  # from (N,) times in seconds to (N, 4, 4) poses in the world


@dataclass(frozen=True)
class Drive:
    mesh: Mesh
    route: Route
    seconds: float
    sensor: Sensor = BEAMS_32
    T_vehicle_sensor: Transform = field(default_factory=lambda: np.eye(4))

    @property
    def stamps_s(self) -> Floats:
        return SWEEP_S * np.arange(max(round(self.seconds / SWEEP_S), 1))

    def pose(self, time_s: float) -> Transform:
        """T_world_sensor."""
        T_world_sensor: Transform = self.route(np.array([time_s]))[0] @ self.T_vehicle_sensor
        return T_world_sensor

    def sweep(self, rng: Rng, stamp_s: float, sweep_s: float = SWEEP_S) -> PointCloud:
        """One that starts at the stamp. Its field `t` is nanoseconds since then, as Ouster's is."""
        rays, offsets_s = self.sensor.rays, sweep_s * np.arange(FIRINGS) / FIRINGS
        firing = np.arange(len(rays)) * FIRINGS // len(rays)
        poses = (self.route(stamp_s + offsets_s) @ self.T_vehicle_sensor)[firing]
        directions = np.einsum("nij,nj->ni", poses[:, :3, :3], rays)
        points, fired = self.sensor.returns(rng, [self.mesh], poses[:, :3, 3], directions)
        columns: dict[str, Any] = dict(zip("xyz", points.T, strict=True))
        columns["intensity"] = np.linalg.norm(points, axis=1)
        if sweep_s:
            columns["t"] = (offsets_s[firing[fired]] * NS).astype(np.uint32)
        return PointCloud.from_columns(columns)

    def sweeps(self, rng: Rng) -> Iterator[PointCloud]:
        return (self.sweep(rng, stamp_s) for stamp_s in self.stamps_s)

    def carrying(self, sensor: Sensor, T_vehicle_sensor: Transform) -> "Drive":
        return replace(self, sensor=sensor, T_vehicle_sensor=T_vehicle_sensor)


def _poses(positions_m: Floats, rpy_rad: Floats) -> Floats:
    poses = np.tile(np.eye(4), (len(positions_m), 1, 1))
    poses[:, :3, :3], poses[:, :3, 3] = Rotation.from_euler("xyz", rpy_rad).as_matrix(), positions_m
    return poses


def travelled_m(times_s: Floats, speed_m_s: float, run_up_s: float) -> Floats:
    """From rest at an even acceleration, if there is a run-up."""
    if not run_up_s:
        return speed_m_s * times_s
    running_up_s = np.clip(times_s, 0, run_up_s)
    distances_m: Floats = speed_m_s * (running_up_s**2 / (2 * run_up_s) + np.maximum(times_s - run_up_s, 0))
    return distances_m


def straight(T_world_start: Transform, speed_m_s: float, run_up_s: float = 0.0) -> Route:
    """Along the world's x, without turning."""

    def route(times_s: Floats) -> Floats:
        poses = np.tile(T_world_start, (len(times_s), 1, 1))
        poses[:, 0, 3] += travelled_m(times_s, speed_m_s, run_up_s)
        return poses

    return route


def circuit(corners_m: ArrayLike, rounding_m: float, speed_m_s: float) -> tuple[Route, float]:
    """Round and round a polygon of x, y and z, facing ahead; and the seconds that a lap takes."""

    def distances_m(points: Floats) -> Floats:
        return np.append(0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum())

    corners = np.vstack([corners_m, np.asarray(corners_m)[:1]])
    steps_m = np.arange(0, distances_m(corners)[-1], ROUTE_STEP_M)
    sharp = np.column_stack([np.interp(steps_m, distances_m(corners), axis) for axis in corners.T])
    rounded = gaussian_filter1d(sharp, rounding_m / ROUTE_STEP_M, axis=0, mode="wrap")
    rounded = np.vstack([rounded, rounded[:1]])
    curve = CubicSpline(distances_m(rounded), rounded, bc_type="periodic")

    def route(times_s: Floats) -> Floats:
        ahead = curve(speed_m_s * times_s, 1)
        return _poses(curve(speed_m_s * times_s), np.outer(np.arctan2(ahead[:, 1], ahead[:, 0]), (0, 0, 1)))

    return route, float(distances_m(rounded)[-1] / speed_m_s)


def swaying(route: Route, rng: Rng, shift_m: ArrayLike, turn_deg: ArrayLike, hz: float) -> Route:
    """With two waves on each axis, at about this frequency, that add up to these amplitudes."""
    amplitudes = np.concatenate([shift_m, np.radians(turn_deg)]) / 2
    rates_rad_s = 2 * np.pi * hz * rng.uniform(0.6, 1.4, (2, 6))
    phases_rad = rng.uniform(0, 2 * np.pi, (2, 6))

    def swayed(times_s: Floats) -> Floats:
        waves = amplitudes * np.sin(times_s[:, None, None] * rates_rad_s + phases_rad).sum(1)
        poses: Floats = route(times_s) @ _poses(waves[:, :3], waves[:, 3:])
        return poses

    return swayed


def _on_wheels(route: Route, rng: Rng) -> Route:
    return swaying(route, rng, (0.02, 0.05, 0.02), (0.5, 0.5, 0.7), 0.8)


def street(seed: int, speed_m_s: float = 15.0) -> Drive:
    rng = np.random.default_rng(seed)
    route = straight(_poses(np.array([(-STREET_DRIVE_M / 2, 0, 2)]), np.zeros((1, 3)))[0], speed_m_s)
    mesh, aside_m = scenes.street(rng), np.linspace(-1, 1, 5)
    while mesh.cast(np.array([(-95, y, 2) for y in aside_m]), np.tile((1, 0, 0), (5, 1)))[0].min() < 190:
        mesh = scenes.street(rng)  # a skewed building may reach across the road
    return Drive(mesh, _on_wheels(route, rng), STREET_DRIVE_M / speed_m_s)


def _lap(place: places.Place, end_m: float, rounding_m: float, speed_m_s: float, seed: int) -> Drive:
    """Down one lane and back up the next."""
    near_m, far_m = place.lanes_m[1:]
    corners_m = [(0, near_m), (end_m, near_m), (end_m, far_m), (-end_m, far_m), (-end_m, near_m)]
    route, lap_s = circuit([(x, y, place.height_m) for x, y in corners_m], rounding_m, speed_m_s)
    return Drive(place.mesh, _on_wheels(route, np.random.default_rng(seed)), lap_s + 1)


def car_park(seed: int, changed: float = 0.0) -> Drive:
    place = places.car_park(seed, changed)
    return _lap(place, 6.5 * place.period_m, 2.0, 5.0, seed)


def warehouse(seed: int, changed: float = 0.0) -> Drive:
    place = places.warehouse(seed, changed)
    return _lap(place, place.half_length_m / places.RACK_SHARE + 1.8, 0.8, 2.5, seed)


def hand_held(seed: int) -> Drive:
    """A walk along a corridor, swinging the sensor at up to about 250 degrees a second."""
    place = places.corridor(seed)
    start = _poses(np.array([(-place.half_length_m, 0, 1.7)]), np.zeros((1, 3)))[0]
    route = swaying(straight(start, 1.2), np.random.default_rng(seed), (0.1, 0.15, 0.08), (20, 20, 80), 0.5)
    return Drive(place.mesh, route, 2 * place.half_length_m / 1.2)


DRIVES: dict[str, Callable[[int], Drive]] = {
    "street": street,
    "car_park": car_park,
    "warehouse": warehouse,
    "hand_held": hand_held,
}


def survey(mesh: Mesh, stops_m: ArrayLike, voxel_m: float, sensor: Sensor = BEAMS_32) -> Points:
    """The map that a sensor makes which stands still at each of these (N, 3) places."""
    rng, dense = np.random.default_rng(0), DenseMap(voxel_m)
    for stop_m in np.asarray(stops_m):
        T_world_sensor = from_rpy((0, 0, rng.uniform(0, 2 * np.pi)), stop_m)
        dense.add(apply(T_world_sensor, sensor.scan(rng, [mesh], T_world_sensor)), None)
    return dense.cloud().xyz
