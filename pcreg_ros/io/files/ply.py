"""PLY files. One with faces is a mesh, and is sampled."""

from pathlib import Path
from typing import Literal

import numpy as np

from pcreg_ros.io.files import meshes
from pcreg_ros.io.files.typed_rows import header_lines, packed, read_rows, scalar_columns
from pcreg_ros.io.point_cloud import PointCloud
from pcreg_ros.registration.limits import check_size

KINDS = {
    "char": "i1",
    "uchar": "u1",
    "short": "i2",
    "ushort": "u2",
    "int": "i4",
    "uint": "u4",
    "float": "f4",
    "double": "f8",
}
NAMES = {kind: name for name, kind in KINDS.items()}
BYTE_ORDERS: dict[str, Literal["<", ">"]] = {
    "ascii": "<",
    "binary_little_endian": "<",
    "binary_big_endian": ">",
}


def read(path: Path) -> PointCloud:
    with path.open("rb") as file:
        encoding, counts, properties = "", {}, []
        try:
            for keyword, *values in header_lines(file):
                if keyword == "end_header":
                    break
                if keyword == "format":
                    encoding = values[0]
                elif keyword == "element":
                    counts[values[0]] = int(values[1])
                elif keyword == "property" and list(counts)[-1] == "vertex":
                    properties.append((values[-1], KINDS.get(values[0], values[0])))
            layout = np.dtype(
                [(name, np.dtype(kind).newbyteorder(BYTE_ORDERS[encoding])) for name, kind in properties]
            )
            check_size(counts["vertex"], "it")
        except (LookupError, TypeError) as error:
            raise ValueError(f"its PLY header is incomplete or wrong at {error}") from error
        if counts.get("face"):
            return meshes.read(path)
        if layout.hasobject or next((name for name, count in counts.items() if count), "vertex") != "vertex":
            raise ValueError("its first element is not a vertex of plain numbers")
        return read_rows(file, layout, counts["vertex"], encoding == "ascii")


def write(cloud: PointCloud, path: Path) -> None:
    columns = scalar_columns(cloud)
    records = packed(
        {name: v if v.dtype.str[1:] in NAMES else v.astype(float) for name, v in columns.items()}
    )
    properties = "".join(
        f"property {NAMES[records.dtype[n].str[1:]]} {n}\n" for n in records.dtype.names or ()
    )
    header = f"ply\nformat binary_little_endian 1.0\nelement vertex {len(records)}\n{properties}end_header\n"
    with path.open("wb") as file:
        file.write(header.encode())
        records.tofile(file)
