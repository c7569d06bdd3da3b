"""What PCD and PLY share: a text header, then rows of typed fields."""

import io
import re
import warnings
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pcreg_ros.io.point_cloud import XYZ, PointCloud

MAX_HEADER_LINES = 10_000
MAX_LINE_BYTES = 65_536
END_AFTER_LONE_CR = re.compile(rb"\r(DATA|end_header)\s", re.IGNORECASE)


def header_lines(file: io.BufferedIOBase) -> Iterator[list[str]]:
    """The words of each line. Running out of lines is an error: the caller stops at its last keyword."""
    has_lone_crs = False
    for line in islice(iter(lambda: file.readline(MAX_LINE_BYTES), b""), MAX_HEADER_LINES):
        has_lone_crs |= bool(END_AFTER_LONE_CR.search(line))
        if words := line.decode("utf-8-sig", "replace").split():
            yield words
    if has_lone_crs:
        raise ValueError("its lines end in a lone carriage return (CR); save it with LF or CRLF line ends")
    raise ValueError("its header has no end: the file is truncated, or in another format")


def read_rows(file: io.BufferedIOBase, layout: "np.dtype[np.void]", count: int, is_text: bool) -> PointCloud:
    if not layout.names or count < 0:
        raise ValueError(f"its header declares {count} points of {len(layout.names or ())} fields")
    if is_text:
        # Text may hold more digits than the declared type, and map coordinates need them.
        wide = np.dtype([(name, "f8" if name in XYZ else layout[name]) for name in layout.names])
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # of blank lines, and of no rows at all
                records = np.loadtxt(file, wide, max_rows=count, ndmin=1)
        except ValueError as error:
            raise ValueError(f"truncated or malformed: {str(error).split(';')[0]}") from error
    else:
        data = np.empty(count * layout.itemsize, np.uint8)
        records = data[: file.readinto(data.data) // layout.itemsize * layout.itemsize].view(layout)
    if len(records) != count:
        raise ValueError(
            f"truncated: it has {len(records):,} of the {count:,} points that its header declares"
        )
    return PointCloud(records)


def scalar_columns(cloud: PointCloud) -> dict[str, NDArray[Any]]:
    """x, y, z and then the other fields, with an array field spread over numbered columns."""
    columns: dict[str, NDArray[Any]] = {}
    for name in dict.fromkeys((*XYZ, *cloud.names)):
        values = cloud.records[name]
        columns |= {name: values} if values.ndim == 1 else {f"{name}_{i}": v for i, v in enumerate(values.T)}
    return columns


def packed(columns: dict[str, NDArray[Any]]) -> NDArray[np.void]:
    """Little-endian rows with no padding, and no blanks in their names."""
    little = {
        "_".join(name.split()): v.astype(v.dtype.newbyteorder("<"), copy=False) for name, v in columns.items()
    }
    return PointCloud.from_columns(little).records
