"""Map search and localisation. Name the parts to run: nclt, town, places, parts, time, large."""

import logging
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks import peers
from benchmarks.protocol import real_cases
from benchmarks.report import table, timed
from pcreg_ros import Registrar
from pcreg_ros.geometry.arrays import Floats, Points, Transform
from pcreg_ros.geometry.transforms import pose_error
from pcreg_ros.io.bags.writer import build
from pcreg_ros.io.files import write_file
from pcreg_ros.io.messages import NS
from pcreg_ros.io.point_cloud import PointCloud
from pcreg_ros.simulation import drives, places
from pcreg_ros.simulation.drives import BEAMS_32, Drive, survey
from pcreg_ros.simulation.mesh import stand
from pcreg_ros.simulation.rig import START_NS
from pcreg_ros.simulation.town import Town
from pcreg_ros.stream.events import PairRegistered
from pcreg_ros.stream.notices import log
from pcreg_ros.stream.session import Session
from pcreg_ros.stream.settings import StreamSettings

PLACES = {
    "warehouse": places.warehouse,
    "car_park": places.car_park,
    "corridor": places.corridor,
    "tunnel": places.tunnel,
}
CHANGED = 0.2
SEEDS = (20, 21, 22)


def map_of(place: places.Place, voxel_m: float = 0.12) -> Points:
    """From stops along each lane, to well beyond the part of it that scans are taken in."""
    along_m = np.arange(-1.6, 1.6, 0.06) * place.half_length_m
    return survey(place.mesh, [(x, y, place.height_m) for x, y in product(along_m, place.lanes_m)], voxel_m)


def grade(result: Any, T_true: Transform | None) -> tuple[bool, bool]:
    """Accepted and right; accepted and wrong."""
    off_deg, off_m = (180.0, np.inf) if T_true is None else pose_error(result.T_target_source, T_true)
    return result.accepted and off_deg < 2 and off_m < 0.3, result.accepted and (off_deg > 4 or off_m > 0.6)


def nclt() -> None:
    registrar, cases = Registrar(), list(real_cases("nclt_map", "maps"))
    registrar.warm_up()
    whole = registrar.load(cases[0].target, "target")
    own, peer = [], {voxel_m: list[tuple[float, float]]() for voxel_m in (0.8, 1.2)}
    for case in cases:
        result, ms = timed(partial(registrar.register, case.source, whole))
        own.append(
            (
                result.accepted and case.error(result.T_target_source) <= 1,
                result.accepted and case.error(result.T_target_source) > 2,
                ms,
            )
        )
        for voxel_m, runs in peer.items():
            T, ms = timed(partial(peers.kiss, case.source, case.target, voxel_m))
            runs.append((case.error(T), ms))
    right, wrong, times_ms = np.transpose(own)
    rows = [("pcreg", int(right.sum()), int(wrong.sum()), float(np.median(times_ms)), float(times_ms.max()))]
    for voxel_m, runs in peer.items():
        errors, times_ms = np.transpose(runs)
        rows.append(
            (
                f"KISS-Matcher at {voxel_m} m",
                int((errors <= 1).sum()),
                int((errors > 2).sum()),
                float(np.median(times_ms)),
                float(times_ms.max()),
            )
        )
    table((f"{len(cases)} scans", "Right", "Wrong", "Median ms", "Slowest ms"), rows)


