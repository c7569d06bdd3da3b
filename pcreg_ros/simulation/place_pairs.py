"""Pairs of LiDAR scans, some metres apart, in the places that mislead."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pcreg_ros.geometry.arrays import Transform
from pcreg_ros.geometry.transforms import from_rpy, invert
from pcreg_ros.simulation import places, scenes, sensors
from pcreg_ros.simulation.known_pairs import KnownPair, Rng, Source
from pcreg_ros.simulation.mesh import Mesh, Solid, stand
from pcreg_ros.simulation.things import pick
from pcreg_ros.simulation.views import View, fuse, scan

PAIRS_A_SCENE = 3
MAP_SHARE = 0.15
APART_M = (1.0, 8.0)
SHORT_STEP_M = (0.8, 2.5)  # a car's, from one sweep to the next


def _street(seed: int, changed: float = 0.0) -> places.Place:
    return places.Place(scenes.street(np.random.default_rng(seed)), 1.0, 20, 0.5, 1.8)


@dataclass(frozen=True)
class Kind:
    place: Callable[[int, float], places.Place]
    escort: Callable[[Rng], Mesh] | None = None  # what moves with the sensor
    reports_misses: bool = False


KINDS = {
    "corridor": Kind(places.corridor),
    "warehouse": Kind(places.warehouse),
    "car_park": Kind(places.car_park),
    "lot": Kind(places.lot),
    "trucks": Kind(_street, escort=places.escort),
    "trailer": Kind(places.lot, escort=places.towed),
    "orchard": Kind(places.orchard),
    "blocks": Kind(places.blocks),
    "max_range_shell": Kind(_street, reports_misses=True),
    "street": Kind(_street),
    "yard": Kind(places.yard),
    "tunnel": Kind(places.tunnel),
    "colonnade": Kind(places.colonnade),
    "bare_box": Kind(places.bare_box),
    "field": Kind(places.field, escort=places.towed),
}


def _lidar(rng: Rng, kind: Kind) -> sensors.Sensor:
    beams, columns, low_deg, high_deg = pick(
        rng,
        (16, 900, -15, 15),
        (16, 1800, -15, 15),
        (32, 1024, -22, 22),
        (32, 900, -30, 10),
        (64, 700, -25, 3),
    )
    noise_m = pick(rng, 0.001, *rng.uniform(0.005, 0.03, 3))  # simulators often have next to none
    lidar = sensors.Sensor(sensors.spinning_rays(beams, columns, low_deg, high_deg), 100, noise_m, 0.5)
    return (
        replace(lidar, max_range_m=rng.uniform(25, 80), reports_misses=True) if kind.reports_misses else lidar
    )


def _travel_m(rng: Rng, period_m: float, varied: bool, apart_m: tuple[float, float]) -> float:
    usual_m = rng.uniform(*apart_m)
    if not varied:
        return usual_m
    return pick(rng, usual_m, usual_m, usual_m, rng.uniform(0, 1), 0, period_m * rng.integers(1, 3))


def _beside(escort: Mesh, T_world_sensor: Transform) -> Mesh:
    ground = (T_world_sensor[0, 3], T_world_sensor[1, 3], 0)
    return Mesh([Solid(escort.merged.vertices + np.array(ground), escort.merged.triangles)])


def _survey(rng: Rng, place: places.Place, lidar: sensors.Sensor, x_m: float, lane_m: float) -> View:
    """A small map of the lane, with its origin on the ground."""
    step_m = min(place.half_length_m, 5)
    stops = [place.pose(rng, x_m + step * step_m, lane_m) for step in rng.permutation(5) - 2]
    fused = fuse([scan(rng, lidar, place.mesh, T) for T in stops], rng.uniform(0.08, 0.25))
    return fused.in_frame(stand(0, 0, place.height_m))


def place_pairs(
    rng: Rng, name: str, varied: bool = False, apart_m: tuple[float, float] = APART_M
) -> list[KnownPair]:
    """If `varied`: also still, a period apart, turned, from two sensors, changed or mapped."""
    kind, seed = KINDS[name], int(rng.integers(1 << 31))
    place = today = kind.place(seed, 0.0)
    if varied and rng.random() < 0.3:
        today = kind.place(seed, rng.uniform(0.02, 0.25))
    pairs = []
    for _ in range(PAIRS_A_SCENE):
        x_m, lane_m = rng.uniform(-1, 1) * place.half_length_m, pick(rng, *place.lanes_m)
        travel_m = _travel_m(rng, place.period_m, varied, apart_m) * pick(rng, -1, 1)
        T_world_target, T_world_source = place.pose(rng, x_m, lane_m), place.pose(rng, x_m + travel_m, lane_m)
        target_lidar = source_lidar = _lidar(rng, kind)
        if varied and rng.random() < 0.35:  # dead straight, so that the scan lines fall on each other
            T_world_source = stand(travel_m, 0) @ T_world_target
        elif varied and rng.random() < 0.5:
            source_lidar = pick(rng, source_lidar, _lidar(rng, kind), sensors.wide_lidar(rng))
            T_world_source = T_world_source @ from_rpy(
                rng.normal(0, (0.05, 0.1, 2)), (0, 0, rng.uniform(-0.2, 0.5))
            )
        source_meshes, target_meshes = [today.mesh], [place.mesh]
        if kind.escort:
            escort = kind.escort(rng)
            source_meshes.append(_beside(escort, T_world_source))
            target_meshes.append(_beside(escort, T_world_target))
        elif varied and rng.random() < 0.25:
            source_meshes += scenes.visitor(rng, T_world_source, 5)
        source = source_lidar.scan(rng, source_meshes, T_world_source)
        target = target_lidar.scan(rng, target_meshes, T_world_target)
        if varied and not (kind.escort or kind.reports_misses) and rng.random() < MAP_SHARE:
            surveyed = _survey(rng, place, target_lidar, x_m, lane_m)
            target, T_world_target = surveyed.points, surveyed.T_world_sensor
        pairs.append(KnownPair(name, source, target, invert(T_world_target) @ T_world_source))
    return pairs


def in_place(name: str, apart_m: tuple[float, float] = APART_M) -> Source:
    return Source("pcreg's simulated places", lambda rng, _: place_pairs(rng, name, apart_m=apart_m))
