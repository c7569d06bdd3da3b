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

CHI_SQUARE_99 = 16.8  # with six degrees of freedom
STILL = (0.1, 0.01)  # degrees and metres, as are the next four
STILL_IF_NOISY = (0.3, 0.02)
AGREEING = (0.5, 0.05)
SETTLED = (0.05, 0.005)
WORTH_AN_UPDATE = (0.02, 0.002)
MIN_AGREEING_SHARE = 0.6
PAIRS_A_STOP = 30
STOPS = 8


@dataclass(frozen=True)
class Estimate:
    T_target_source: Transform
    covariance: Floats
    pairs: int


def _within(delta: Floats, limits: tuple[float, float]) -> bool:
    return bool(np.degrees(np.linalg.norm(delta[3:])) <= limits[0] and np.linalg.norm(delta[:3]) <= limits[1])


def _explained(delta: Floats, limits: tuple[float, float], covariance: Floats) -> bool:
    return _within(delta, limits) or bool(delta @ np.linalg.solve(covariance, delta) < CHI_SQUARE_99)


class Calibrator:
    def __init__(self) -> None:
        self.settled: Estimate | None = None
        self.state = Notice(StreamCode.WAITING_FOR_FIRST_PAIR, "waiting for a pair")
        self._stops: deque[deque[Estimate]] = deque(maxlen=STOPS)
        self._previous: tuple[Cloud, int] | None = None
        self._moved = True

    def skip_rejected_pair(self) -> None:
        self.state = Notice(StreamCode.WAITING_FOR_ACCEPTED_PAIR, "waiting for an accepted pair")

    def is_still(self, registrar: Registrar, pair: ScanPair, watched: Cloud) -> bool:
        """Compare a sensor's scan with its last, since motion between sweeps would bias the extrinsic."""
        previous, self._previous = self._previous, (watched, pair.stamp_ns)
        if previous is None:
            text = "waiting for a second scan, to see whether the rig is still"
            self.state = Notice(StreamCode.WAITING_FOR_SECOND_SCAN, text)
            return False
        motion = registrar.register(watched, previous[0], guess=np.eye(4))
        stretch = max(1, abs(pair.gap_ns) / max(abs(pair.stamp_ns - previous[1]), 1))
        delta = difference(motion.T_target_source, np.eye(4)) * stretch
        slight = _within(delta, STILL_IF_NOISY) and _explained(delta, STILL, motion.covariance * stretch**2)
        if motion.accepted and slight:
            return True
        moved_deg, moved_m = pose_error(motion.T_target_source, np.eye(4))
        seen = (
            f"it moved {moved_m:.2f} m and {moved_deg:.1f} deg"
            if motion.accepted
            else "consecutive scans do not match"
        )
        self.state = Notice(StreamCode.RIG_MOVING, f"waiting for the rig to stand still: {seen}")
        self._moved = True
        return False

    def add(self, result: Registration, min_pairs: int) -> Estimate | None:
        """Fuse a still, accepted pair. Returns the settled estimate, if it is new."""
        if self._moved:
            self._stops.append(deque(maxlen=PAIRS_A_STOP))
            self._moved = False
        self._stops[-1].append(Estimate(result.T_target_source, result.covariance, 1))
        samples = [sample for stop in self._stops for sample in stop]
        estimate, standard_error = fuse(samples)
        if estimate.pairs < max(min_pairs, MIN_AGREEING_SHARE * len(samples)) or not _within(
            standard_error, SETTLED
        ):
            text = f"settling: {estimate.pairs} of {len(samples)} still pairs agree"
            self.state = Notice(StreamCode.SETTLING, text)
            return None
        self.state = Notice(StreamCode.SETTLED, f"settled on {estimate.pairs} pairs")
        if self.settled and _within(
            difference(estimate.T_target_source, self.settled.T_target_source), WORTH_AN_UPDATE
        ):
            return None
        self.settled = estimate
        return estimate


def fuse(samples: list[Estimate]) -> tuple[Estimate, Floats]:
    """The weighted mean of the samples that agree with the most central one, and its standard error.

    Views of one scene share their bias, so information is averaged, never summed: more pairs do
    not shrink the covariance.
    """
    poses = np.stack([sample.T_target_source[:3].ravel() for sample in samples])
    centre = samples[int(np.linalg.norm(poses[:, None] - poses, axis=2).sum(1).argmin())]
    offsets = [
        (difference(sample.T_target_source, centre.T_target_source), sample.covariance) for sample in samples
    ]
    agreeing = [
        (delta, spread)
        for delta, spread in offsets
        if _explained(delta, AGREEING, spread + centre.covariance)
    ]
    deltas = np.stack([delta for delta, _ in agreeing])
    information = np.linalg.inv(np.stack([spread for _, spread in agreeing]))
    covariance = np.linalg.inv(information.mean(0))
    pulls = np.einsum("nij,nj->ni", covariance @ information, deltas)
    mean = pulls.mean(0)
    scatter = np.einsum("nij,nj->ni", covariance @ information, deltas - mean)
    standard_error = np.sqrt(np.square(scatter).sum(0)) / len(deltas)
    estimate = Estimate(perturb(centre.T_target_source, mean), (covariance + covariance.T) / 2, len(deltas))
    return estimate, standard_error
