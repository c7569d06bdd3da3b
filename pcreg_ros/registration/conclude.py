"""From a verdict to the result: the last polish, and the covariance."""

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Mask, Transform
from pcreg_ros.geometry.transforms import difference, move_covariance
from pcreg_ros.models.perceptron import Perceptron
from pcreg_ros.registration.codes import Code
from pcreg_ros.registration.hypotheses import SAME_POSE, Hypotheses, Hypothesis
from pcreg_ros.registration.icp import Fit, misfit
from pcreg_ros.registration.pair import Pair
from pcreg_ros.registration.result import UNKNOWN_VARIANCE, Registration
from pcreg_ros.registration.settings import Settings
from pcreg_ros.registration.verify.covariance import sandwich_covariance
from pcreg_ros.registration.verify.drag import check_drag
from pcreg_ros.registration.verify.verdict import Verdict
from pcreg_ros.runtime.stopwatch import Stopwatch

MAX_UNPOLISHED = 1.0  # in scales: the spacing of the network's points, so what it can resolve


def conclude(
    pair: Pair, verdict: Verdict, spread: Perceptron, settings: Settings, watch: Stopwatch
) -> Registration:
    estimate = verdict.estimate
    with watch.stage("polish"):
        fit = estimate.polish()
        if settings.polish:
            T = T_polished = _polished(pair, estimate, fit)
        else:
            T, T_polished = _nearest_proposed(pair, verdict.hypotheses, fit), fit.T_target_source
            verdict = _unless_far_off(verdict, pair.distance(T, T_polished), pair.scale_m)
    with watch.stage("verify"):
        verdict = check_drag(pair, verdict, T_polished)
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


def _polished(pair: Pair, estimate: Hypothesis, fit: Fit) -> Transform:
    """Twin points give an exact pose, which ICP between different crops would only blur.

    A proposed pose that lies elsewhere was never judged, however well it fits.
    """
    (_, target), T = pair.fine, estimate.T_proposed
    was_judged = pair.distances(T, [estimate.T_settled, fit.T_target_source]).min() < SAME_POSE
    if was_judged and misfit(target, T, fit.points) < misfit(target, fit.T_target_source, fit.points):
        return T
    return pair.constrain(fit.T_target_source)


def _nearest_proposed(pair: Pair, hypotheses: Hypotheses, fit: Fit) -> Transform:
    """The estimate may have slid here from far off, as a rival or a rough guess does."""
    poses = [hypothesis.T_proposed for hypothesis in hypotheses.scored]
    poses += [pair.constrain(T) for proposal in hypotheses.proposals for T in proposal.poses]
    return poses[int(pair.distances(fit.T_target_source, poses).argmin())]


def _unless_far_off(verdict: Verdict, distance: float, scale_m: float) -> Verdict:
    if not verdict.accepted or distance < MAX_UNPOLISHED:
        return verdict
    reason = (
        f"weak agreement: the pose is {distance * scale_m:.2g} m from where the clouds fit; turn polish on"
    )
    return verdict.overruled(Code.WEAK_AGREEMENT, reason)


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
