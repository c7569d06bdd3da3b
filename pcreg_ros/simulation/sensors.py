"""LiDARs and depth cameras: ray patterns and their errors. Sensors look along x, with z up."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pcreg_ros.geometry.arrays import Floats, Indices, Points, Transform, dots
from pcreg_ros.simulation.mesh import Mesh, Rng
from pcreg_ros.simulation.things import log_uniform, pick
from pcreg_ros.simulation.weather import ripples


@dataclass(frozen=True)
class Sensor:
    rays: Points  # unit vectors, in firing order
    max_range_m: float
    noise_m: float
    min_range_m: float = 0.3
    noise_per_m2: float = 0.0  # triangulation error grows with the square of the range
    warp: float = 0.0  # a smooth error across the image, as a share of the range
    min_cosine: float = 0.0  # surfaces seen at a flatter angle give no return
    holes: float = 0.0  # how much is dark or shiny, from 0 to 1
    ghosts: float = 0.0  # the chance that a ray at a depth edge returns a point between the surfaces
    reports_misses: bool = False  # as points at the maximum range

    def scan(
        self, rng: Rng, meshes: Sequence[Mesh], T_world_sensor: Transform, travel_m: ArrayLike = (0, 0, 0)
    ) -> Points:
        """Returns in the sensor's frame, smeared if it moves by `travel_m` during the sweep."""
        origins = T_world_sensor[:3, 3] + np.multiply.outer(np.linspace(-0.5, 0.5, len(self.rays)), travel_m)
        directions = self.rays @ T_world_sensor[:3, :3].T.astype(np.float32)
        points, _ = self.returns(rng, meshes, origins, directions)
        return points

    def returns(
        self, rng: Rng, meshes: Sequence[Mesh], origins: Points, directions: Points
    ) -> tuple[Points, Indices]:
        """Of the rays, fired from these places: each point in the sensor's frame, and its ray."""
        range_m, cosine = meshes[0].cast(origins, directions)
        for mesh in meshes[1:]:
            other_m, other_cosine = mesh.cast(origins, directions)
            range_m, cosine = np.minimum(range_m, other_m), np.where(other_m < range_m, other_cosine, cosine)
        reach_m = self.max_range_m * (0.45 + 0.55 * np.sqrt(cosine))
        seen = (range_m > self.min_range_m) & (range_m < reach_m) & (cosine >= self.min_cosine)
        missed = range_m >= reach_m
        if self.holes:
            seen &= ripples(rng, self.rays, 0.3) < 2.5 - 2 * self.holes
        rays, range_m = self.rays.compress(seen, 0), range_m[seen]
        if self.ghosts:
            step_m = np.roll(range_m, 1) - range_m
            at_edge = (np.abs(step_m) > 0.05 * range_m) & np.roll(seen, 1)[seen]
            blend = rng.random(len(rays))
            is_ghost = at_edge & (rng.random(len(rays)) < self.ghosts)
            range_m = range_m + np.where(is_ghost, step_m * blend, 0)
            range_m *= np.where(rng.random(len(rays)) < 0.003 * self.ghosts, 0.2 + 0.8 * blend, 1)  # dust
        error_m = rng.standard_normal(len(rays)) * (self.noise_m + self.noise_per_m2 * range_m**2)
        if self.warp:
            error_m += self.warp * range_m * ripples(rng, rays, 0.6)
            error_m += 0.7 * self.noise_per_m2 * range_m**2 * ripples(rng, rays, 0.06)
        points: Points = rays * (range_m + error_m).astype(np.float32)[:, None]
        fired = np.flatnonzero(seen)
        if self.reports_misses:
            fired = np.concatenate([fired, np.flatnonzero(missed)])
            points = np.concatenate([points, self.rays[missed] * np.float32(self.max_range_m)])
        return points, fired


def _unit(x: Floats, y: Floats, z: Floats) -> Points:
    rays = np.stack(np.broadcast_arrays(x, y, z), -1).reshape(-1, 3)
    unit: Points = (rays / np.sqrt(dots(rays, rays))[:, None]).astype(np.float32)
    return unit


def spinning_rays(beams: int, columns: int, low_deg: float, high_deg: float) -> Points:
    azimuth = np.linspace(-np.pi, np.pi, columns, endpoint=False)[:, None]
    return _unit(np.cos(azimuth), np.sin(azimuth), np.tan(np.radians(np.linspace(low_deg, high_deg, beams))))


