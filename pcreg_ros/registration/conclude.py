"""From a verdict to the result: the last polish, and the covariance."""

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Mask, Transform
from pcreg_ros.geometry.transforms import difference, move_covariance
from pcreg_ros.models.perceptron import Perceptron
from pcreg_ros.registration.hypotheses import Hypothesis
from pcreg_ros.registration.icp import Fit, misfit
from pcreg_ros.registration.pair import Pair
from pcreg_ros.registration.result import UNKNOWN_VARIANCE, Registration
from pcreg_ros.registration.settings import Settings
from pcreg_ros.registration.verify.covariance import sandwich_covariance
from pcreg_ros.registration.verify.verdict import Verdict
from pcreg_ros.runtime.stopwatch import Stopwatch


def conclude(
    pair: Pair, verdict: Verdict, spread: Perceptron, settings: Settings, watch: Stopwatch
) -> Registration:
    estimate, (_, target) = verdict.estimate, pair.fine
    with watch.stage("polish"):
        fit = estimate.polish()
        T = estimate.T_proposed
        # Twin points give an exact pose, which ICP between different crops would only blur.
        if settings.polish and misfit(target, fit.T_target_source, fit.points) <= misfit(
            target, T, fit.points
        ):
            T = pair.constrain(fit.T_target_source)
    with watch.stage("verify"):
        covariance: Floats = UNKNOWN_VARIANCE * np.eye(6)
        if verdict.accepted and len(fit.points):
            covariance = _covariance(pair, fit, T, spread_factor(spread, estimate))
    unconstrained = verdict.unconstrained
    if pair.scan_planes:
        unconstrained = np.concatenate([unconstrained, pair.scan_planes.unmeasured])
    matches, match_agrees = _matches(pair, verdict)
    return Registration(
        T_target_source=pair.uncentred(T),
        accepted=verdict.accepted,
        code=verdict.code,
        reason=verdict.reason,
        confidence=verdict.confidence,
        fitness=estimate.evidence.fitness,
        overlap=estimate.evidence.overlap,
        rmse=estimate.evidence.rmse_m,
        covariance=covariance,
        unconstrained=unconstrained,
        method=estimate.method,
        timings=watch.read(),
        matches=matches,
        match_agrees=match_agrees,
    )


def spread_factor(spread: Perceptron, hypothesis: Hypothesis) -> float:
    """On ICP's own covariance."""
    return float(np.exp(spread([hypothesis.evidence.features])[0]))


def _covariance(pair: Pair, fit: Fit, T: Transform, spread: float) -> Floats:
    """About the source frame's origin. A pose that is not the fit's own is less sure by the difference."""
    unpolished = difference(T, fit.T_target_source)
    covariance = spread * sandwich_covariance(fit, pair.fine[0].voxel_m) + np.outer(unpolished, unpolished)
    if planes := pair.scan_planes:
        in_plane, others = planes.freedoms.T @ planes.freedoms, planes.unmeasured
        deviations = np.repeat([pair.source.radius_m, 1.0], 3)  # as good as unknown
        covariance = in_plane @ covariance @ in_plane + (others * deviations).T @ (others * deviations)
    return move_covariance(covariance, -T[:3, :3] @ pair.source.centre_m)


def _matches(pair: Pair, verdict: Verdict) -> tuple[Floats, Mask]:
    """In the clouds' own frames, and which of them the estimate explains."""
    proposal = verdict.proposal
    if proposal is None:
        return np.zeros((0, 2, 3)), np.zeros(0, bool)
    ends = proposal.source_matches + pair.source.centre_m, proposal.target_matches + pair.target.centre_m
    return np.stack(ends, 1), proposal.agreeing(verdict.estimate.T_settled)
