"""What each sensor's lines of sight say of the other's points. Distances are in scales."""

import math
from dataclasses import dataclass

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Mask, Points, Transform
from pcreg_ros.geometry.statistics import count
from pcreg_ros.geometry.transforms import invert, rigid
from pcreg_ros.geometry.voxels import voxelise
from pcreg_ros.registration.cloud import Cloud
from pcreg_ros.registration.pair import Pair

SLIGHT_VIOLATION, VIOLATION, GROSS_VIOLATION = 0.1, 0.3, 1.5  # how far inside free space
PATCH = 3.0  # a thing that moved fills a few such cells, and a wrong pose's violations fill many
SAME_PLACE = 0.3  # sensors this near share their scan lines, and whatever moves with them


@dataclass(frozen=True)
class SightFeatures:
    """Logarithmic counts and rates of the probes."""

    slight_violations: float
    violations: float
    gross_violations: float
    fewer_violations: float  # of the two directions: a thing that came or went shows in only one
    fixed_violations: float  # without the things that may have moved with the sensor
    violated_patches: float
    confirmed: float
    most_confirmed: float
    least_confirmed: float
    occluded: float
    same_place: float


@dataclass(frozen=True)
class Sight:
    violating: Mask  # for each probe of both clouds: it lies in the other sensor's free space
    confirmed: Mask  # the other sensor saw a surface there
    features: SightFeatures

    @classmethod
    def of(cls, pair: Pair, T: Transform) -> "Sight":
        probes = [cloud.samples(pair.scale_m).probes for cloud in pair.clouds]
        sides = _both_ways(pair, T, *probes)
        gaps = np.concatenate(sides)
        violating, confirmed = gaps > VIOLATION, np.abs(gaps) <= SLIGHT_VIOLATION
        violators = [points[side > VIOLATION] for points, side in zip(probes, sides, strict=True)]
        # What moves with the sensor would be confirmed, had the other stood in the same place.
        T_still = pair.centred(rigid(T[:3, :3]))
        escorting = count(np.abs(np.concatenate(_both_ways(pair, T_still, *violators))) < VIOLATION)
        confirmed_shares = [float(np.mean(np.abs(side) <= SLIGHT_VIOLATION)) for side in sides]
        same_place = 0.0
        if pair.source.viewpoint and pair.target.viewpoint:
            same_place = math.exp(-np.square((T - T_still)[:3, 3] / (SAME_PLACE * pair.scale_m)).sum())

        def rate(violations: int) -> float:
            return log_rate(violations, count(confirmed))

        features = SightFeatures(
            slight_violations=rate(count(gaps > SLIGHT_VIOLATION)),
            violations=rate(count(violating)),
            gross_violations=rate(count(gaps > GROSS_VIOLATION)),
            fewer_violations=rate(min(map(len, violators))),
            fixed_violations=rate(count(violating) - escorting),
            violated_patches=math.log1p(
                sum(len(voxelise(points, PATCH * pair.scale_m)) for points in violators)
            ),
            confirmed=math.log(count(confirmed) + 30),
            most_confirmed=math.log(max(confirmed_shares) + 0.02),
            least_confirmed=math.log(min(confirmed_shares) + 0.02),
            occluded=math.log((count(gaps < -VIOLATION) + 30) / (count(confirmed) + 30)),
            same_place=same_place,
        )
        return cls(violating, confirmed, features)

    @property
    def violation_share(self) -> float:
        """Against the confirmed probes."""
        return count(self.violating) / max(count(self.confirmed), 1)


def log_rate(bad: int, good: int) -> float:
    """0 for none, and logarithmic from about one in five hundred."""
    return math.log1p(500 * bad / (good + 50))


def sight_gaps(other: Cloud, poses: Floats, probes: Points, scale_m: float) -> Floats:
    """(poses, probes), in scales: positive where the other sensor saw straight through a probe."""
    if not other.viewpoint:
        return np.full((len(poses), len(probes)), np.nan, np.float32)
    return other.viewpoint.image.gaps_m(poses, probes) / np.float32(scale_m)


def _both_ways(pair: Pair, T: Transform, source_probes: Points, target_probes: Points) -> list[Floats]:
    forward = sight_gaps(pair.target, T[None], source_probes, pair.scale_m)
    backward = sight_gaps(pair.source, invert(T)[None], target_probes, pair.scale_m)
    return [forward[0], backward[0]]
