"""A calibration in the forms that people paste: YAML, a command line and a URDF origin."""

import shlex
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.sax.saxutils import quoteattr

import numpy as np
import yaml
from scipy.spatial.transform import Rotation

from pcreg_ros.geometry.arrays import Transform
from pcreg_ros.geometry.transforms import invert, pose_error, quaternion
from pcreg_ros.io.atomic import atomic_path
from pcreg_ros.io.messages import Edge
from pcreg_ros.io.safe_outputs import OutputError, holds_result
from pcreg_ros.stream.calibration.calibrator import Estimate
from pcreg_ros.stream.notices import Notice, StreamCode, log
from pcreg_ros.stream.tf.broadcast import NoEdgeError, fit_into_tree
from pcreg_ros.stream.tf.tree import FrameTree

FORMAT_VERSION = 1
MAX_FILE_BYTES = 2**16  # many times a calibration's; a map is not parsed to learn that it is none


def describe(
    estimate: Estimate, measured: Edge, published: Edge, tree: FrameTree, mount_frame: str
) -> dict[str, Any]:
    """`measured` is target -> source, and `published` the same the way round that tf gets it."""
    deviations = np.sqrt(estimate.covariance.diagonal())
    report = {
        "format_version": FORMAT_VERSION,
        "target_frame": measured.parent,
        "source_frame": measured.child,
        **_pose(estimate.T_target_source),
        "T_target_source": estimate.T_target_source.tolist(),
        "pairs": estimate.pairs,
        "deviation_m": deviations[:3].round(6).tolist(),
        "deviation_deg": np.degrees(deviations[3:]).round(5).tolist(),
        "covariance": estimate.covariance.tolist(),
    }
    try:
        report["static_transform_publisher"] = _command(fit_into_tree(tree, published))
    except NoEdgeError as error:
        text = f"the calibration has no static_transform_publisher line: {error}"
        log.warning(Notice(StreamCode.NO_EDGE, text))
    if joint := _mounting_joint(measured, tree, mount_frame):
        report["urdf_joint"] = joint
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
        text = yaml.safe_dump(
            report, sort_keys=False, default_flow_style=None, width=1000, allow_unicode=True
        )
        draft.write_text(text, "utf-8")


def _pose(T: Transform) -> dict[str, list[float]]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # at a pitch of 90 degrees the angles are not unique, but right
        rpy = Rotation.from_matrix(T[:3, :3]).as_euler("xyz")
    parts = {"translation_m": T[:3, 3], "quaternion_xyzw": quaternion(T), "rpy_rad": rpy}
    return {name: (values.round(8) + 0).tolist() for name, values in parts.items()}  # + 0 clears -0.0


def _command(edge: Edge) -> str:
    pose = _pose(edge.T_parent_child)
    words = ["ros2", "run", "tf2_ros", "static_transform_publisher"]
    values = pose["translation_m"] + pose["quaternion_xyzw"]
    for name, value in zip(("x", "y", "z", "qx", "qy", "qz", "qw"), values, strict=True):
        words += [f"--{name}", f"{value:.8f}"]
    return shlex.join([*words, "--frame-id", edge.parent, "--child-frame-id", edge.child])


def _mounting_joint(measured: Edge, tree: FrameTree, mount_frame: str) -> dict[str, Any] | None:
    """The one joint to add or change so that the tree gives the measured transform."""
    if measured.parent == measured.child:
        return None
    target, source, T_target_source = measured.parent, measured.child, measured.T_parent_child
    ancestor = tree.common_ancestor(target, source)
    if ancestor == source:  # the target hangs below the source, so it is the one that is mounted
        target, source, T_target_source = source, target, invert(T_target_source)
    if ancestor:
        branch = tree.lineage(source)
        branch = branch[: branch.index(ancestor)]
        # Joints below the topmost one belong to the sensor's driver, such as its optical frame.
        child = [frame for frame in tree.lineage(source, static_only=True) if frame in branch][-1]
        if mount_frame in branch:
            child = mount_frame
        elif mount_frame:
            text = f"mount_frame {mount_frame} is not one of {', '.join(branch)}, so {child} is used"
            log.warning(Notice(StreamCode.UNKNOWN_MOUNT_FRAME, text, mount_frame))
        parent = tree.lineage(child)[1]
    else:
        parent, child = (tree.lineage(frame, static_only=True)[-1] for frame in (target, source))
    T_parent_target = tree.latest(parent, target, measured.stamp_ns)
    T_source_child = tree.latest(source, child, measured.stamp_ns)
    if T_parent_target is None or T_source_child is None:
        return None
    T_parent_child = T_parent_target @ T_target_source @ T_source_child
    pose = _pose(T_parent_child)
    xyz, rpy = (" ".join(f"{value:.6f}" for value in pose[name]) for name in ("translation_m", "rpy_rad"))
    xml = (
        f'<parent link={quoteattr(parent)}/><child link={quoteattr(child)}/><origin xyz="{xyz}" rpy="{rpy}"/>'
    )
    joint: dict[str, Any] = {"parent": parent, "child": child, **pose, "xml": xml}
    if (T_current := tree.latest(parent, child, measured.stamp_ns)) is not None:
        change_deg, change_m = pose_error(T_parent_child, T_current)
        joint |= {"change_deg": round(change_deg, 3), "change_m": round(change_m, 4)}
    return joint
