"""Formats and commands at a usual size and at ten times that: tools/isolated python -m benchmarks.scaling"""

import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import open3d as o3d
import psutil
import small_gicp
from scipy.spatial import cKDTree

from benchmarks.report import median_ms, table, timed
from pcreg_ros import register
from pcreg_ros.evaluation.baselines import to_open3d
from pcreg_ros.geometry.arrays import Points
from pcreg_ros.geometry.neighbours import KdTree
from pcreg_ros.geometry.voxels import voxelise
from pcreg_ros.io.files import read_file, write_file
from pcreg_ros.io.point_cloud import PointCloud
from pcreg_ros.simulation.rig import Rig
from pcreg_ros.simulation.sensors import spinning_rays
from tools.harness import PCREG, Process

POINTS = 120_000
BAG_SECONDS = 2
Jobs = dict[str, Callable[[], object]]


def scans(times: int) -> tuple[Points, Points]:
    rig, rng = Rig.of("lidar", 7), np.random.default_rng(0)
    dense = replace(rig.target, rays=spinning_rays(128, 1500 * times, -22, 15))
    rig = replace(rig, source=dense, target=dense)
    source, target = (
        points[np.sort(rng.choice(len(points), POINTS * times, False))]
        for points in (rig.scan_source(rng), rig.scan_target(rng))
    )
    return source, target


def command(*words: object) -> None:
    subprocess.run([*PCREG, *map(str, words)], check=True, capture_output=True)


def library_jobs(folder: Path, times: int) -> Jobs:
    source, target = scans(times)
    cloud, T = PointCloud.from_xyz(source), register(source, target).T_target_source
    jobs: Jobs = {
        "register": lambda: register(source, target),
        "register with a guess": lambda: register(source, target, guess=T),
    }
    jobs |= {
        f"register with {m}": partial(register, source, target, model=m, attempts=1)
        for m in ("prnet-paper", "pcrnet")
    }
    jobs["the registered cloud"] = lambda: cloud.moved(T)
    for suffix in (".pcd", ".ply", ".npy", ".csv"):
        jobs[f"write {suffix}"] = partial(write_file, cloud, folder / f"binary{suffix}")
        jobs[f"read {suffix}"] = partial(read_file, folder / f"binary{suffix}")
    for name, options in (
        ("ascii.pcd", {"write_ascii": True}),
        ("compressed.pcd", {"compressed": True}),
        ("ascii.ply", {"write_ascii": True}),
    ):
        o3d.io.write_point_cloud(str(folder / name), to_open3d(source), **options)
    np.pad(source, ((0, 0), (0, 1))).tofile(folder / "kitti.bin")
    np.savetxt(folder / "labelled.csv", source, '"%.4f","%.4f","%.4f",wall', header="x,y,z,label")
    sphere = o3d.geometry.TriangleMesh.create_sphere(1, round(70 * times**0.5)).compute_triangle_normals()
    with o3d.utility.VerbosityContextManager(o3d.utility.VerbosityLevel.Error):
        for name in ("mesh.off", "mesh.stl", "mesh.obj"):
            o3d.io.write_triangle_mesh(str(folder / name), sphere)
    jobs |= {f"read {file.stem} {file.suffix}": partial(read_file, file) for file in sorted(folder.iterdir())}
    write_file(PointCloud.from_xyz(target), folder / "target.pcd")
    files = folder / "binary.pcd", folder / "target.pcd"
    jobs["pcreg register"] = partial(command, "register", *files)
    jobs["pcreg register --plot --output"] = partial(
        command, "register", *files, "--plot", folder / "a.png", "--output", folder / "a.pcd"
    )
    jobs["pcreg --help"] = partial(command, "--help")
    return jobs


def bag_costs(folder: Path, times: int) -> Iterator[tuple[str, float]]:
    bag, topics = folder / "bag", ("--source", "source", "--target", "target")
    yield "pcreg simulate", timed(partial(command, "simulate", bag, "--seconds", BAG_SECONDS * times))[1]
    yield "pcreg bag, listing", timed(partial(command, "bag", bag))[1]
    for mode in ("register", "track", "calibrate"):
        yield f"pcreg bag --mode {mode}", timed(partial(command, "bag", bag, *topics, "--mode", mode))[1]
    yield "pcreg play --rate 100", timed(partial(command, "play", bag, "--rate", 100, "--wait", 0))[1]

    def peak_mb() -> float:
        peak = 0
        with Process(
            [*PCREG, "bag", bag, *topics, "--output", folder / "out", "--plot", folder / "run.png"]
        ) as run:
            while run.child.poll() is None:
                peak = max(peak, timed(psutil.Process(run.child.pid).memory_info)[0].rss)
        return peak / 1e6

    megabytes, ms = timed(peak_mb)
    yield "pcreg bag --output --plot", ms
    yield "its peak memory, MB", megabytes


def costs(times: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        jobs = library_jobs(Path(name), times)
        return {job: median_ms(run, 1 if job.startswith("pcreg") else 3) for job, run in jobs.items()} | dict(
            bag_costs(Path(name), times)
        )


def kernels() -> None:
    """Why these two are our own, on one thread."""
    points = scans(1)[0]
    support = voxelise(points, 0.8)
    rows = {
        "Voxelise": (
            lambda: voxelise(points, 0.4),
            "small_gicp",
            lambda: small_gicp.voxelgrid_sampling(points, 0.4),
        ),
        "Build a tree and find 10 neighbours": (
            lambda: KdTree(support).query(support, 10),
            "scipy",
            lambda: cKDTree(support).query(support, 10),
        ),
    }
    table(
        ["Kernel", "Ours, ms", "Library", "ms"],
        ([name, median_ms(a), library, median_ms(b)] for name, (a, library, b) in rows.items()),
    )


if __name__ == "__main__":
    usual, large = costs(1), costs(10)
    table(
        ["Job", "Usual, ms", "Ten times, ms", "Ratio"],
        ([job, ms, large[job], large[job] / ms] for job, ms in usual.items()),
    )
    kernels()
