"""The names and types under which PCL, Open3D and viewers look for a cloud's fields."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pcreg_ros.io.point_cloud import FLOAT32_REACH_M, NORMALS, XYZ

Columns = dict[str, NDArray[Any]]

PCD_NORMALS, PLY_NORMALS = NORMALS
PLY_COLOURS = ("red", "green", "blue")
COLOURS = (PLY_COLOURS, ("r", "g", "b"), ("diffuse_red", "diffuse_green", "diffuse_blue"))
SHIFTS = {"red": 16, "green": 8, "blue": 0, "alpha": 24}  # within PCL's packed colour
# Float32 is ample for these. Any other field may be a time or an id, and keeps its type.
MEASURES = (*PCD_NORMALS, *PLY_NORMALS, "intensity", "curvature")


def for_pcd(columns: Columns) -> Columns:
    columns = _narrowed(_renamed(columns, PLY_NORMALS, PCD_NORMALS))
    if columns.keys() & {"rgb", "rgba"}:
        return columns
    columns = _with_colour_bytes(columns)
    channels = [name for name in SHIFTS if name in columns and columns[name].dtype == np.uint8]
    if not set(PLY_COLOURS) <= set(channels):
        return columns
    packed = np.bitwise_or.reduce([columns.pop(name).astype(np.uint32) << SHIFTS[name] for name in channels])
    return columns | ({"rgba": packed} if "alpha" in channels else {"rgb": packed.view(np.float32)})


def for_ply(columns: Columns) -> Columns:
    columns = _with_colour_bytes(_narrowed(_renamed(columns, PCD_NORMALS, PLY_NORMALS)))
    for name, channels in (("rgb", PLY_COLOURS), ("rgba", tuple(SHIFTS))):
        if name in columns and columns[name].dtype.itemsize == 4 and not columns.keys() & channels:
            values = columns.pop(name)
            packed = values.view(f"{values.dtype.str[0]}u4")
            columns |= {channel: (packed >> SHIFTS[channel]).astype(np.uint8) for channel in channels}
    return columns


def _renamed(columns: Columns, old: tuple[str, ...], new: tuple[str, ...]) -> Columns:
    """The old names are in any case. Nothing changes unless all of them are there and the new are free."""
    found = [name for wanted in old for name in columns if name.lower() == wanted]
    if len(found) != len(old) or (columns.keys() - found) & set(new):
        return dict(columns)
    names = dict(zip(found, new, strict=True))
    return {names.get(name, name): values for name, values in columns.items()}


def _narrowed(columns: Columns) -> Columns:
    """PCL and Open3D take coordinates as float32, so only those too far out for it are float64."""
    fits = all(_fits_float32(columns[axis]) for axis in XYZ)
    kinds = dict.fromkeys(XYZ, np.float32 if fits else np.float64)
    kinds |= {name: np.float32 for name in MEASURES if name in columns and columns[name].dtype.itemsize == 8}
    return columns | {name: columns[name].astype(kind, copy=False) for name, kind in kinds.items()}


def _fits_float32(values_m: NDArray[Any]) -> bool:
    if np.can_cast(values_m.dtype, np.float32):
        return True
    far_m = values_m[np.abs(values_m) > FLOAT32_REACH_M]
    with np.errstate(over="ignore"):
        return bool((far_m.astype(np.float32) == far_m).all())


def _with_colour_bytes(columns: Columns) -> Columns:
    """Red, green and blue from 0 to 255, whether they came so, as fractions or in 16 bits."""
    for names in COLOURS:
        renamed = _renamed(columns, names, PLY_COLOURS)
        if not all(name in renamed and renamed[name].ndim == 1 for name in PLY_COLOURS):
            continue
        channels = np.stack([renamed[name] for name in PLY_COLOURS])
        if channels.dtype == np.uint8:
            return renamed
        brightest = channels.max(initial=0)
        if channels.min(initial=0) >= 0 and brightest < 2**16:
            fractions = channels.dtype.kind == "f" and brightest <= 1
            white = 1 if fractions else 255 if brightest <= 255 else 2**16 - 1
            levels = (channels * (255 / white)).round().astype(np.uint8)
            return renamed | dict(zip(PLY_COLOURS, levels, strict=True))
    return columns