def _town_row(blocks: int) -> tuple[object, ...]:
    town, elsewhere, rng, registrar = (
        Town.of(20, blocks),
        Town.of(21, 3),
        np.random.default_rng(0),
        Registrar(),
    )
    registrar.warm_up()
    points = survey(town.mesh, town.stops_m(15), 0.3)
    poses = [town.pose(rng) for _ in range(60)]
    scans = [BEAMS_32.scan(rng, [town.mesh], T) for T in poses]
    strangers = [BEAMS_32.scan(rng, [elsewhere.mesh], elsewhere.pose(rng)) for _ in range(20)]
    whole, usual = (
        registrar.load(points, "target"),
        sorted((registrar.load(scan, "source") for scan in scans), key=lambda scan: scan.scale_m)[30],
    )
    before = psutil.Process().memory_info().rss
    _, index_ms = timed(partial(registrar.register, usual, whole))
    index_mb = (psutil.Process().memory_info().rss - before) / 1e6
    runs = [timed(partial(registrar.register, scan, whole)) for scan in scans]
    right, wrong = np.sum([grade(result, T) for (result, _), T in zip(runs, poses, strict=True)], axis=0)
    accepted = sum(registrar.register(scan, whole).accepted for scan in strangers)
    return (
        (blocks / 10) ** 2,
        len(points),
        index_ms / 1e3,
        index_mb,
        right,
        wrong,
        float(np.median([ms for _, ms in runs])),
        accepted,
    )


def town() -> None:
    header = (
        "km2",
        "Points",
        "Index, s",
        "Index, MB",
        "Right of 60",
        "Wrong",
        "Median ms",
        "Accepted of 20 strangers",
    )
    table(header, map(_town_row, (5, 10)))


def _place_row(name: str) -> tuple[object, ...]:
    registrar, counts = Registrar(), np.zeros((3, 2), int)
    for seed in SEEDS:
        mapped, today, rng = PLACES[name](seed), PLACES[name](seed, CHANGED), np.random.default_rng(seed)
        whole = registrar.load(map_of(mapped), "target")
        other = PLACES[name](seed, 1.0)
        for _ in range(10):
            T = today.pose(rng, rng.uniform(-1, 1) * today.half_length_m, rng.choice(today.lanes_m)) @ stand(
                0, 0, 0, rng.uniform(0, 6.3)
            )
            scan, rough = (
                BEAMS_32.scan(rng, [today.mesh], T),
                T @ stand(rng.uniform(-3, 3), rng.uniform(-3, 3), 0, rng.uniform(0, 6.3)),
            )
            counts[0] += grade(registrar.register(scan, whole), T)
            counts[1] += grade(registrar.register(scan, whole, guess=rough), T)
            counts[2] += grade(registrar.register(BEAMS_32.scan(rng, [other.mesh], T), whole), T)
    return name, *(f"{right} and {wrong}" for right, wrong in counts)


def in_places() -> None:
    table(
        ("Accepted of 30: right and wrong", "No guess", "A rough guess", "All that can move has moved"),
        map(_place_row, PLACES),
    )


def parts() -> None:
    registrar, rows = Registrar(), []
    for turn in range(3):
        results = [
            (case, registrar.register(case.source, case.target))
            for case in real_cases("linemod_clutter", "hard", turn)
        ]
        errors = [case.error(result.T_target_source) for case, result in results if result.accepted]
        rows.append((turn, sum(error <= 1 for error in errors), sum(error > 2 for error in errors)))
    table(("Turn", "Accepted and right, of 6", "Wrong"), rows)


def session_in(points: Points, **settings: Any) -> Session:
    with tempfile.TemporaryDirectory() as folder:
        write_file(PointCloud.from_xyz(points), Path(folder, "map.pcd"))
        values = {"mode": "track", "target_file": f"{folder}/map.pcd", "base_frame": "source", **settings}
        return Session(StreamSettings.from_values(values), lambda: 0)


def feed(session: Session, sensor: str, cloud: PointCloud, time_s: float) -> list[PairRegistered]:
    stamp_ns = START_NS + round(time_s * NS)
    session.add_cloud(sensor, build.cloud(cloud, sensor, stamp_ns), stamp_ns, stamp_ns)
    return [event for event in session.step() if isinstance(event, PairRegistered)]


