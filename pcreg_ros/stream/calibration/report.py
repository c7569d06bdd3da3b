"""A calibration in the forms that people paste: YAML, a command line and a URDF origin."""

import shlex
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.sax.saxutils import quoteattr

import numpy as np
import yaml

from pcreg_ros.geometry.arrays import Floats, Transform
from pcreg_ros.geometry.transforms import pose_error, quaternion, roll_pitch_yaw
from pcreg_ros.io.atomic import atomic_path
from pcreg_ros.io.messages import Edge
from pcreg_ros.io.safe_outputs import OutputError, holds_result
from pcreg_ros.stream.calibration.joints import Joint
from pcreg_ros.stream.notices import Notice, StreamCode, log
from pcreg_ros.stream.tf.broadcast import NoEdgeError, fit_into_tree
from pcreg_ros.stream.tf.tree import FrameTree

FORMAT_VERSION = 1
MAX_FILE_BYTES = 2**16  # many times a calibration's; a map is not parsed to learn that it is none


@dataclass(frozen=True)
class Measurement:
    edge: Edge  # target -> source
    covariance: Floats
    pairs: int


def describe(measured: Measurement, published: Edge, tree: FrameTree, joint: Joint | None) -> dict[str, Any]:
    """`published` is the measured edge the way round that tf gets it."""
    deviations = np.sqrt(measured.covariance.diagonal())
    report = {
        "format_version": FORMAT_VERSION,
        "target_frame": measured.edge.parent,
        "source_frame": measured.edge.child,
        **_pose(measured.edge.T_parent_child),
        "T_target_source": measured.edge.T_parent_child.tolist(),
        "pairs": measured.pairs,
        "deviation_m": deviations[:3].round(6).tolist(),
        "deviation_deg": np.degrees(deviations[3:]).round(5).tolist(),
        "covariance": measured.covariance.tolist(),
    }
    try:
        report["static_transform_publisher"] = _command(fit_into_tree(tree, published))
    except NoEdgeError as error:
        text = f"the calibration has no static_transform_publisher line: {error}"
        log.warning(Notice(StreamCode.NO_EDGE, text))
    if joint:
        report["urdf_joint"] = describe_joint(joint)
    return report


def summary(report: dict[str, Any]) -> str:
    lines = [f"{report['target_frame']} -> {report['source_frame']} from {report['pairs']} pairs"]
    if command := report.get("static_transform_publisher"):
        lines.append(command)
    if joint := report.get("urdf_joint"):
        change = "new"
        if "change_m" in joint:
            change = f"{joint['change_deg']} deg and {joint['change_m']} m from the tree's"
        lines += [f"URDF joint ({change}):", joint["xml"]]
        if joint["rests_on"]:
            lines.append(
                f"It rests on the joints of {', '.join(joint['rests_on'])}, which were not measured."
            )
    return "\n".join(lines)


def check_replaceable(path: Path, *, fused: bool) -> None:
    """Only a calibration file is replaced, and a fused calibration never by one pair's pose."""
    if not holds_result(path):
        return
    old = None
    if path.stat().st_size < MAX_FILE_BYTES:
        with suppress(yaml.YAMLError, ValueError):
            old = yaml.safe_load(path.read_bytes())
    if not (isinstance(old, dict) and "T_target_source" in old):
        raise OutputError(f"{path} exists and is no calibration file, so it is never overwritten")
    if not fused and old.get("pairs") != 1:
        raise OutputError(
            f"{path} holds a calibration, which one pair's pose never replaces; "
            "set mode to calibrate, or name another calibration_file"
        )


def write(report: dict[str, Any], path: Path) -> None:
    check_replaceable(path, fused=report["pairs"] > 1)
    with atomic_path(path) as draft:
        draft.write_text(as_yaml(report), "utf-8")


def as_yaml(report: dict[str, Any]) -> str:
    return yaml.safe_dump(report, sort_keys=False, default_flow_style=None, width=1000, allow_unicode=True)


def _pose(T: Transform) -> dict[str, list[float]]:
    parts = {"translation_m": T[:3, 3], "quaternion_xyzw": quaternion(T), "rpy_rad": roll_pitch_yaw(T)}
    return {name: (values.round(8) + 0).tolist() for name, values in parts.items()}  # + 0 clears -0.0


def _command(edge: Edge) -> str:
    return shlex.join(["ros2", "run", "tf2_ros", "static_transform_publisher", *publisher_arguments(edge)])


def publisher_arguments(edge: Edge) -> list[str]:
    pose, words = _pose(edge.T_parent_child), list[str]()
    values = pose["translation_m"] + pose["quaternion_xyzw"]
    for name, value in zip(("x", "y", "z", "qx", "qy", "qz", "qw"), values, strict=True):
        words += [f"--{name}", f"{value:.8f}"]
    return [*words, "--frame-id", edge.parent, "--child-frame-id", edge.child]


def origin_values(T: Transform) -> dict[str, str]:
    """The attributes of a URDF's origin."""
    pose = _pose(T)
    xyz, rpy = (" ".join(f"{value:.6f}" for value in pose[name]) for name in ("translation_m", "rpy_rad"))
    return {"xyz": xyz, "rpy": rpy}


def describe_joint(joint: Joint) -> dict[str, Any]:
    origin = origin_values(joint.T_parent_child)
    links = f"<parent link={quoteattr(joint.parent)}/><child link={quoteattr(joint.child)}/>"
    xml = f'{links}<origin xyz="{origin["xyz"]}" rpy="{origin["rpy"]}"/>'
    described: dict[str, Any] = {"parent": joint.parent, "child": joint.child, **_pose(joint.T_parent_child)}
    described |= {"xml": xml, "rests_on": list(joint.rests_on)}
    if joint.T_before is not None:
        change_deg, change_m = pose_error(joint.T_parent_child, joint.T_before)
        described |= {"change_deg": round(change_deg, 3), "change_m": round(change_m, 4)}
    return described
