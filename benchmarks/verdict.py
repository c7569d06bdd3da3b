"""Right and wrong poses accepted: python -m benchmarks.verdict [real] [spoilt] [places] [covariance]"""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise

import numpy as np
from scipy.stats import chi2

from benchmarks.protocol import FAMILIES, Case, real_cases, upright_cases
from benchmarks.report import table
from benchmarks.simulated import FAMILIES as SIMULATED_FAMILIES
from pcreg_ros import Code, Registration, register
from pcreg_ros.geometry.arrays import Points, Transform
from pcreg_ros.simulation.mesh import Mesh
from pcreg_ros.simulation.pairs import simulated
from pcreg_ros.simulation.place_pairs import APART_M, SHORT_STEP_M, in_place
from pcreg_ros.simulation.places import escort

TURNS = 3
COVARIANCE_PAIRS = 200
SWEEP_SETS = ("kitti00", "mulran_kaist", "newer_college")
SENSOR_HEIGHT_M = 1.75
MISLEADING = (
    "corridor",
    "warehouse",
    "car_park",
    "lot",
    "trucks",
    "max_range_shell",
    "tunnel",
    "orchard",
    "trailer",
)
ESCORTED = ("trucks", "trailer", "field")
SCENES = 20  # of each place, with three pairs in each
CONFIDENCES = (0, 0.2, 0.5, 0.8, 0.95, 0.99, 1.01)
UNRELATED_PARTNERS = 2
# Sets that show one place.
PLACES = {"kitti07_submaps": "kitti00", "3dmatch_kitchen": "sevenscenes_kitchen"}


@dataclass(frozen=True)
class Outcome:
    result: Registration
    error: float  # in limits

    @classmethod
    def of(cls, case: Case, guess: Transform | None = None) -> "Outcome":
        result = register(case.source, case.target, guess=guess)
        return cls(result, case.error(result.T_target_source))

    @property
    def solved(self) -> bool:
        return self.error <= 1

    @property
    def accepted_right(self) -> bool:
        return self.result.accepted and self.solved

    @property
    def accepted_wrong(self) -> bool:
        return self.result.accepted and self.error > 2


def _counts(outcomes: Sequence[Outcome]) -> list[int]:
    return [
        sum(outcome.solved for outcome in outcomes),
        sum(outcome.accepted_right for outcome in outcomes),
        sum(outcome.accepted_wrong for outcome in outcomes),
    ]


def real() -> None:
    everything, rows = [], []
    for folder in ("scans", "hard"):
        turns = [[Outcome.of(case) for case in real_cases(folder=folder, turn=turn)] for turn in range(TURNS)]
        columns = zip(*map(_counts, turns), strict=True)
        rows.append([f"{folder} ({len(turns[0])})", *(", ".join(map(str, column)) for column in columns)])
        everything += [outcome for outcomes in turns for outcome in outcomes]
    table(["Real pairs", "Solved", "Accepted and right", "Accepted and wrong"], rows)
    table(["Confidence", "Poses", "Their mean", "Not wrong"], _reliability(everything))


def _reliability(outcomes: Sequence[Outcome]) -> Iterator[list[object]]:
    confidences = np.array([outcome.result.confidence for outcome in outcomes])
    fair = np.array([outcome.error <= 2 for outcome in outcomes])
    for low, high in pairwise(CONFIDENCES):
        inside = (low <= confidences) & (confidences < high)
        yield [
            f"{low} to {min(high, 1)}",
            inside.sum(),
            f"{confidences[inside].mean():.3f}",
            f"{fair[inside].mean():.3f}",
        ]


def unrelated(cases: Sequence[Case]) -> Iterator[tuple[Case, Case]]:
    """Each source against targets from other places, outdoors for outdoors and indoors for indoors."""
    rng = np.random.default_rng(0)
    for case in cases:
        others = [
            other
            for other in cases
            if PLACES.get(other.dataset, other.dataset) != PLACES.get(case.dataset, case.dataset)
            and (other.family in FAMILIES[:2]) == (case.family in FAMILIES[:2])
        ]
        yield from (
            (case, others[number]) for number in rng.choice(len(others), UNRELATED_PARTNERS, replace=False)
        )


