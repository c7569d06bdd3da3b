"""A rig's calibration: python -m benchmarks.calibration [simulated] [scatter] [real] [length]"""

import json
import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import small_gicp
from scipy.stats import chi2

from benchmarks.protocol import upright_cases
from benchmarks.report import table, timed_command
from pcreg_ros.geometry.arrays import Points, Transform
from pcreg_ros.geometry.transforms import perturb, pose_error
from pcreg_ros.io.bags.writer import build
from pcreg_ros.io.point_cloud import PointCloud
from pcreg_ros.simulation import scenes, vehicles
from pcreg_ros.simulation.drives import Drive, straight
from pcreg_ros.simulation.mesh import Rng, stand
from pcreg_ros.stream.calibration.rig_session import RigResult, RigSession
from pcreg_ros.stream.notices import log
from pcreg_ros.stream.settings import StreamSettings

SEEDS = range(100, 110)
LENGTH_SEED = 200
COPIES, NOISE_M = 10, 0.02


@dataclass(frozen=True)
class Study:
    vehicle: Callable[[Rng], vehicles.Vehicle]
    drive: Callable[[int], Drive]
    seconds: float
    clock_offset_s: float = 0.0  # of every sensor but the reference


def in_a_room(seed: int) -> Drive:
    return Drive(scenes.room(np.random.default_rng(seed), 7).mesh, straight(stand(0, 0), 0), 1)


PARKED, DRIVING = (partial(vehicles.on_the_road, speed_m_s=speed_m_s) for speed_m_s in (0, 15))
STUDIES = {
    "Ring of four, parked for 1 s": Study(vehicles.ring, PARKED, 1),
    "Ring of four, 8 s at 15 m/s": Study(vehicles.ring, DRIVING, 8),
    "Front and rear, 8 s at 15 m/s": Study(vehicles.front_and_rear, DRIVING, 8),
    "The same, clocks 30 ms apart": Study(vehicles.front_and_rear, DRIVING, 8, 0.03),
    "LiDAR and two depth cameras, 1 s": Study(vehicles.lidar_and_cameras, in_a_room, 1),
}


def _session(reference: str, *sources: str, min_sweeps: int) -> RigSession:
    return RigSession(reference, dict.fromkeys(sources, StreamSettings()), min_sweeps, live=False)


def _run(session: RigSession, messages: list[tuple[str, Any, int]]) -> None:
    for message in messages:
        session.add_cloud(*message)
    session.calibrator.finish()


def _simulated_row(name: str, study: Study) -> list[object]:
    errors, inside, sensors = [], [], 0
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        (first, reference), *others = study.vehicle(rng).items()
        vehicle = {first: reference} | {
            frame: replace(one, clock_offset_s=study.clock_offset_s) for frame, one in others
        }
        delivered = vehicles.deliveries(vehicle, study.drive(seed), rng, study.seconds)
        messages = [
            (one.frame, build.cloud(one.cloud, one.frame, one.stamp_ns), one.arrival_ns) for one in delivered
        ]
        session = _session(*vehicle, min_sweeps=3)
        _run(session, messages)
        sensors += len(others)
        for sensor in session.result().sensors:
            mounting, T_true = sensor.mounting, vehicles.true_mountings(vehicle)[sensor.topic]
            if mounting.accepted and mounting.pose:
                off_s = abs((mounting.clock_offset_s or 0) - study.clock_offset_s)
                errors.append((*pose_error(mounting.pose.T, T_true), off_s))
                inside.append(mounting.pose.chi_square(T_true) < chi2.ppf(0.95, 6))
    median, worst = np.median(errors, 0) * (1, 1e3, 1e3), np.max(errors, 0) * (1, 1e3, 1e3)
    return [name, f"{len(errors)} of {sensors}", *median[:2], *worst, sum(inside)]


def simulated() -> None:
    headings = [
        "Ten rigs each",
        "Accepted",
        "Median deg",
        "mm",
        "Worst deg",
        "mm",
        "ms of clock",
        "Inside 95%",
    ]
    table(headings, (_simulated_row(*entry) for entry in STUDIES.items()))


