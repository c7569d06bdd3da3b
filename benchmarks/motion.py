"""Moving sensors. Name the parts to run: drives, nclt, rig, sweeps, length."""

import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from benchmarks.maps import feed
from benchmarks.protocol import data_folder
from benchmarks.report import table, timed_command
from pcreg_ros import Registrar
from pcreg_ros.geometry.arrays import Floats, Transform
from pcreg_ros.geometry.surface import Surface
from pcreg_ros.geometry.transforms import apply, from_quaternion, invert, pose_error
from pcreg_ros.io.bags.reader import Bag
from pcreg_ros.io.bags.writer import build, new_bag
from pcreg_ros.io.messages import NS
from pcreg_ros.io.point_cloud import PointCloud
from pcreg_ros.motion.mapper import Mapper
from pcreg_ros.motion.odometry import Odometry
from pcreg_ros.motion.placement import Placement
from pcreg_ros.motion.sweep import Sweep
from pcreg_ros.registration.icp import FINE, icp
from pcreg_ros.simulation import drives
from pcreg_ros.simulation.rig import START_NS, Rig
from pcreg_ros.stream.recordings import BagTopic
from pcreg_ros.stream.scans import Scan
from pcreg_ros.stream.session import Session
from pcreg_ros.stream.settings import StreamSettings

SEED = 10
PERIOD_NS = NS // 10
KISS_VOXELS_M = {
    "street": (1.5, 2.0, 2.5, 3.0),
    "car_park": (0.5, 0.75, 1.0),
    "warehouse": (0.75, 1.0, 1.5),
    "hand_held": (0.2, 0.3, 0.5),
}

Placed = dict[int, Transform]  # by the scan's number: a rejected scan has no pose


def aligned_errors_m(poses: Floats, true_poses: Floats) -> Floats:
    """After the one rigid motion that fits the positions best."""
    own, true = (positions - positions.mean(0) for positions in (poses[:, :3, 3], true_poses[:, :3, 3]))
    errors_m: Floats = np.linalg.norm(Rotation.align_vectors(true, own)[0].apply(own) - true, axis=1)
    return errors_m


def rms(errors: Floats) -> float:
    return float(np.sqrt(np.square(errors).mean()))


def _sweeps(clouds: Iterable[PointCloud], registrar: Registrar) -> Iterator[Sweep]:
    for number, cloud in enumerate(clouds):
        yield Scan(cloud, "", START_NS + number * PERIOD_NS, 0, 0).sweep(registrar.settings.source, True)


def _odometry(clouds: Sequence[PointCloud], registrar: Registrar) -> Placed:
    odometry = Odometry(registrar)
    return {
        (placement.sweep.stamp_ns - START_NS) // PERIOD_NS: placement.pose.T_odom_sensor
        for sweep in _sweeps(clouds, registrar)
        for placement in odometry.add(sweep)
        if placement.pose
    }


def _with_loops(clouds: Sequence[PointCloud], registrar: Registrar) -> Placed:
    mapper = Mapper(registrar)
    for number, sweep in enumerate(_sweeps(clouds, registrar)):
        mapper.add(number, sweep)
    return {scan.number: scan.T for scan in mapper.finish().scans}


def _beside_truth(placed: Placed, truth: Floats) -> tuple[Floats, Floats]:
    return np.stack(list(placed.values())), truth[list(placed)]


def _kiss_icp(clouds: Sequence[PointCloud], voxel_m: float) -> Floats:
    from kiss_icp.config import KISSConfig
    from kiss_icp.kiss_icp import KissICP

    config = KISSConfig()
    config.mapping.voxel_size = voxel_m
    kiss, poses = KissICP(config), []
    for cloud in clouds:
        kiss.register_frame(cloud.xyz.astype(float), cloud.column("t") / PERIOD_NS)
        poses.append(kiss.last_pose)
    return np.stack(poses)


def _timed(run: Callable[..., Any], clouds: Sequence[PointCloud], setting: object) -> tuple[Any, float]:
    started_s = time.perf_counter()
    poses = run(clouds, setting)
    return poses, 1e3 * (time.perf_counter() - started_s) / len(clouds)


def _drive_row(name: str, registrar: Registrar) -> tuple[object, ...]:
    drive = drives.DRIVES[name](SEED)
    clouds, truth = list(drive.sweeps(np.random.default_rng(SEED))), drive.route(drive.stamps_s)
    (alone, alone_ms), (looped, looped_ms) = (
        _timed(run, clouds, registrar) for run in (_odometry, _with_loops)
    )
    peers = []
    for voxel_m in KISS_VOXELS_M[name]:
        poses, ms = _timed(_kiss_icp, clouds, voxel_m)
        # It is held to whichever instant of the sweep suits it best.
        error_m = min(rms(aligned_errors_m(poses, drive.route(drive.stamps_s + s))) for s in (0, 0.05, 0.1))
        peers.append((1e3 * error_m, ms, voxel_m))
        print(f"KISS-ICP in {name} at {voxel_m} m: {1e3 * error_m:.0f} mm, {ms:.0f} ms", file=sys.stderr)
    poses, true_poses = _beside_truth(looped, truth)
    worst_m = np.linalg.norm((poses - invert(true_poses[0]) @ true_poses)[:, :3, 3], axis=1).max()
    alone_mm, looped_mm = (1e3 * rms(aligned_errors_m(*_beside_truth(one, truth))) for one in (alone, looped))
    title = f"{name} ({len(looped)} of {len(clouds)})"
    return title, alone_mm, alone_ms, looped_mm, looped_ms, 1e3 * worst_m, *min(peers)


