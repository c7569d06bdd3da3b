"""PCL's PCD files: ascii, binary and binary_compressed."""

import struct
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pcreg_ros.io.files.field_conventions import for_pcd
from pcreg_ros.io.files.typed_rows import header_lines, packed, read_rows
from pcreg_ros.io.point_cloud import PointCloud
from pcreg_ros.registration.limits import check_size


def read(path: Path) -> PointCloud:
    with path.open("rb") as file:
        header: dict[str, list[str]] = {}
        for keyword, *values in header_lines(file):
            header[keyword.upper()] = values
            if "DATA" in header:
                break
        try:
            names = [f"_{i}" if name == "_" else name for i, name in enumerate(header["FIELDS"])]
            counts = map(int, header.get("COUNT", ["1"] * len(names)))
            fields = zip(names, header["TYPE"], header["SIZE"], counts, strict=True)
            layout = np.dtype(
                [
                    (name, f"<{kind.lower()}{size}", (n,) if n > 1 else ())
                    for name, kind, size, n in fields
                    if n
                ]
            )
            height = int(header.get("HEIGHT", ["1"])[0])
            count = int(header["POINTS"][0]) if "POINTS" in header else int(header["WIDTH"][0]) * height
            encoding = header["DATA"][0].lower()
            if layout.hasobject or encoding not in ("ascii", "binary", "binary_compressed"):
                raise TypeError(f"DATA {encoding} of TYPE {' '.join(header['TYPE'])}")
        except (LookupError, SyntaxError, TypeError, ValueError) as error:  # numpy parses type names
            raise ValueError(f"its PCD header is incomplete or wrong at {error}") from error
        check_size(count, "it")
        if encoding == "binary_compressed":
            cloud = _decompress(file, layout, count)
        else:
            cloud = read_rows(file, layout, count, encoding == "ascii")
    named = [name for name in cloud.names if name in header["FIELDS"]]  # without the padding
    return PointCloud(cloud.records[named], height if height > 0 and count % height == 0 else 1)


def _decompress(file: BinaryIO, layout: "np.dtype[np.void]", count: int) -> PointCloud:
    """One LZF block, which holds the fields one after another."""
    import lzf

    stored, size = struct.unpack("<II", file.read(8).ljust(8, b"\0"))
    block = file.read(stored)
    data = (
        lzf.decompress(block, size) if 0 < len(block) == stored and size == count * layout.itemsize else None
    )
    if data is None or len(data) != size:
        raise ValueError(
            f"truncated: its compressed data do not hold the {count:,} points that its header declares"
        )
    fields = (layout.fields or {}).items()
    return PointCloud.from_columns(
        {name: np.frombuffer(data, kind, count, at * count) for name, (kind, at, *_) in fields}
    )


def write(cloud: PointCloud, path: Path) -> None:
    records = packed(for_pcd({name: cloud.records[name] for name in cloud.names}))
    names = records.dtype.names or ()
    kinds = [records.dtype[name] for name in names]
    header = {
        "VERSION": ["0.7"],
        "FIELDS": names,
        "SIZE": [kind.base.itemsize for kind in kinds],
        "TYPE": [kind.base.kind.upper() for kind in kinds],
        "COUNT": [kind.itemsize // kind.base.itemsize for kind in kinds],
        "WIDTH": [len(records) // cloud.height],
        "HEIGHT": [cloud.height],
        "VIEWPOINT": [0, 0, 0, 1, 0, 0, 0],
        "POINTS": [len(records)],
        "DATA": ["binary"],
    }
    with path.open("wb") as file:
        file.write(
            "".join(f"{key} {' '.join(map(str, values))}\n" for key, values in header.items()).encode()
        )
        records.tofile(file)
