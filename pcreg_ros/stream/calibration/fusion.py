"""One mounting from the many views of two sensors that are bolted together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from pcreg_ros.geometry.arrays import Floats, Transform
from pcreg_ros.geometry.transforms import (
    difference,
    invert,
    lever_jacobian,
    perturb,
    pose_error,
    propagate,
    turn_both,
)
from pcreg_ros.geometry.uncertain import GATE, UncertainPose, variances

REAL_BIAS = variances(0.012, np.radians(0.12))  # real sensors differ so from scene to scene
UNMEASURED_S = 100.0  # the deviation of a clock offset that a parked view says nothing of
MEASURED_S = 0.004  # with a larger deviation, an offset is not known
CLEAR_OFFSET = 3.0  # in deviations, and beyond the next
LEAST_OFFSET_S = 0.0005
TRUSTED_CLOCKS_S = 0.001  # the deviation of clocks that are taken to agree
INDEPENDENT_VIEWS = 4  # all views share some bias, so more than this shrink a covariance no further
MIN_AGREEING_SHARE = 0.6  # a clear majority, so that two answers cannot both settle
KNOCK_DEG, KNOCK_M = 0.7, 0.1  # no bias is this large
MAX_KNOCK_DEG, MAX_KNOCK_M = 30.0, 0.5
KNOCK_VIEWS, SMALL_KNOCK_VIEWS = 2, 4  # in a row, which agree with each other and not with the earlier ones


@dataclass(frozen=True)
class View:
    """One measurement of a source in a target's frame."""

    T_target_source: Transform
    clock_offset_s: float  # to add to the source's stamps
    covariance: Floats  # (7, 7): of the pose, and of the offset
    sweeps: int = 1
    log_odds: float = 0.0  # by the engine's verdict
    arrival_s: float = 0.0
    is_driven: bool = False
    needs_second_view: bool = False  # no two single sweeps vouch for it
    clocks_in_doubt: bool = False  # so that an offset of 0 may not be assumed

    @classmethod
    def parked(cls, pose: UncertainPose) -> "View":
        return cls(pose.T, 0.0, block_diag(pose.covariance, UNMEASURED_S**2))

    @property
    def pose(self) -> UncertainPose:
        return UncertainPose(self.T_target_source, self.covariance[:6, :6])

    @property
    def drift_m_s(self) -> Floats:
        """How the pose shifts with the clock offset, which is the velocity if nothing tells them apart."""
        drift_m_s: Floats = self.covariance[6, :3] / self.covariance[6, 6]
        return drift_m_s

    def inverse(self) -> "View":
        T = invert(self.T_target_source)
        jacobian = -block_diag(turn_both(T) @ lever_jacobian(-self.T_target_source[:3, 3]), 1)
        covariance = propagate(jacobian, self.covariance)
        return replace(self, T_target_source=T, clock_offset_s=-self.clock_offset_s, covariance=covariance)

    def minus(self, other: "View") -> Floats:
        later_s = self.clock_offset_s - other.clock_offset_s if self.is_driven and other.is_driven else 0.0
        return np.append(difference(self.T_target_source, other.T_target_source), later_s)

    def agrees_with(self, other: "View") -> bool:
        delta = self.minus(other)
        covariance = self.covariance + other.covariance + block_diag(REAL_BIAS, LEAST_OFFSET_S**2)
        return bool(delta @ np.linalg.solve(covariance, delta) < GATE)


@dataclass(frozen=True)
class Fusion:
    mean: View  # its sweeps and log odds are sums
    agreeing: int
    views: int
    offset_is_measured: bool
    is_parked: bool  # some of it, so that the pose rests on no clock
    newest_differs: bool  # by what a knock might have done

    @property
    def is_clear(self) -> bool:
        enough = self.agreeing >= (2 if self.mean.needs_second_view else 1)
        return enough and self.agreeing >= MIN_AGREEING_SHARE * self.views and not self.newest_differs


def fuse(views: Sequence[View]) -> Fusion:
    """The largest group that agrees. Clocks are taken to agree unless it shows that they do not."""
    agreeing = max(([other for other in views if view.agrees_with(other)] for view in views), key=len)
    mean = weighted_mean(agreeing, INDEPENDENT_VIEWS)
    deviation_s = np.sqrt(mean.covariance[6, 6])
    is_off = abs(mean.clock_offset_s) > CLEAR_OFFSET * deviation_s + LEAST_OFFSET_S
    is_measured = bool(deviation_s < MEASURED_S)
    if mean.is_driven and not is_off and (is_measured or not mean.clocks_in_doubt):
        mean = _with_clocks_agreeing(mean)
    is_parked = not all(view.is_driven for view in agreeing)
    is_outvoted = not any(view is views[-1] for view in agreeing)
    newest_differs = is_outvoted and is_within_a_knock(views[-1].T_target_source, mean.T_target_source)
    return Fusion(mean, len(agreeing), len(views), is_measured, is_parked, newest_differs)


def is_within_a_knock(T: Transform, T_other: Transform) -> bool:
    turn_deg, shift_m = pose_error(T, T_other)
    return turn_deg < MAX_KNOCK_DEG and shift_m < MAX_KNOCK_M


def weighted_mean(views: Sequence[View], independent: int) -> View:
    """By their information. Views that scatter more than they claim widen the covariance."""
    first = max(views, key=lambda view: view.is_driven)
    deltas = np.stack([view.minus(first) for view in views])
    information = np.linalg.inv(np.stack([view.covariance for view in views]))
    covariance = np.linalg.inv(information.sum(0))
    mean = covariance @ np.einsum("nij,nj->i", information, deltas)
    scatter = np.einsum("ni,nij,nj->", deltas - mean, information, deltas - mean) / max(6 * len(views) - 6, 1)
    covariance = covariance * max(scatter, 1) * max(len(views) / independent, 1)
    return replace(
        first,
        T_target_source=perturb(first.T_target_source, mean[:6]),
        clock_offset_s=first.clock_offset_s + float(mean[6]),
        covariance=(covariance + covariance.T) / 2,
        sweeps=sum(view.sweeps for view in views),
        log_odds=sum(view.log_odds for view in views),
        needs_second_view=all(view.needs_second_view for view in views),
    )


def views_since_knock(views: Sequence[View]) -> int:
    """How many of the newest views show that the mounting has changed; 0 if it has not."""
    for count in (KNOCK_VIEWS, SMALL_KNOCK_VIEWS):
        earlier, newest = views[:-count], views[-count:]
        if not earlier or not all(view.agrees_with(newest[-1]) for view in newest):
            continue
        before = fuse(earlier)
        if before.agreeing < MIN_AGREEING_SHARE * before.views or any(
            view.agrees_with(before.mean) for view in newest
        ):
            continue
        turn_deg, shift_m = pose_error(fuse(newest).mean.T_target_source, before.mean.T_target_source)
        if count == SMALL_KNOCK_VIEWS or turn_deg > KNOCK_DEG or shift_m > KNOCK_M:
            return count
    return 0


def _with_clocks_agreeing(view: View) -> View:
    """The pose given an offset of 0, and as unsure as an offset that went unnoticed leaves it."""
    by_offset = view.covariance[6] / view.covariance[6, 6]
    excess = max(view.covariance[6, 6] - TRUSTED_CLOCKS_S**2, 0)
    return replace(
        view,
        T_target_source=perturb(view.T_target_source, -view.clock_offset_s * by_offset[:6]),
        clock_offset_s=0.0,
        covariance=view.covariance - excess * np.outer(by_offset, by_offset),
    )
