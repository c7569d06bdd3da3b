"""What the verdict learns from: the hypotheses that real searches meet, labelled by the truth."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import chi2

from pcreg_ros.geometry.arrays import Transform
from pcreg_ros.geometry.transforms import difference
from pcreg_ros.registration.conclude import conclude, spread_factor
from pcreg_ros.registration.hypotheses import Hypothesis
from pcreg_ros.registration.pair import Pair
from pcreg_ros.registration.prepare import UnusableError, prepare
from pcreg_ros.registration.priors import Priors
from pcreg_ros.registration.registrar import Registrar
from pcreg_ros.registration.verify.classifier import Duel, duel, fit_features
from pcreg_ros.registration.verify.doubles import EXCLUSIVE
from pcreg_ros.registration.verify.verdict import Verdict
from pcreg_ros.runtime.stopwatch import Stopwatch
from pcreg_ros.simulation.known_pairs import KnownPair, Trial

# A pose between these limits teaches nothing. The metres matter in a warehouse, whose scale is over a pallet.
RIGHT_SCALES, WRONG_SCALES = EXCLUSIVE / 2, EXCLUSIVE
RIGHT_M, WRONG_M = 0.3, 0.5
COARSE_SCALE_M = 2.0  # beyond this, a short ICP is not that exact
KEPT = 10  # of a search's hypotheses: a few more than can be finalists


@dataclass(frozen=True)
class Contest:
    """The best hypotheses at one moment of a search."""

    family: str
    features: list[dict[str, float]]
    near_guess: list[float]
    duels: list[list[Duel]]  # of each against each
    labels: list[float]  # 1 is right, 0 wrong and NaN in between


def contests(registrar: Registrar, trial: Trial) -> Iterator[Contest]:
    """One for each verdict on the way, since the search may stop at any of them."""
    clouds = registrar.load(trial.source, "source"), registrar.load(trial.target, "target")
    try:
        pair, priors = next(prepare(*clouds, Priors(trial.guess)))
    except UnusableError:
        return
    for verdict in registrar.search(pair, priors, Stopwatch()):
        yield _contest(registrar, pair, verdict, trial)


def _contest(registrar: Registrar, pair: Pair, verdict: Verdict, trial: Trial) -> Contest:
    hypotheses = verdict.hypotheses
    features = [fit_features(hypothesis, hypotheses) for hypothesis in hypotheses.scored]
    labels = np.array([_label(pair, hypothesis, trial.T_target_source) for hypothesis in hypotheses.scored])
    # A right pose that today's classifier misses has most to teach.
    merit = np.where(labels == 1, np.inf, registrar.verifier.classifier.fit(features))
    order = np.argsort(-merit)[:KEPT]
    kept = [hypotheses.scored[number] for number in order]
    return Contest(
        trial.family,
        [features[number] for number in order],
        [hypotheses.near_guess(hypothesis) for hypothesis in kept],
        [[duel(pair, own, rival, hypotheses) for rival in kept] for own in kept],
        labels[order].tolist(),
    )


def _label(pair: Pair, hypothesis: Hypothesis, T_true: Transform | None) -> float:
    if T_true is None:
        return 0.0
    T_true = pair.centred(T_true)
    off_scales = pair.distance(hypothesis.T_settled, T_true)
    off_m = np.linalg.norm(hypothesis.T_settled[:3, 3] - T_true[:3, 3])
    slack = max(1, pair.scale_m / COARSE_SCALE_M)
    if off_scales <= RIGHT_SCALES and off_m <= slack * RIGHT_M:
        return 1.0
    return 0.0 if off_scales > WRONG_SCALES or off_m > slack * WRONG_M else math.nan


@dataclass(frozen=True)
class Spread:
    features: dict[str, float]
    log_factor: float  # by which ICP's own covariance would have to grow to just hold the truth


def spread(registrar: Registrar, known: KnownPair) -> Spread | None:
    """From the true pose as the guess, which spares the network and ends at the same polish."""
    watch, T_true = Stopwatch(), known.T_target_source
    clouds = registrar.load(known.source, "source"), registrar.load(known.target, "target")
    try:
        pair, priors = next(prepare(*clouds, Priors(T_true)))
    except UnusableError:
        return None
    verdict = next(registrar.search(pair, priors, watch))
    if not verdict.accepted or _label(pair, verdict.leader, T_true) != 1:
        return None
    settled = replace(verdict.leader, T_proposed=verdict.leader.T_settled)  # the truth itself is no estimate
    result = conclude(pair, replace(verdict, estimate=settled), registrar.spread, registrar.settings, watch)
    error = difference(T_true, result.T_target_source)
    excess = error @ np.linalg.solve(result.covariance, error) / chi2.ppf(0.95, 6)
    return Spread(
        settled.evidence.features, math.log(spread_factor(registrar.spread, settled) * excess + 1e-3)
    )