def localised_errors_m(session: Session, drive: Drive) -> Floats:
    """For each scan; NaN if it is rejected."""
    rng = np.random.default_rng(0)
    events = [
        event
        for time_s in drive.stamps_s
        for event in feed(session, "source", drive.sweep(rng, time_s), time_s)
    ]
    poses = [drive.pose((event.pair.stamp_ns - START_NS) / NS) for event in events]
    errors_m = [
        pose_error(event.result.T_target_source, T)[1] for event, T in zip(events, poses, strict=True)
    ]
    return np.where([event.result.accepted for event in events], errors_m, np.nan)


def kidnapped(place: places.Place, after_s: float, seconds: float) -> Drive:
    """Along one aisle, and suddenly at the same spot of a bay in the next."""
    along = drives.straight(stand(-place.half_length_m / 2, 0.1, place.height_m), 1.5)

    def route(times_s: Floats) -> Floats:
        poses = along(times_s)
        poses[times_s >= after_s - 1e-6, :2, 3] += (2 * place.period_m, place.lanes_m[-1])
        return poses

    return Drive(place.mesh, route, seconds)


def tunnel_errors_m(seed: int, seconds: float) -> Floats:
    """From rest to 12 m/s, with the first pose given."""
    tunnel = places.tunnel(seed)
    session = session_in(map_of(tunnel), initial_pose=(-60, 0.3, 0))
    return localised_errors_m(
        session, Drive(tunnel.mesh, drives.straight(stand(-60, 0.3, 1.7), 12, 3), seconds)
    )


def over_time() -> None:
    def in_warehouse(seed: int) -> Floats:
        return localised_errors_m(
            session_in(map_of(places.warehouse(seed))), kidnapped(places.warehouse(seed, CHANGED), 4, 8)
        )

    def in_corridor(seed: int) -> Floats:
        place = places.corridor(seed, CHANGED)
        route = drives.straight(stand(-place.half_length_m, 0.1, place.height_m), 1.5)
        return localised_errors_m(session_in(map_of(places.corridor(seed))), Drive(place.mesh, route, 10))

    def row(name: str, run: Callable[[int], Floats]) -> tuple[object, ...]:
        runs = [run(seed) for seed in range(20, 26)]
        errors_m = np.concatenate(runs)
        gap = max(np.diff(np.flatnonzero(np.r_[True, ~np.isnan(run_m), True])).max() - 1 for run_m in runs)
        return name, len(errors_m), np.count_nonzero(errors_m < 0.1), float(np.nanmax(errors_m)), gap / 10

    runs: dict[str, Callable[[int], Floats]] = {
        "Warehouse, no pose, kidnapped": in_warehouse,
        "Corridor, no pose": in_corridor,
        "Tunnel, to 12 m/s": partial(tunnel_errors_m, seconds=10),
    }
    table(
        ("Six of each", "Scans", "Accepted within 0.1 m", "Worst, m", "Longest gap, s"),
        (row(*entry) for entry in runs.items()),
    )


def large() -> None:
    town, rng = Town.of(20, 5), np.random.default_rng(0)
    points = survey(town.mesh, town.stops_m(5), 0.07)[:20_000_000]
    session, drive = (
        session_in(points, initial_pose=(20, 200, 0)),
        Drive(town.mesh, drives.straight(stand(20, 200, 1.9), 15), 25),
    )
    session.warm_up()
    runs = [
        timed(partial(feed, session, "source", drive.sweep(rng, time_s), time_s)) for time_s in drive.stamps_s
    ]
    times_ms, accepted = (
        [ms for _, ms in runs],
        sum(event.result.accepted for events, _ in runs for event in events),
    )
    row = (
        len(points),
        len(runs),
        accepted,
        sum(times_ms[:2]) / 1e3,
        *map(float, np.percentile(times_ms[2:], (50, 99))),
    )
    table(("Points", "Scans", "Accepted", "First pose, s", "Median ms", "99th percentile ms"), [row])


PARTS = {"nclt": nclt, "town": town, "places": in_places, "parts": parts, "time": over_time, "large": large}

if __name__ == "__main__":
    log.setLevel(logging.ERROR)
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
