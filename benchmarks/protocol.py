"""The real scan pairs under PCREG_DATA, and how a pose on them is scored."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from pcreg_ros.geometry.arrays import Points, Transform
from pcreg_ros.geometry.transforms import apply, pose_error, rigid

FAMILIES = ("lidar", "rig", "depth", "fragment", "object")


@dataclass(frozen=True)
class Case:
    dataset: str
    number: int
    family: str
    source: Points
    target: Points
    T_target_source: Transform
    limit_deg: float
    limit_m: float
    files: frozenset[Path]

    def error(self, T_target_source: Transform) -> float:
        """In limits: the pair is solved up to 1."""
        error_deg, error_m = pose_error(T_target_source, self.T_target_source)
        return max(error_deg / self.limit_deg, error_m / self.limit_m)

    def turned(self, turn: int) -> "Case":
        """With the source turned by a rotation that depends only on the pair's number and on `turn`."""
        T = rigid(Rotation.random(random_state=self.number + 1000 * turn).as_matrix())
        return replace(self, source=apply(T, self.source), T_target_source=self.T_target_source @ T.T)


def data_folder() -> Path:
    if "PCREG_DATA" not in os.environ:
        raise SystemExit("set PCREG_DATA to the folder that holds scans/")
    return Path(os.environ["PCREG_DATA"])


def real_cases(dataset: str = "*", folder: str = "scans", turn: int = 0) -> Iterator[Case]:
    return (case.turned(turn) for case in upright_cases(dataset, folder))


def upright_cases(dataset: str = "*", folder: str = "scans") -> Iterator[Case]:
    """Each pair, as it was recorded."""
    for index in sorted((data_folder() / folder).glob(f"{dataset}/pairs.json")):
        listing = json.loads(index.read_text("utf-8"))
        for number, pair in enumerate(listing["pairs"]):
            yield Case(
                index.parent.name,
                number,
                listing["family"],
                np.load(index.parent / pair["source"]),
                np.load(index.parent / pair["target"]),
                np.array(pair["T_target_source"]),
                listing["max_rotation_error_deg"],
                listing["max_translation_error_m"],
                frozenset(index.parent / pair[side] for side in ("source", "target")),
            )
