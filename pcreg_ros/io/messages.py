"""ROS messages to and from our own types. The classes of rclpy and of rosbags both fit."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pcreg_ros.geometry.arrays import Transform
from pcreg_ros.geometry.transforms import from_quaternion, quaternion
from pcreg_ros.io.point_cloud import PointCloud
from pcreg_ros.registration.limits import check_size

CLOUD_TYPE = "sensor_msgs/msg/PointCloud2"
TF_TYPE = "tf2_msgs/msg/TFMessage"
POSE_TYPE = "geometry_msgs/msg/PoseWithCovarianceStamped"
NS = 1_000_000_000
DATATYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 8: "f8"}
DATATYPE_CODES = {kind: code for code, kind in DATATYPES.items()}


@dataclass(frozen=True)
class Edge:
    """One link of a tf tree."""

    parent: str
    child: str
    T_parent_child: Transform
    stamp_ns: int
    static: bool = False


def frame_name(frame_id: str) -> str:
    return frame_id.lstrip("/")


def stamp_ns(header: Any) -> int:
    return int(header.stamp.sec) * NS + int(header.stamp.nanosec)


def wrong_type_advice(topic: str, message_type: str) -> str:
    livox = "; set xfer_format to 0 in the Livox driver, as rviz_MID360_launch.py does"
    advice = f"{topic} carries {message_type}, not PointCloud2"
    return advice + livox if message_type.endswith("CustomMsg") else advice


def read_cloud(message: Any) -> PointCloud:
    """View a PointCloud2's bytes, or raise a ValueError that says what is wrong with them."""
    height, width, step, row_step = map(
        int, (message.height, message.width, message.point_step, message.row_step)
    )
    check_size(height * width, "the cloud")
    data = np.frombuffer(message.data, np.uint8)
    if not height * width and not len(data):
        return PointCloud.from_xyz(np.zeros((0, 3), np.float32))
    layout = _layout(message)
    # Drivers often leave row_step stale, so it is believed only when the length calls for padding.
    if len(data) != height * width * step:
        if not width or row_step < width * step or len(data) != height * row_step:
            raise ValueError(
                f"{len(data)} bytes of data do not fit {height} x {width} points "
                f"with point_step {step} and row_step {row_step}"
            )
        data = np.ascontiguousarray(data.reshape(height, row_step)[:, : width * step]).reshape(-1)
    return PointCloud(data.view(layout), height)


def _layout(message: Any) -> "np.dtype[np.void]":
    formats: dict[str, Any] = {}
    offsets = []
    for field in message.fields:
        # PCL names its padding "_". The bytes of a field that is skipped are still passed on.
        if field.name in formats or field.name in ("", "_") or field.datatype not in DATATYPES:
            continue
        kind = np.dtype((">" if message.is_bigendian else "<") + DATATYPES[field.datatype])
        if field.offset + kind.itemsize * max(field.count, 1) > message.point_step:
            raise ValueError(
                f"field {field.name!r} at offset {field.offset} overruns point_step {message.point_step}"
            )
        formats[field.name] = (kind, (field.count,)) if field.count > 1 else kind
        offsets.append(field.offset)
    if not 0 < message.point_step < 2**31:
        raise ValueError(f"point_step is {message.point_step}")
    return np.dtype(
        {
            "names": list(formats),
            "formats": list(formats.values()),
            "offsets": offsets,
            "itemsize": message.point_step,
        }
    )


def read_pose(position: Any, orientation: Any) -> Transform:
    xyzw = [orientation.x, orientation.y, orientation.z, orientation.w]
    xyz = [position.x, position.y, position.z]
    if not (np.isfinite(xyz).all() and abs(np.linalg.norm(xyzw) - 1) < 0.01):
        raise ValueError("its position is not finite, or its quaternion is not of length 1")
    return from_quaternion(xyzw, xyz)


def read_edge(stamped: Any, static: bool) -> Edge:
    T = read_pose(stamped.transform.translation, stamped.transform.rotation)
    parent, child = frame_name(stamped.header.frame_id), frame_name(stamped.child_frame_id)
    return Edge(parent, child, T, stamp_ns(stamped.header), static)


@dataclass(frozen=True)
class Builder:
    """Makes messages from a lookup of classes by type name, and a way to give one its `data`."""

    classes: Callable[[str], Any]
    fill: Callable[[Any, Any], None]

    def make(self, message_type: str, /, **fields: Any) -> Any:
        return self.classes(message_type.replace("/", "/msg/"))(**fields)

    def time(self, time_ns: int) -> Any:
        return self.make("builtin_interfaces/Time", sec=time_ns // NS, nanosec=time_ns % NS)

    def header(self, frame: str, time_ns: int) -> Any:
        return self.make("std_msgs/Header", stamp=self.time(time_ns), frame_id=frame)

    def vector(self, kind: str, values: Iterable[float]) -> Any:
        """A Point, Vector3 or Quaternion."""
        return self.make(f"geometry_msgs/{kind}", **dict(zip("xyzw", map(float, values), strict=False)))

    def cloud(self, cloud: PointCloud, frame: str, time_ns: int) -> Any:
        layout, width = cloud.records.dtype, len(cloud.records) // cloud.height
        fields = [
            self.make(
                "sensor_msgs/PointField",
                name=name,
                offset=offset,
                datatype=DATATYPE_CODES[kind.base.str[1:]],
                count=kind.itemsize // kind.base.itemsize,
            )
            for name, (kind, offset, *_) in (layout.fields or {}).items()
        ]
        message = self.make(
            "sensor_msgs/PointCloud2",
            header=self.header(frame, time_ns),
            height=cloud.height,
            width=width,
            fields=fields,
            is_bigendian=layout["x"].byteorder == ">",
            point_step=layout.itemsize,
            row_step=layout.itemsize * width,
            data=b"",
            is_dense=bool(np.isfinite(cloud.records["x"]).all()),
        )
        self.fill(message, cloud.bytes.reshape(-1))
        return message

    def tf(self, edges: Iterable[Edge]) -> Any:
        transforms = [
            self.make(
                "geometry_msgs/TransformStamped",
                header=self.header(edge.parent, edge.stamp_ns),
                child_frame_id=edge.child,
                transform=self.make(
                    "geometry_msgs/Transform",
                    translation=self.vector("Vector3", edge.T_parent_child[:3, 3]),
                    rotation=self.vector("Quaternion", quaternion(edge.T_parent_child)),
                ),
            )
            for edge in edges
        ]
        return self.make("tf2_msgs/TFMessage", transforms=transforms)
