"""One extrinsic from many pairs of sensors that are bolted together."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Transform
from pcreg_ros.geometry.transforms import difference, perturb, pose_error
from pcreg_ros.registration.cloud import Cloud
from pcreg_ros.registration.registrar import Registrar
from pcreg_ros.registration.result import Registration
from pcreg_ros.stream.notices import Notice, StreamCode
from pcreg_ros.stream.scans import ScanPair


@dataclass(frozen=True)
class Tolerance:
    angle_deg: float
    distance_m: float

    def covers(self, delta: Floats) -> bool:
        angle_deg, distance_m = np.degrees(np.linalg.norm(delta[3:])), np.linalg.norm(delta[:3])
        return bool(angle_deg <= self.angle_deg and distance_m <= self.distance_m)


STILL = Tolerance(0.1, 0.01)  # motion between sweeps biases the result: half of the 0.2 deg and 2 cm aimed at
STILL_IF_NOISY = Tolerance(0.3, 0.02)  # the most that a registration's own uncertainty may excuse
AGREEING = Tolerance(0.5, 0.05)  # above the scatter of right poses, and far below a wrong one's error
SETTLED = Tolerance(0.05, 0.005)  # the mean's standard error: a quarter of the accuracy aimed at
WORTH_AN_UPDATE = Tolerance(0.02, 0.002)  # a tenth of it; less is not worth a new file
CHI_SQUARE_99 = 16.8  # with six degrees of freedom
MIN_AGREEING_SHARE = 0.6  # a clear majority, so that two answers cannot both settle
PAIRS_PER_STOP = 30  # so that a long stop does not outvote the other views
MAX_STOPS = 8  # bounds the cost of fusing, which is quadratic in the pairs


@dataclass(frozen=True)
class Estimate:
    T_target_source: Transform
    covariance: Floats
    pairs: int


@dataclass(frozen=True)
class Fusion:
    estimate: Estimate
    standard_error: Floats  # of the mean, ordered as the covariance


@dataclass(frozen=True)
class StampedCloud:
    cloud: Cloud
    stamp_ns: int


def _negligible(delta: Floats, tolerance: Tolerance, covariance: Floats) -> bool:
    """Within the tolerance, or within the 99% Mahalanobis gate of the covariance."""
    return tolerance.covers(delta) or bool(delta @ np.linalg.solve(covariance, delta) < CHI_SQUARE_99)


class Calibrator:
    def __init__(self) -> None:
        self.settled: Estimate | None = None
        self.state = Notice(StreamCode.WAITING_FOR_FIRST_PAIR, "waiting for a pair")
        self._stops: deque[deque[Estimate]] = deque(maxlen=MAX_STOPS)
        self._previous: StampedCloud | None = None
        self._moved = True

    def skip_rejected_pair(self) -> None:
        self.state = Notice(StreamCode.WAITING_FOR_ACCEPTED_PAIR, "waiting for an accepted pair")

    def is_still(self, registrar: Registrar, pair: ScanPair, cloud: Cloud) -> bool:
        """Compare a sensor's scan with its last, since motion between sweeps would bias the extrinsic."""
        previous = self._previous
        self._previous = StampedCloud(cloud, pair.stamp_ns)
        if previous is None:
            text = "waiting for a second scan, to see whether the rig is still"
            self.state = Notice(StreamCode.WAITING_FOR_SECOND_SCAN, text)
            return False
        motion = registrar.register(cloud, previous.cloud, guess=np.eye(4))
        # If the pair's scans are further apart in time than these two, the rig moves further between them.
        interval_ns = max(abs(pair.stamp_ns - previous.stamp_ns), 1)
        stretch = max(1, abs(pair.gap_ns) / interval_ns)
        delta = difference(motion.T_target_source, np.eye(4)) * stretch
        covariance = motion.covariance * stretch**2
        if motion.accepted and STILL_IF_NOISY.covers(delta) and _negligible(delta, STILL, covariance):
            return True
        if motion.accepted:
            moved_deg, moved_m = pose_error(motion.T_target_source, np.eye(4))
            seen = f"it moved {moved_m:.2f} m and {moved_deg:.1f} deg"
        else:
            seen = "consecutive scans do not match"
        self.state = Notice(StreamCode.RIG_MOVING, f"waiting for the rig to stand still: {seen}")
        self._moved = True
        return False

    def add(self, result: Registration, min_pairs: int) -> Estimate | None:
        """Fuse a still, accepted pair. Returns the settled estimate, if it is new."""
        if self._moved:
            self._stops.append(deque(maxlen=PAIRS_PER_STOP))
            self._moved = False
        self._stops[-1].append(Estimate(result.T_target_source, result.covariance, pairs=1))
        samples = [sample for stop in self._stops for sample in stop]
        fusion = fuse(samples)
        estimate = fusion.estimate
        enough_agree = estimate.pairs >= max(min_pairs, MIN_AGREEING_SHARE * len(samples))
        if not (enough_agree and SETTLED.covers(fusion.standard_error)):
            text = f"settling: {estimate.pairs} of {len(samples)} still pairs agree"
            self.state = Notice(StreamCode.SETTLING, text)
            return None
        self.state = Notice(StreamCode.SETTLED, f"settled on {estimate.pairs} pairs")
        if self.settled:
            change = difference(estimate.T_target_source, self.settled.T_target_source)
            if WORTH_AN_UPDATE.covers(change):
                return None
        self.settled = estimate
        return estimate


def fuse(samples: list[Estimate]) -> Fusion:
    """The information-weighted mean of the samples that agree with their medoid.

    Views of one scene share their bias, so information is averaged, never summed: more pairs do
    not shrink the covariance.
    """
    medoid = _medoid(samples)

    def offset(sample: Estimate) -> Floats:
        return difference(sample.T_target_source, medoid.T_target_source)

    agreeing = [
        sample
        for sample in samples
        if _negligible(offset(sample), AGREEING, sample.covariance + medoid.covariance)
    ]
    offsets = np.stack([offset(sample) for sample in agreeing])
    information = np.linalg.inv(np.stack([sample.covariance for sample in agreeing]))
    covariance = np.linalg.inv(information.mean(0))
    weights = covariance @ information  # (N, 6, 6), and their mean is the identity
    mean = np.einsum("nij,nj->ni", weights, offsets).mean(0)
    residuals = np.einsum("nij,nj->ni", weights, offsets - mean)
    standard_error = np.sqrt(np.square(residuals).sum(0)) / len(agreeing)
    estimate = Estimate(perturb(medoid.T_target_source, mean), (covariance + covariance.T) / 2, len(agreeing))
    return Fusion(estimate, standard_error)


def _medoid(samples: list[Estimate]) -> Estimate:
    """The sample whose pose matrix is nearest to all the others."""
    poses = np.stack([sample.T_target_source[:3].ravel() for sample in samples])
    distances = np.linalg.norm(poses[:, None] - poses, axis=2)
    return samples[int(distances.sum(1).argmin())]
