"""Recall and accuracy on simulated scans: python -m benchmarks.simulated [PAIRS]"""

import sys
from itertools import islice

import numpy as np

from benchmarks import peers
from benchmarks.report import table
from pcreg_ros import register
from pcreg_ros.geometry.arrays import Transform
from pcreg_ros.geometry.transforms import apply, pose_error
from pcreg_ros.geometry.voxels import thin
from pcreg_ros.simulation.known_pairs import KnownPair
from pcreg_ros.simulation.pairs import simulated

# The peers' voxel before peers.COARSE, and the limits in degrees and metres, as for the nearest real family.
FAMILIES = {
    "drive": (0.5, 2, 0.3),
    "rig": (0.3, 2, 0.3),
    "indoor_lidar": (0.1, 2, 0.2),
    "depth": (0.05, 5, 0.2),
    "fragment": (0.05, 15, 0.3),
    "mixed": (0.05, 5, 0.2),
    "table": (0.01, 5, 0.03),
    "object": (0.03, 2, 0.05),
    "sparse": (0.05, 5, 0.1),
}
GICP_VOXELS = (peers.COARSE, 1.0, 0.5, 0.25)  # in peer voxels; each family is given the best


def _error(pair: KnownPair, T: Transform) -> float:
    """In limits, at the source's centre, since an object's origin may be far from it."""
    _, limit_deg, limit_m = FAMILIES[pair.family]
    centre = pair.source.mean(0, dtype=float)
    off_m = float(np.linalg.norm(apply(T, centre) - apply(pair.T_target_source, centre)))
    return max(pose_error(T, pair.T_target_source)[0] / limit_deg, off_m / limit_m)


def _point_error_mm(pair: KnownPair, T: Transform) -> float:
    points = thin(pair.source, 500).astype(float)
    return 1e3 * float(np.linalg.norm(apply(T, points) - apply(pair.T_target_source, points), axis=1).mean())


def _gicp_ladder(pair: KnownPair, T: Transform, coarse_m: float) -> list[Transform]:
    """Its pose after each voxel size, which starts from the one before."""
    poses = []
    for voxel in GICP_VOXELS:
        T = peers.gicp(pair.source, pair.target, T, coarse_m * voxel / peers.COARSE)
        poses.append(T)
    return poses


def family_row(family: str, count: int) -> list[object]:
    voxel_m, rows = peers.COARSE * FAMILIES[family][0], []
    for number, pair in enumerate(islice(simulated(family).independent_pairs(0, "benchmark"), count)):
        clouds, guess = (pair.source, pair.target), peers.near_guess(pair.T_target_source, voxel_m, number)
        result = register(*clouds)
        errors = [
            _error(pair, T)
            for T in (result.T_target_source, peers.kiss(*clouds, voxel_m), peers.ransac(*clouds, voxel_m))
        ]
        polished = [register(*clouds, guess=guess).T_target_source, *_gicp_ladder(pair, guess, voxel_m)]
        verdict = (result.accepted, result.accepted and errors[0] > 2)
        rows.append(
            [*(error <= 1 for error in errors), *verdict, *(_point_error_mm(pair, T) for T in polished)]
        )
    ours_mm, *theirs_mm = np.median(rows, 0)[5:]
    return [
        family,
        *np.sum(rows, 0)[:5].astype(int),
        ours_mm,
        min(theirs_mm),
        GICP_VOXELS[np.argmin(theirs_mm)],
    ]


def main(pairs: str = "60") -> None:
    solved = [
        f"Family ({pairs} pairs)",
        "pcreg",
        "KISS-Matcher",
        "Open3D",
        "Accepted",
        "of them wrong",
    ]
    table(
        [*solved, "mm, pcreg", "mm, small_gicp", "Its last voxel"],
        (family_row(family, int(pairs)) for family in FAMILIES),
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
