"""Recall and time on the real pairs, beside the peers: python -m benchmarks.real_pairs [PLOT]"""

import sys
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from matplotlib.figure import Figure
from tqdm import tqdm

import pcreg_ros
from benchmarks import peers
from benchmarks.protocol import FAMILIES, Case, real_cases
from benchmarks.report import table, timed
from pcreg_ros.geometry.arrays import Floats, Transform

Method = Callable[[Case], Transform]


def ours(case: Case, **settings: object) -> Transform:
    return pcreg_ros.register(case.source, case.target, **settings).T_target_source  # type: ignore[arg-type]


def guess(case: Case) -> Transform:
    return peers.near_guess(case.T_target_source, peers.COARSE * peers.voxel_m(case), case.number)


WITHOUT_GUESS: dict[str, Method] = {
    "pcreg": ours,
    **({"pcreg, device=cpu": partial(ours, device="cpu")} if torch.cuda.is_available() else {}),
    "KISS-Matcher x1": lambda c: peers.kiss(c.source, c.target, peers.voxel_m(c)),
    "KISS-Matcher x1.6": lambda c: peers.kiss(c.source, c.target, peers.COARSE * peers.voxel_m(c)),
    "Open3D RANSAC x1.6": lambda c: peers.ransac(c.source, c.target, peers.COARSE * peers.voxel_m(c)),
}
WITH_GUESS: dict[str, Method] = {
    "pcreg": lambda c: ours(c, guess=guess(c)),
    "small_gicp x1.6": lambda c: peers.gicp(c.source, c.target, guess(c), peers.COARSE * peers.voxel_m(c)),
    "Open3D point-to-plane x1.6": lambda c: peers.point_to_plane(
        c.source, c.target, guess(c), peers.COARSE * peers.voxel_m(c)
    ),
}


def race(title: str, methods: dict[str, Method], cases: Sequence[Case]) -> dict[str, tuple[int, float]]:
    """The methods take turns on each pair, to meet the same machine. Gives pairs solved and median ms."""
    outcomes: Floats = np.zeros((len(methods), len(cases), 2))
    for method in methods.values():
        method(cases[0])
    for column, case in enumerate(tqdm(cases, disable=None, leave=False)):
        for row, method in enumerate(methods.values()):
            T, ms = timed(partial(method, case))
            outcomes[row, column] = case.error(T) <= 1, ms
    families = np.array([case.family for case in cases])
    totals = {
        name: (int(o[:, 0].sum()), float(np.median(o[:, 1])))
        for name, o in zip(methods, outcomes, strict=True)
    }
    table(
        [
            title,
            *(f"{f} ({(families == f).sum()})" for f in FAMILIES),
            f"All {len(cases)}",
            "ms",
            "ms, lidar",
            "ms, 90th percentile",
        ],
        (
            [
                name,
                *(int(o[families == f, 0].sum()) for f in FAMILIES),
                *totals[name],
                np.median(o[families == "lidar", 1]),
                np.percentile(o[:, 1], 90),
            ]
            for name, o in zip(methods, outcomes, strict=True)
        ),
    )
    return totals


def plot(totals: dict[str, tuple[int, float]], pairs: int, path: str) -> None:
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, (solved, ms) in totals.items():
        axes.plot(ms, solved, "o", color="#f08010" if name.startswith("pcreg") else "#1f77b4")
        axes.annotate(name, (ms, solved), (0, 7), textcoords="offset points", ha="center")
    axes.margins(0.2)
    axes.set(
        xlabel="median time for a pair (ms)",
        ylabel=f"real pairs solved, of {pairs}",
        xlim=(0, None),
        ylim=(None, pairs + 4),
    )
    figure.savefig(path, dpi=100)


def main(picture: str = "") -> None:
    cases = list(real_cases())
    totals = race("No guess", WITHOUT_GUESS, cases)
    race("With a guess", WITH_GUESS, cases)
    if picture:
        plot(totals, len(cases), picture)


if __name__ == "__main__":
    main(*sys.argv[1:])