def simulated_drives() -> None:
    registrar = Registrar()
    _odometry(list(replace(drives.street(0), seconds=0.5).sweeps(np.random.default_rng(0))), registrar)
    header = (
        "Drive (scans placed)",
        "Odometry, mm",
        "ms",
        "With loops, mm",
        "ms",
        "Worst, mm",
        "KISS-ICP, mm",
        "ms",
        "Its voxel, m",
    )
    table(header, (_drive_row(name, registrar) for name in drives.DRIVES))


def _pcreg_map(path: Path, folder: Path) -> tuple[dict[str, object], float, float]:
    """Its summary, its seconds and its peak memory in MB."""
    printed, seconds, peak_mb = timed_command("map", path, "--output", folder / "map.pcd", "--json")
    return json.loads(printed), seconds, peak_mb


def nclt() -> None:
    scans = data_folder() / "maps/nclt_drive"
    truth = np.array(list(json.loads((scans / "poses.json").read_text()).values()))
    with tempfile.TemporaryDirectory() as folder:
        summary, seconds, _ = _pcreg_map(scans, Path(folder))
        rows = np.loadtxt(Path(folder, "map.tum"))
    poses = np.stack([from_quaternion(row[4:], row[1:4]) for row in rows])
    error_m = rms(aligned_errors_m(poses, truth[np.round(10 * rows[:, 0]).astype(int)]))
    table(
        ("Scans", "Placed", "Loops", "RMS, m", "Seconds"),
        [(len(truth), len(rows), summary["loops"], error_m, seconds)],
    )


def length() -> None:
    drive, rows = drives.car_park(SEED), []
    for laps in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            with new_bag(Path(folder, "bag")) as bag:
                for number, cloud in enumerate(
                    replace(drive, seconds=laps * drive.seconds).sweeps(np.random.default_rng(0))
                ):
                    stamp_ns = START_NS + number * NS // 10
                    bag.write("/points", stamp_ns, build.cloud(cloud, "top", stamp_ns))
            summary, seconds, peak_mb = _pcreg_map(Path(folder, "bag"), Path(folder))
        rows.append((laps, summary["placed"], summary["loops"], summary["points"], seconds, peak_mb))
    table(("Laps", "Scans", "Loops", "Points", "Seconds", "Peak MB"), rows)


def fast_rig() -> None:
    rows = []
    for sweep_s, name in ((0.1, "Point times"), (0.0, "Clouds taken at one instant")):
        errors_m, inside, pairs = [], 0, 0
        for seed in range(10, 18):
            rig, rng = Rig.of("lidar", seed), np.random.default_rng(seed)
            target = replace(drives.street(seed), mesh=rig.mesh, sensor=rig.target)
            source = target.carrying(rig.source, rig.T_target_source)
            session = Session(StreamSettings(), lambda: 0)
            for time_s in 5 + np.arange(12) / 10:
                events = feed(session, "target", target.sweep(rng, time_s, sweep_s), time_s)
                events += feed(session, "source", source.sweep(rng, time_s + 0.045, sweep_s), time_s + 0.045)
                accepted = [event.result for event in events if event.result.accepted]
                errors_m += [
                    pose_error(result.T_target_source, rig.T_target_source)[1] for result in accepted
                ]
                inside += sum(result.pose.chi_square(rig.T_target_source) < 12.6 for result in accepted)
                pairs += 1
        rows.append((name, pairs, len(errors_m), 1e3 * np.median(errors_m), 1e3 * max(errors_m), inside))
    table(("15 m/s, 45 ms apart", "Pairs", "Accepted", "Median mm", "Worst mm", "Inside 95%"), rows)


def real_sweep_residuals_m() -> list[tuple[float, float]]:
    """Between each two sweeps, skewed and deskewed: the mean gap to the other's surface, after ICP."""
    registrar = Registrar()
    odometry = Odometry(registrar)
    with Bag(data_folder() / "recordings/ouster_moving_bag") as bag:
        sweeps = [
            read().sweep(registrar.settings.source, True) for read in BagTopic(bag, bag.cloud_topics[0])
        ]
    placed = [placement for sweep in sweeps for placement in odometry.add(sweep)]

    def residual_m(earlier: Placement, later: Placement, deskew: bool) -> float:
        clouds = (
            one.sweep.deskewed(one.velocity) if deskew and one.velocity else one.sweep.cloud
            for one in (later, earlier)
        )
        source, target = (Surface(cloud.points + cloud.centre_m.astype(np.float32), 0.1) for cloud in clouds)
        T = icp(
            source, target, later.result.T_target_source, replace(FINE, samples=20_000), "gicp"
        ).T_target_source
        points = apply(T, source.points)
        partners = target.tree.nearest(points, 0.3)
        offsets_m, normals = (
            (points - target.points[partners])[partners >= 0],
            target.planes(partners[partners >= 0]).normals,
        )
        return float(np.abs((offsets_m * normals).sum(1)).mean())

    return [(residual_m(a, b, False), residual_m(a, b, True)) for a, b in pairwise(placed)]


def real_sweeps() -> None:
    table(
        ("Skewed, mm", "Deskewed, mm"),
        [(1e3 * skewed, 1e3 * deskewed) for skewed, deskewed in real_sweep_residuals_m()],
    )


PARTS = {
    "drives": simulated_drives,
    "nclt": nclt,
    "rig": fast_rig,
    "sweeps": real_sweeps,
    "length": length,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
