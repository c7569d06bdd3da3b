"""pcreg simulate"""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from pcreg_ros.cli.common import pose_text
from pcreg_ros.io.safe_outputs import check_outputs

if TYPE_CHECKING:
    from pcreg_ros.geometry.arrays import Transform

SENSORS = ("lidar", "depth", "part")


def simulate(
    out: Annotated[Path, Argument(help="The new folder.")],
    sensors: Annotated[
        str,
        Option(
            help="lidar (two in a street), depth (two cameras in a room), "
            "or part (scan.ply and its CAD model.stl, in place of a bag)."
        ),
    ] = "lidar",
    files: Annotated[
        bool, Option("--files", help="Write source.pcd and target.pcd, in place of a bag.")
    ] = False,
    seconds: Annotated[float, Option(min=0.1, max=3600)] = 3.0,
    speed: Annotated[float, Option(help="Of the rig, in metres a second.")] = 0.0,
    seed: Annotated[int, Option(min=0, help="Chooses the scene and the mounting.")] = 0,
    as_json: Annotated[bool, Option("--json", help="Print the true transform as JSON.")] = False,
) -> None:
    """Write a bag with /source and /target, and the answer on /true_transform."""
    from pcreg_ros.simulation import example_files, rig

    if sensors not in SENSORS:
        raise ValueError(f"sensors must be one of {', '.join(SENSORS)}, not {sensors!r}")
    check_outputs([out], [])
    if out.exists():
        raise ValueError(f"{out} exists, and is never overwritten")
    if sensors == "part":
        _print_truth("model", "scan", example_files.write_part(out, seed), as_json)
        return
    simulated = rig.Rig.of(sensors, seed)
    if sensors == "depth":
        simulated = simulated.in_optical_frames()
    if files:
        example_files.write_scans(simulated, out, seed)
    else:
        rig.record(simulated, out, seconds=seconds, speed_m_s=speed, seed=seed)
    _print_truth(simulated.target_frame, simulated.source_frame, simulated.T_target_source, as_json)


def _print_truth(target_frame: str, source_frame: str, T: "Transform", as_json: bool) -> None:
    truth = {"target_frame": target_frame, "source_frame": source_frame, "T_target_source": T.tolist()}
    print(json.dumps(truth) if as_json else f"true {target_frame} -> {source_frame}: {pose_text(T)}")
