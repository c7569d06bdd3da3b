"""LAS and LAZ, as surveyors deliver them."""

from pathlib import Path

import numpy as np

from pcreg_ros.io.point_cloud import PointCloud
from pcreg_ros.registration.limits import check_size


def read(path: Path) -> PointCloud:
    import laspy
    from lazrs import LazrsError

    try:
        with laspy.open(path) as reader:
            declared = reader.header.point_count
            check_size(declared, "it")
            points = reader.read_points(declared)
    except (laspy.LaspyException, LazrsError) as error:
        raise ValueError(f"it is truncated or not LAS ({error})") from error
    if len(points) != declared:
        raise ValueError(
            f"truncated: it holds {len(points):,} of the {declared:,} points that its header declares"
        )
    return PointCloud.from_columns(
        {name: np.asarray(getattr(points, name)) for name in ("x", "y", "z", "intensity")}
    )
