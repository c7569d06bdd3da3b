"""Points with all their fields, as PointCloud2 and cloud files hold them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pcreg_ros.geometry.arrays import Points, Transform

XYZ = ("x", "y", "z")
NORMALS = (("normal_x", "normal_y", "normal_z"), ("nx", "ny", "nz"))
FLOAT32_REACH_M = 8192.0  # beyond this, float32 is coarser than a millimetre


@dataclass(frozen=True, eq=False)
class PointCloud:
    records: NDArray[np.void]  # (N,), contiguous and structured, with fields x, y and z
    height: int = 1

    def __post_init__(self) -> None:
        if missing := [axis for axis in XYZ if axis not in self.names or self.records.dtype[axis].shape]:
            raise ValueError(f"no {', '.join(missing)} among its fields ({', '.join(self.names) or 'none'})")

    @classmethod
    def from_columns(cls, columns: dict[str, NDArray[Any]]) -> "PointCloud":
        layout = [(name, values.dtype, values.shape[1:]) for name, values in columns.items()]
        records = np.empty(len(next(iter(columns.values()))), layout)
        for name, values in columns.items():
            records[name] = values
        return cls(records)

    @classmethod
    def from_xyz(cls, points: Points) -> "PointCloud":
        return cls.from_columns(dict(zip(XYZ, points.T, strict=True)))

    @property
    def names(self) -> tuple[str, ...]:
        return self.records.dtype.names or ()

    @property
    def bytes(self) -> NDArray[np.uint8]:
        """(N, bytes a point), without a copy."""
        return self.records.view(np.uint8).reshape(-1, self.records.itemsize)

    def column(self, name: str) -> NDArray[Any]:
        return self.records[name]

    @cached_property
    def xyz(self) -> Points:
        """(N, 3), invalid points included. Float32 only if the fields are."""
        single = all(self.records.dtype[axis].str[1:] == "f4" for axis in XYZ)
        points: Points = np.empty((len(self.records), 3), np.float32 if single else np.float64)
        for column, axis in enumerate(XYZ):
            points[:, column] = self.records[axis]
        return points

    def moved(self, T: Transform, unit_m: float = 1.0, instead: Points | None = None) -> "PointCloud":
        """The cloud in another frame, in metres. Normals turn with it, and other fields are kept.

        Invalid points are dropped, except from an organised cloud, where they become NaN. The valid
        ones may be moved from other coordinates `instead` of their own.
        """
        with np.errstate(all="ignore"):
            x, y, z = self.xyz.T
            reach = np.abs(x) + np.abs(y) + np.abs(z)
            valid = (reach > 0) & (reach < np.inf)
            organised = 1 < self.height < len(self.records)
            rows, points = self.bytes, self.xyz if instead is None else instead
            if organised or valid.all():
                rows = rows.copy()
            else:
                rows, points = rows.compress(valid, 0), points.compress(valid, 0)
            records = rows.reshape(-1).view(self.records.dtype)
            far = np.abs(T[:3, 3]).max() > FLOAT32_REACH_M
            if any(
                records.dtype[axis].kind != "f" or (far and records.dtype[axis].itemsize < 8) for axis in XYZ
            ):
                columns = {
                    name: records[name].astype(float) if name in XYZ else records[name] for name in self.names
                }
                records, points = PointCloud.from_columns(columns).records, points.astype(float)
            blank = np.where(valid, 0, np.nan).astype(points.dtype) if organised else 0
            for axis, row in zip(XYZ, T[:3].astype(points.dtype), strict=True):
                records[axis] = _dot(row[:3] * unit_m, points.T) + (row[3] + blank)
            for names in (names for names in NORMALS if set(names) <= set(self.names)):
                normals = np.stack([records[name] for name in names])
                for name, row in zip(names, T[:3, :3], strict=True):
                    records[name] = _dot(row, normals)
        return PointCloud(records, self.height if organised else 1)


def _dot(row: Points, columns: Points) -> Points:
    """Not a matrix product, which at this size would wake BLAS's spinning threads."""
    total: Points = row[0] * columns[0] + row[1] * columns[1] + row[2] * columns[2]
    return total