def camera_rays(width: int, height: int, fov_deg: float) -> Points:
    left = np.linspace(1, -1, width) * np.tan(np.radians(fov_deg) / 2)
    return _unit(np.ones(1), left, np.linspace(1, -1, height)[:, None] * left[0] * height / width)


def spinning_lidar(rng: Rng) -> Sensor:
    beams, low_deg, high_deg = pick(
        rng,
        (16, -15, 15),
        (32, -30, 10),
        (32, -22, 22),
        (40, -25, 15),
        (64, -25, 2),
        (64, -17, 17),
        (64, -22, 22),
    )
    rays = spinning_rays(beams, int(rng.integers(450, 800)), low_deg, high_deg)
    if rng.random() < 0.25:  # the vehicle blocks a sector
        rays = rays[: int(len(rays) * rng.uniform(0.6, 0.9))]
    return Sensor(
        rays,
        rng.uniform(60, 150),
        rng.uniform(0.008, 0.03),
        1.0,
        holes=rng.uniform(0, 0.6),
        ghosts=pick(rng, 0, 0.05),
    )


def wide_lidar(rng: Rng) -> Sensor:
    """A short-range unit for blind spots."""
    beams, low_deg, high_deg = pick(rng, (32, -45, 45), (64, -52, 52), (40, -7, 52), (32, -16, 15))
    rays = spinning_rays(beams, int(rng.integers(300, 600)), low_deg, high_deg)
    rays = rays[rays[:, 0] > pick(rng, -1, -0.3, 0.3)]
    return Sensor(rays, rng.uniform(25, 80), rng.uniform(0.01, 0.03), 0.5)


def solid_state_lidar(rng: Rng) -> Sensor:
    """A rosette that never repeats, or a wide raster."""
    if rng.random() < 0.5:
        phase = np.arange(20_000) * 0.0137
        radius = np.tan(np.radians(rng.uniform(30, 42)) * np.sin(phase * 2.718))
        rays = _unit(np.ones(1), radius * np.cos(phase), radius * np.sin(phase))
    else:
        rays = spinning_rays(60, 1000, -13, 13)
        rays = rays[rays[:, 0] > 0.5]
    return Sensor(rays, rng.uniform(70, 180), rng.uniform(0.01, 0.03), 0.8)


def depth_camera(rng: Rng, max_range_m: float, width: int = 160) -> Sensor:
    return Sensor(
        camera_rays(width, width * 3 // 4, pick(rng, 58, 58, 70, 87)),
        max_range_m,
        noise_m=max_range_m * 2e-4,
        min_range_m=max_range_m / 18,
        noise_per_m2=log_uniform(rng, 0.003, 0.02) / max_range_m,
        warp=log_uniform(rng, 0.0005, 0.005),
        min_cosine=rng.uniform(0.05, 0.3),
        holes=rng.uniform(0, 0.8),
        ghosts=pick(rng, 0, 0, 0.3, 0.9),
    )


def range_scanner(rng: Rng) -> Sensor:
    """For an object of radius 1 at a range of 4."""
    return Sensor(
        camera_rays(150, 150, 29), 20, log_uniform(rng, 5e-4, 8e-3), min_cosine=rng.uniform(0.05, 0.35)
    )


def survey_scanner(rng: Rng) -> Sensor:
    """On a tripod, or a line scanner that tilts."""
    return Sensor(spinning_rays(90, 300, -50, 70), rng.uniform(25, 90), 0.01, 0.5)


def any_lidar(rng: Rng) -> Sensor:
    if rng.random() < 0.12:
        return survey_scanner(rng)
    return pick(rng, spinning_lidar, spinning_lidar, spinning_lidar, wide_lidar, solid_state_lidar)(rng)


def laser_scanner(rng: Rng) -> Sensor:
    """A planar one, with all its points at z = 0."""
    rays = spinning_rays(1, pick(rng, 360, 720, 1440), 0, 0)
    rays = rays[rays[:, 0] >= pick(rng, -1, -0.7, 0)]
    return Sensor(
        rays, rng.uniform(12, 40), log_uniform(rng, 0.002, 0.02), 0.1, warp=log_uniform(rng, 5e-4, 0.01)
    )
