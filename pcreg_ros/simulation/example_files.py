"""Folders of simulated files, on which to try the commands."""

from pathlib import Path

import numpy as np

from pcreg_ros.geometry.arrays import Points, Transform
from pcreg_ros.io.atomic import atomic_path
from pcreg_ros.io.files import meshes, write_file
from pcreg_ros.io.point_cloud import PointCloud
from pcreg_ros.simulation import things
from pcreg_ros.simulation.known_pairs import scene_rng
from pcreg_ros.simulation.mesh import Mesh, stand
from pcreg_ros.simulation.rig import Rig
from pcreg_ros.simulation.sensors import range_scanner

T_PART_SCANNER = stand(-2.5, 0)
MM_PER_M = 1000


def write_scans(rig: Rig, folder: Path, seed: int) -> None:
    """source.pcd and target.pcd, taken where the rig's bag begins."""
    rng = np.random.default_rng(seed)
    with atomic_path(folder) as draft:
        _write_cloud(rig.scan_source(rng), draft / "source.pcd")
        _write_cloud(rig.scan_target(rng), draft / "target.pcd")


def write_part(folder: Path, seed: int) -> Transform:
    """model.stl in millimetres, and scan.ply in metres. Gives the scanner's pose in the model's frame."""
    rng, part = scene_rng(seed, "part", 0), Mesh()
    things.figurine(part, rng, stand(0, 0))
    with atomic_path(folder) as draft:
        _write_cloud(range_scanner(rng).scan(rng, [part], T_PART_SCANNER), draft / "scan.ply")
        meshes.write(MM_PER_M * part.merged.vertices, part.merged.triangles, draft / "model.stl")
    return T_PART_SCANNER


def _write_cloud(points: Points, path: Path) -> None:
    write_file(PointCloud.from_xyz(points), path)
