"""Cloud files, by extension."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np

from pcreg_ros.io.atomic import atomic_path
from pcreg_ros.io.files import bare_floats, las, meshes, pcd, ply, raw_arrays, text
from pcreg_ros.io.point_cloud import PointCloud
from pcreg_ros.registration.limits import check_size

_TEXT = (".xyz", ".csv", ".txt", ".asc", ".tsv", ".pts")
READERS: dict[str, Callable[[Path], PointCloud]] = {
    ".pcd": pcd.read,
    ".ply": ply.read,
    ".bin": bare_floats.read,
    ".npy": raw_arrays.read_npy,
    **dict.fromkeys((".las", ".laz"), las.read),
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
    """The whole cloud, or a ValueError that names the file and the cause. A folder is a map in tiles."""
    return _read_tiles(path) if path.is_dir() else _read_one(path)


def cloud_files(folder: Path) -> list[Path]:
    """Those of its commonest format, so that a poses.txt beside them is not taken for one."""
    files = sorted(
        file for file in folder.iterdir() if file.suffix.lower() in READERS and file.name[0] != "."
    )
    counts = Counter(file.suffix.lower() for file in files)
    suffix = max(counts, key=lambda suffix: (counts[suffix], suffix not in _TEXT), default=None)
    return [file for file in files if file.suffix.lower() == suffix]


def _read_tiles(folder: Path) -> PointCloud:
    """With the fields that all the tiles have. A tile may be empty."""
    tiles, points = [], 0
    for file in cloud_files(folder):
        tiles.append(_read_one(file, may_be_empty=True))
        points += len(tiles[-1].records)
        check_size(points, str(folder))
    if not points:
        raise ValueError(f"{folder}: it is a folder with no points in cloud files ({' '.join(READERS)})")
    tiles = [tile for tile in tiles if len(tile.records)]
    names = [name for name in tiles[0].names if all(name in tile.names for tile in tiles)]
    return PointCloud.from_columns(
        {name: np.concatenate([tile.records[name] for tile in tiles]) for name in names}
    )


def _read_one(path: Path, may_be_empty: bool = False) -> PointCloud:
    try:
        if not path.stat().st_size:
            raise ValueError("the file is empty")
        if path.suffix.lower() not in READERS:
            raise ValueError(f"unknown format; the formats are {' '.join(READERS)}")
        cloud = READERS[path.suffix.lower()](path)
        check_size(len(cloud.records), "it")
        if not (len(cloud.records) or may_be_empty):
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