def among_trucks(case: Case) -> Case:
    """With three trucks at the same places beside the sensor in both sweeps."""
    trucks = escort(np.random.default_rng(case.number), 3)
    return replace(case, source=_occluded(case.source, trucks), target=_occluded(case.target, trucks))


def _occluded(points: Points, mesh: Mesh) -> Points:
    points = points[points.any(1)]
    ranges_m = np.linalg.norm(points, axis=1)
    hits_m, _ = mesh.cast(np.array([0, 0, SENSOR_HEIGHT_M]), points / ranges_m[:, None])
    occluded: Points = points * np.minimum(hits_m / ranges_m, 1)[:, None]
    return occluded


def spoilt() -> None:
    cases = list(real_cases())

    def row(name: str, clouds: Iterable[tuple[Points, Points]], code: Code | None = None) -> list[object]:
        results = [register(source, target) for source, target in clouds]
        named = sum(result.code is code for result in results) if code else ""
        return [name, len(results), sum(result.accepted for result in results), named]

    mirror = np.array([1, -1, 1], np.float32)
    rows = [
        row("Unrelated", ((a.source, b.target) for a, b in unrelated(cases))),
        row("Source mirrored", ((case.source * mirror, case.target) for case in cases), Code.MIRRORED),
        row("Source 10% larger", ((case.source * 1.1, case.target) for case in cases[0::2]), Code.SCALED),
        row("Source 10% smaller", ((case.source * 0.9, case.target) for case in cases[1::2]), Code.SCALED),
    ]
    table(["Real pairs with no right pose", "Pairs", "Accepted", "Rejected with that reason"], rows)
    escorted = [
        Outcome.of(among_trucks(case).turned(0)) for name in SWEEP_SETS for case in upright_cases(name)
    ]
    table(
        ["Real sweeps", "Solved", "Accepted and right", "Accepted and wrong"],
        [[f"Among three trucks ({len(escorted)})", *_counts(escorted)]],
    )


def place_cases(name: str, apart_m: tuple[float, float]) -> Iterator[Case]:
    scenes = islice(in_place(name, apart_m).scenes(0, f"benchmark {name}"), SCENES)
    drawn = (known for _, pairs in scenes for known in pairs)
    for number, known in enumerate(drawn):
        yield Case(
            name, number, "lidar", known.source, known.target, known.T_target_source, 2, 0.3, frozenset()
        )


def places() -> None:
    guesses: dict[str, Callable[[Case], Outcome]] = {
        "No guess": lambda case: Outcome.of(case.turned(0)),
        "The true pose": lambda case: Outcome.of(case, case.T_target_source),
        "Identity, stale": lambda case: Outcome.of(case, np.eye(4)),
    }

    def row(name: str, apart_m: tuple[float, float]) -> list[object]:
        cases = list(place_cases(name, apart_m))
        counts = (_counts([run(case) for case in cases]) for run in guesses.values())
        return [f"{name} ({len(cases)})", *(f"{right} and {wrong}" for _, right, wrong in counts)]

    table(["Accepted: right and wrong", *guesses], (row(name, APART_M) for name in MISLEADING))
    table(["After a short step", *guesses], (row(name, SHORT_STEP_M) for name in ESCORTED))


def covariance() -> None:
    """With fewer pairs, a region that holds 95% would often hold all."""

    def row(family: str) -> list[object]:
        pairs = islice(simulated(family).independent_pairs(0, "benchmark"), COVARIANCE_PAIRS)
        results = ((register(pair.source, pair.target), pair.T_target_source) for pair in pairs)
        inside = [result.pose.chi_square(T) < chi2.ppf(0.95, 6) for result, T in results if result.accepted]
        return [family, len(inside), f"{np.mean(inside):.1%}"]

    table([f"Family ({COVARIANCE_PAIRS} pairs)", "Accepted", "Inside 95%"], map(row, SIMULATED_FAMILIES))


if __name__ == "__main__":
    studies = {study.__name__: study for study in (real, spoilt, places, covariance)}
    for chosen in sys.argv[1:] or studies:
        studies[chosen]()
