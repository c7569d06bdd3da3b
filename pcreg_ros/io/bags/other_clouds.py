"""Livox's and point_cloud_transport's messages, turned into PointCloud2."""

import re
import struct
from typing import Any

import numpy as np

from pcreg_ros.io.bags.zstd_library import ZSTD_MAGIC, zstd
from pcreg_ros.io.messages import NS, Builder
from pcreg_ros.io.point_cloud import PointCloud
from pcreg_ros.registration.limits import check_size

COMPRESSED_TYPE = "point_cloud_interfaces/msg/CompressedPointCloud2"
COMPRESSED_DEFINITION = """
std_msgs/Header header
uint32 height
uint32 width
sensor_msgs/PointField[] fields
bool is_bigendian
uint32 point_step
uint32 row_step
uint8[] compressed_data
bool is_dense
string format
"""
LIVOX_TYPE = re.compile(r"livox\w*/msg/CustomMsg")  # each of Livox's drivers has its own package
LIVOX_POINT = np.dtype(
    [
        ("offset_time", "<u4"),
        ("x", "<f4"),
        ("y", "<f4"),
        ("z", "<f4"),
        ("intensity", "u1"),  # "reflectivity", under the name that the driver's own PointCloud2 gives it
        ("tag", "u1"),
        ("line", "u1"),
    ]
)
CDR_LITTLE_ENDIAN = b"\0\1"


def from_livox(data: bytes, ros1: bool, build: Builder) -> Any:
    """Read from the bytes, since a deserialiser would make an object of every point."""
    if not ros1 and data[:2] != CDR_LITTLE_ENDIAN:
        raise ValueError("it is not little-endian CDR")
    body = memoryview(data)[4:]  # after ROS 1's sequence number, or CDR's encapsulation
    seconds, nanoseconds, frame_bytes = struct.unpack_from("<iII", body)
    at = 12 + frame_bytes
    frame = bytes(body[12:at]).rstrip(b"\0").decode()
    step = LIVOX_POINT.itemsize
    if not ros1:  # CDR aligns the time base and each point
        at += -at % 8
        step += 1
    at += 16  # timebase, point_num, lidar_id and rsvd
    (count,) = struct.unpack_from("<I", body, at)
    points = body[at + 4 :]
    if not -1 <= len(points) - count * step < 4:  # CDR may leave out the last padding, or add some
        raise ValueError(f"{len(points):,} bytes do not fit {count:,} Livox points")
    records: Any = np.ndarray(count, LIVOX_POINT, points, strides=step)
    return build.cloud(PointCloud(records.copy()), frame, seconds * NS + nanoseconds)


def is_zstd(compressed: Any) -> bool:
    return bytes(compressed.compressed_data[:4]) == ZSTD_MAGIC


def from_compressed(compressed: Any, build: Builder) -> Any:
    check_size(compressed.height * compressed.width, "the cloud")
    most_bytes = compressed.height * max(compressed.row_step, compressed.width * compressed.point_step)
    decompressor = zstd.ZstdDecompressor()
    data = decompressor.decompress(compressed.compressed_data, most_bytes + 1)
    if not decompressor.eof:
        raise ValueError("its compressed data are cut off, or hold more than its points")
    kept = ("header", "height", "width", "fields", "is_bigendian", "point_step", "row_step", "is_dense")
    fields = {name: getattr(compressed, name) for name in kept}
    return build.make("sensor_msgs/PointCloud2", data=np.frombuffer(data, np.uint8), **fields)
