"""Vehicles with several unlike sensors, and their bags and URDFs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Transform
from pcreg_ros.geometry.transforms import from_rpy, invert, rigid, roll_pitch_yaw
from pcreg_ros.io.bags.writer import build, new_bag
from pcreg_ros.io.messages import NS
from pcreg_ros.io.point_cloud import PointCloud
from pcreg_ros.simulation.drives import STREET_DRIVE_M, SWEEP_S, Drive, street
from pcreg_ros.simulation.mesh import Rng
from pcreg_ros.simulation.rig import START_NS
from pcreg_ros.simulation.sensors import Sensor, camera_rays, spinning_rays

BASE_FRAME = "base_link"
ROUTE_HEIGHT_M = 2.0  # of `drives.street` above the road, where the base is
ASSEMBLY_ERROR_M, ASSEMBLY_ERROR_RAD = 0.04, 0.04  # between a drawing and the vehicle


@dataclass(frozen=True)
class Mounted:
    sensor: Sensor
    T_drawn: Transform  # in the base's frame, as is the next
    T_true: Transform
    sweep_s: float = SWEEP_S
    delay_s: float = 0.0  # of its sweeps after the first sensor's
    clock_offset_s: float = 0.0  # to add to its stamps for the true time


Vehicle = Mapping[str, Mounted]  # by frame; the first is the reference


def _lidar(
    beams: int, columns: int, low_deg: float, high_deg: float, wide_deg: float, range_m: float
) -> Sensor:
    rays = spinning_rays(beams, columns, low_deg, high_deg)
    in_view = np.abs(np.arctan2(rays[:, 1], rays[:, 0])) <= np.radians(wide_deg / 2)
    return Sensor(rays[in_view], range_m, 0.02, 0.5)


def _mounted(rng: Rng, sensor: Sensor, xyz_m: tuple[float, ...], pitch_deg: float, yaw_deg: float) -> Mounted:
    T_drawn = from_rpy(np.radians((0, pitch_deg, yaw_deg)), xyz_m)
    shift_m, turn_rad = rng.normal(0, ASSEMBLY_ERROR_M, 3), rng.normal(0, ASSEMBLY_ERROR_RAD, 3)
    return Mounted(sensor, T_drawn, T_drawn @ from_rpy(turn_rad, shift_m), delay_s=rng.uniform(0, SWEEP_S))


def ring(rng: Rng) -> Vehicle:
    """Four unlike LiDARs. The front and the rear one share no view."""
    return {
        "front": _mounted(rng, _lidar(64, 1024, -22, 15, 170, 120), (3.6, 0, 1.6), 0, 0),
        "left": _mounted(rng, _lidar(32, 1024, -30, 10, 200, 80), (1.8, 1, 1.7), 5, 90),
        "rear": _mounted(rng, _lidar(40, 1200, -25, 15, 170, 100), (-0.9, 0, 1.5), 0, 180),
        "right": _mounted(rng, _lidar(32, 900, -45, 45, 200, 50), (1.8, -1, 1.7), 15, -90),
    }


def front_and_rear(rng: Rng) -> Vehicle:
    return {frame: mounted for frame, mounted in ring(rng).items() if frame in ("front", "rear")}


def lidar_and_cameras(rng: Rng) -> Vehicle:
    """An indoor robot."""
    camera = Sensor(camera_rays(320, 240, 87), 7, 0.001, noise_per_m2=0.002)
    return {
        "lidar": _mounted(rng, _lidar(64, 1024, -45, 45, 360, 40), (0, 0, 1.1), 0, 0),
        "left_camera": replace(_mounted(rng, camera, (0.2, 0.15, 0.9), 15, 30), sweep_s=0.0),
        "right_camera": replace(_mounted(rng, camera, (0.2, -0.15, 0.9), 15, -30), sweep_s=0.0),
    }


def on_the_road(seed: int, speed_m_s: float) -> Drive:
    """The base's drive. A parked one stands mid-street."""
    drive = street(seed)

    def route(times_s: Floats) -> Floats:
        travelled_m = speed_m_s * times_s if speed_m_s else np.full_like(times_s, STREET_DRIVE_M / 2)
        drive_times_s = travelled_m * drive.seconds / STREET_DRIVE_M
        poses: Floats = drive.route(drive_times_s) @ rigid(None, (0, 0, -ROUTE_HEIGHT_M))
        return poses

    return replace(drive, route=route)


def true_mountings(vehicle: Vehicle) -> dict[str, Transform]:
    """T_reference_sensor."""
    T_base_reference = next(iter(vehicle.values())).T_true
    return {frame: invert(T_base_reference) @ mounted.T_true for frame, mounted in vehicle.items()}


@dataclass(frozen=True)
class Delivery:
    frame: str
    cloud: PointCloud
    stamp_ns: int
    arrival_ns: int


def deliveries(
    vehicle: Vehicle, drive: Drive, rng: Rng, seconds: float, start_s: float = 0.0
) -> Iterator[Delivery]:
    """Every sensor's sweeps at 10 Hz, in order of arrival."""
    in_turn = sorted(vehicle.items(), key=lambda entry: entry[1].delay_s)
    for number in range(round(seconds / SWEEP_S)):
        for frame, mounted in in_turn:
            time_s = start_s + number * SWEEP_S + mounted.delay_s
            cloud = drive.carrying(mounted.sensor, mounted.T_true).sweep(rng, time_s, mounted.sweep_s)
            stamp_ns = START_NS + round((time_s - mounted.clock_offset_s) * NS)
            yield Delivery(frame, cloud, stamp_ns, START_NS + round((time_s + SWEEP_S) * NS))


def record_deliveries(path: Path, delivered: Iterator[Delivery]) -> None:
    with new_bag(path) as bag:
        for one in delivered:
            bag.write(f"/{one.frame}/points", one.arrival_ns, build.cloud(one.cloud, one.frame, one.stamp_ns))


def urdf(vehicle: Vehicle) -> str:
    """As drawn. Only the reference is where it says."""
    lines = ['<?xml version="1.0"?>', '<robot name="vehicle">', f'  <link name="{BASE_FRAME}"/>']
    for number, (frame, mounted) in enumerate(vehicle.items()):
        T = mounted.T_drawn if number else mounted.T_true
        xyz, rpy = (" ".join(f"{value:.6f}" for value in part) for part in (T[:3, 3], roll_pitch_yaw(T)))
        lines += [
            f'  <link name="{frame}"/>',
            f'  <joint name="{frame}_joint" type="fixed">',
            f'    <parent link="{BASE_FRAME}"/>',
            f'    <child link="{frame}"/>',
            f'    <origin xyz="{xyz}" rpy="{rpy}"/>',
            "  </joint>",
        ]
    return "\n".join([*lines, "</robot>", ""])