def _from_clouds(clouds: dict[str, Points]) -> RigResult:
    session = _session(*clouds, min_sweeps=1)
    for name, points in clouds.items():
        session.add_file(name, PointCloud.from_xyz(points), name)
    session.calibrator.finish()
    return session.result()


def scatter() -> None:
    """small_gicp starts near the reference pose, and pcreg with no guess."""

    def row(number: int, source: Points, target: Points, T_reference: Transform) -> list[object]:
        rng, ours, theirs = np.random.default_rng(number), [], []
        for _ in range(COPIES):
            noisy_target, noisy_source = (
                points + rng.normal(0, NOISE_M, points.shape) for points in (target, source)
            )
            mounting = _from_clouds({"top": noisy_target, "side": noisy_source}).sensors[0].mounting
            if mounting.accepted and mounting.pose:
                ours.append(mounting.pose.T[:3, 3])
            guess = perturb(T_reference, rng.normal(0, [0.02] * 3 + [0.001] * 3))
            theirs.append(
                [
                    small_gicp.align(
                        noisy_target,
                        noisy_source,
                        guess,
                        downsampling_resolution=0.1,
                        max_correspondence_distance=reach_m,
                    ).T_target_source[:3, 3]
                    for reach_m in (0.3, 0.5, 1.0)
                ]
            )
        return [
            number,
            len(ours),
            1e3 * np.std(ours, 0, ddof=1).max(),
            1e3 * np.std(theirs, 0, ddof=1).max(1).min(),
        ]

    rows = (
        row(case.number, case.source, case.target, case.T_target_source)
        for case in upright_cases("opencalib_multilidar")
    )
    table(["OpenCalib pair", f"Accepted of {COPIES}", "pcreg, mm", "small_gicp, mm"], rows)


def real() -> None:
    folder = Path(os.environ["PCREG_DATA"], "hard", "hesai_rig")
    pairs = json.loads((folder / "pairs.json").read_text())["pairs"]
    result = _from_clouds(
        {name: np.load(folder / name) for name in ("p64.npy", *(pair["source"] for pair in pairs))}
    )
    rows = []
    for sensor, pair in zip(result.sensors, pairs, strict=True):
        if pose := sensor.mounting.pose:
            off_deg, off_m = pose_error(pose.T, np.array(pair["T_target_source"]))
            rows.append(
                [sensor.topic, sensor.mounting.accepted, off_deg, 1e3 * off_m, 1e3 * pose.deviation_m()]
            )
    table(["Hesai rig", "Accepted", "From the reference, deg", "mm", "Stated deviation, mm"], rows)


def length() -> None:
    def row(speed_m_s: float, seconds: float) -> list[object]:
        rng = np.random.default_rng(LENGTH_SEED)
        drive = vehicles.on_the_road(LENGTH_SEED, speed_m_s)
        with tempfile.TemporaryDirectory() as folder:
            bag = Path(folder, "bag")
            vehicles.record_deliveries(bag, vehicles.deliveries(vehicles.ring(rng), drive, rng, seconds))
            options = "--reference", "/front/points", "--output", Path(folder, "out"), "--json"
            printed, taken_s, peak_mb = timed_command("calibrate", bag, *options)
        accepted = sum(json.loads(line)["accepted"] for line in printed.splitlines())
        return [speed_m_s, seconds, accepted, taken_s, peak_mb]

    rows = (row(speed_m_s, seconds) for speed_m_s in (0, 4) for seconds in (4, 40))
    table(["Ring of four, m/s", "Bag, s", "Accepted of 3", "`pcreg calibrate`, s", "Peak MB"], rows)


if __name__ == "__main__":
    log.disabled = True
    studies = {study.__name__: study for study in (simulated, scatter, real, length)}
    for chosen in sys.argv[1:] or studies:
        studies[chosen]()
