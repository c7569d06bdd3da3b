"""NumPy's .npy."""

from pathlib import Path

import numpy as np

from pcreg_ros.io.files.typed_rows import scalar_columns
from pcreg_ros.io.point_cloud import XYZ, PointCloud
from pcreg_ros.registration.limits import check_size


def read_npy(path: Path) -> PointCloud:
    """(N, 3 or more), an image of such rows, or records with fields x, y and z."""
    try:
        array = np.lib.format.open_memmap(path, "r")  # type: ignore[no-untyped-call, unused-ignore]
    except ValueError as error:
        raise ValueError(f"truncated, or not an .npy file of plain numbers: {error}") from error
    if array.dtype.names:
        check_size(array.size, "it")
        return PointCloud(np.array(array).reshape(-1))
    if (
        array.ndim not in (2, 3)
        or array.dtype.kind not in "fiu"
        or not 3 <= array.shape[-1] < array[..., 0].size + 4
    ):
        raise ValueError(f"it holds {array.dtype} {array.shape}, not rows of x, y, z and any further numbers")
    check_size(array[..., 0].size, "it")
    rows = array.reshape(-1, array.shape[-1])
    names = [*XYZ, *(f"column_{i}" for i in range(3, rows.shape[1]))]
    return PointCloud.from_columns(
        dict(zip(names, rows.astype(np.promote_types(rows.dtype, "f4")).T, strict=True))
    )


def write_npy(cloud: PointCloud, path: Path) -> None:
    with path.open("wb") as file:
        np.save(file, np.column_stack(list(scalar_columns(cloud).values())))
