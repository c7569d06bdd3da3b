"""Meshes, through Open3D. Those that are read are sampled into clouds."""

import io
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import numpy as np

from pcreg_ros.geometry.arrays import Indices, Points
from pcreg_ros.geometry.triangles import sample_triangles
from pcreg_ros.io.point_cloud import PointCloud

SAMPLES = 100_000


@contextmanager
def _silenced_stderr() -> Iterator[None]:
    """Open3D's PLY parser writes to the descriptor itself."""
    with tempfile.TemporaryFile() as sink, os.fdopen(os.dup(2)) as original:
        os.dup2(sink.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original.fileno(), 2)


def read(path: Path, samples: int = SAMPLES) -> PointCloud:
    import open3d as o3d

    # Open3D reports a broken file only by printing, and returns the part that it read.
    warning = o3d.utility.VerbosityContextManager(o3d.utility.VerbosityLevel.Warning)
    with warning, redirect_stdout(io.StringIO()) as printed, _silenced_stderr():
        mesh = o3d.io.read_triangle_mesh(str(path))
    complaint = re.search(r"(?:failed|Unable)[^\x1b\n]*", printed.getvalue())
    vertices, triangles = np.asarray(mesh.vertices), np.asarray(mesh.triangles)
    if complaint or not len(triangles) or not 0 <= triangles.min() <= triangles.max() < len(vertices):
        raise ValueError(
            f"truncated or malformed mesh: {complaint[0] if complaint else 'it has no valid triangles'}"
        )
    return PointCloud.from_xyz(sample_triangles(vertices, triangles, samples, np.random.default_rng(0)))


def write(vertices: Points, triangles: Indices, path: Path) -> None:
    import open3d as o3d

    mesh = o3d.t.geometry.TriangleMesh(vertices, triangles).to_legacy().compute_triangle_normals()
    if not o3d.io.write_triangle_mesh(str(path), mesh):
        raise OSError(f"{path} cannot be written")
