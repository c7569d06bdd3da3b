"""pcreg simulate"""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pcreg_ros.cli.common import pose_text
from pcreg_ros.io.safe_outputs import check_outputs


def simulate(
    out: Annotated[Path, Argument(help="The folder of the new bag.")],
    sensors: Annotated[
        str, Option(help="lidar (two in a street) or depth (two cameras in a room).")
    ] = "lidar",
    seconds: Annotated[float, Option(min=0.1, max=3600)] = 3.0,
    speed: Annotated[float, Option(help="Of the rig, in metres a second.")] = 0.0,
    seed: Annotated[int, Option(min=0, help="Chooses the scene and the mounting.")] = 0,
    as_json: Annotated[bool, Option("--json", help="Print the true transform as JSON.")] = False,
) -> None:
    """Write a bag with /source and /target, and the answer on /true_transform."""
    from pcreg_ros.simulation import rig

    check_outputs([out], [])
    simulated = rig.Rig.of(sensors, seed)
    if sensors == "depth":
        simulated = simulated.in_optical_frames()
    rig.record(simulated, out, seconds=seconds, speed_m_s=speed, seed=seed)
    T = simulated.T_target_source
    truth = {
        "target_frame": simulated.target_frame,
        "source_frame": simulated.source_frame,
        "T_target_source": T.tolist(),
    }
    edge = f"{simulated.target_frame} -> {simulated.source_frame}"
    print(json.dumps(truth) if as_json else f"true {edge}: {pose_text(T)}")
