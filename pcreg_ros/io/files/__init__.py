"""Cloud files, by extension."""

from collections.abc import Callable
from pathlib import Path

from pcreg_ros.io.atomic import atomic_path
from pcreg_ros.io.files import meshes, pcd, ply, raw_arrays, text
from pcreg_ros.io.point_cloud import PointCloud
from pcreg_ros.registration.limits import check_size

_TEXT = (".xyz", ".csv", ".txt", ".asc", ".tsv", ".pts")
READERS: dict[str, Callable[[Path], PointCloud]] = {
    ".pcd": pcd.read,
    ".ply": ply.read,
    ".bin": raw_arrays.read_kitti,
    ".npy": raw_arrays.read_npy,
    **dict.fromkeys(_TEXT, text.read),
    **dict.fromkeys((".off", ".stl", ".obj"), meshes.read),
}
WRITERS: dict[str, Callable[[PointCloud, Path], None]] = {
    ".pcd": pcd.write,
    ".ply": ply.write,
    ".npy": raw_arrays.write_npy,
    **dict.fromkeys(_TEXT[:3], text.write),
}


def read_file(path: Path) -> PointCloud:
    """The whole cloud, or a ValueError that names the file and the cause."""
    try:
        if path.is_dir():
            raise ValueError("it is a folder")
        if not path.stat().st_size:
            raise ValueError("the file is empty")
        if path.suffix.lower() not in READERS:
            raise ValueError(f"unknown format; the formats are {' '.join(READERS)}")
        cloud = READERS[path.suffix.lower()](path)
        check_size(len(cloud.records), "it")
        if not len(cloud.records):
            raise ValueError("it holds no points")
    except (ValueError, OSError) as error:
        raise ValueError(f"{path}: {getattr(error, 'strerror', None) or error}") from error
    return cloud


def check_writable(path: Path) -> None:
    if path.suffix.lower() not in WRITERS:
        raise ValueError(f"{path}: a cloud can be written as {' '.join(WRITERS)}")


def write_file(cloud: PointCloud, path: Path) -> None:
    check_writable(path)
    with atomic_path(path) as draft:
        WRITERS[path.suffix.lower()](cloud, draft)
