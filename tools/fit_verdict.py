"""Refit the confidence model on simulated pairs: python -m tools.fit_verdict [SCENES] [MODEL]

Run it after changing the evidence or the default weights.
"""

import json
import sys
from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from tqdm import tqdm

from pcreg_ros import Registrar, Settings
from pcreg_ros.geometry.arrays import Points, Transform
from pcreg_ros.geometry.transforms import perturb
from pcreg_ros.registration.cloud import Cloud
from pcreg_ros.registration.icp import FROM_GUESS
from pcreg_ros.registration.prepare import UnusableError
from pcreg_ros.registration.search import Stopwatch
from pcreg_ros.registration.verify.classifier import WEIGHTS_FILE
from pcreg_ros.simulation.mesh import ripples
from pcreg_ros.simulation.pairs import simulated

RIGHT, WRONG = 0.5, 1.0  # in scales; a pose in between teaches nothing
MAX_BEND = 0.15  # in scales
RIDGE = 2.0
CONTEXT_SIGNS = ("viewpoints", "smoothness", "least_overlap", "bias")  # the others may only count in favour

Row = tuple[dict[str, float], bool]


def weathered(points: Points, rng: np.random.Generator) -> Points:
    """Real clouds are less tidy than simulated ones: bent by drift or calibration, with things moved."""
    scale_m = Cloud.clean(points).scale_m
    bend = np.column_stack([ripples(rng, points, rng.uniform(8, 25) * scale_m) for _ in range(3)])
    points = points + bend * scale_m * MAX_BEND * rng.random() ** 2
    for place in rng.choice(points, rng.integers(6)):
        near = np.linalg.norm(points - place, axis=1) < rng.uniform(1, 2.5) * scale_m
        points[near] += rng.normal(0, scale_m, 3)
    return points


def rows_of(registrar: Registrar, source: Points, target: Points, truth: Transform | None) -> Iterator[Row]:
    """The signs of each pose that a search looks at, and whether it is right."""
    try:
        search = registrar.begin(Cloud.clean(source), Cloud.clean(target), None, Stopwatch())
    except UnusableError:
        return
    registrar.search(search, [], [])
    if truth is not None:
        truth = search.pair.centred(truth)
        # Where ICP ends up from a poor guess is wrong in other ways than the network is.
        rng, scale_m = np.random.default_rng(len(source)), search.pair.scale_m
        search.consider(perturb(truth, rng.normal(0, [3 * scale_m] * 3 + [0.3] * 3)), "guess", FROM_GUESS)
    for finding in search.findings:
        distance = np.inf if truth is None else search.distance(finding.T_settled, truth)
        if not RIGHT < distance < WRONG:
            yield search.signs(finding), distance <= RIGHT


def collect(scenes: int, model: str) -> list[Row]:
    registrar = Registrar(Settings(model=model, threads=1))
    rows: list[Row] = []
    last_target: dict[str, Points] = {}
    for number, pair in enumerate(
        tqdm(islice(simulated().independent_pairs(0, "verdict"), scenes), total=scenes, disable=None)
    ):
        rng = np.random.default_rng(number)
        source = weathered(pair.source, rng) if rng.random() < 0.7 else pair.source
        rows += rows_of(registrar, source, pair.target, pair.T_target_source)
        if number % 3 == 0 and pair.family in last_target:
            rows += rows_of(registrar, source, last_target[pair.family], None)
        last_target[pair.family] = pair.target
    return rows


def fit(rows: list[Row], names: list[str]) -> dict[str, float]:
    signs = np.array([[row[name] for name in names] + [1] for row, _ in rows])
    right = np.array([right for _, right in rows], float)
    ridge = np.array([RIDGE] * len(names) + [0])

    def cost(weights: Points) -> tuple[float, Points]:
        odds = signs @ weights
        value = (np.logaddexp(0, odds) - right * odds).sum() + ridge @ weights**2 / 2
        return value, signs.T @ (expit(odds) - right) + ridge * weights

    names = [*names, "bias"]
    bounds = [(None if name in CONTEXT_SIGNS else 0, None) for name in names]
    weights = minimize(cost, np.zeros(len(names)), jac=True, bounds=bounds).x
    return dict(zip(names, weights.round(3).tolist(), strict=True))


def main(scenes: str = "1000", model: str = "prnet") -> None:
    rows = collect(int(scenes), model)
    names = list(rows[0][0])
    models = {
        "with_matches": fit(rows, names),
        "dense_only": fit(rows, [n for n in names if "matches" not in n]),
    }
    WEIGHTS_FILE.write_text(json.dumps(models, indent=2) + "\n", "utf-8")
    print(f"fitted on {len(rows)} poses, {sum(right for _, right in rows)} of them right")


if __name__ == "__main__":
    main(*sys.argv[1:])
