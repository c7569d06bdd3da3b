"""Training the verdict's perceptrons."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np
import torch
from scipy.linalg import block_diag
from torch import Tensor, nn
from torch.nn import functional

from pcreg_ros.geometry.arrays import Floats, Indices
from pcreg_ros.learning.verdict_examples import Contest
from pcreg_ros.models.perceptron import Layer, Perceptron
from pcreg_ros.registration.verify.classifier import NO_RIVAL_LOG_ODDS, Duel, duel_features, finalists_of

HIDDEN, MEMBERS = (48, 24), 4
MIN_DEVIATION = 0.3  # a flag that is rarely set must not be blown up
FEWEST_STEPS = 100
STEPS, BATCH, LEARNING_RATE = 2500, 512, 0.004
# Real scans differ from simulated ones, so no input may be relied on too finely.
INPUT_NOISE = 0.15  # in deviations
PRIOR_WEIGHT = 6.0  # in examples: how strongly each weight is held to 0, or to where it started
STARTED_PRIOR_WEIGHT = 100.0
MISSED_SHARE = 0.15

Rows = Sequence[Mapping[str, float]]
Loss = Callable[[Callable[[Tensor], Tensor]], Tensor]  # given what predicts the rows of some numbers


def fit_classifier(contests: Sequence[Contest], start: Perceptron | None) -> Perceptron:
    """The log odds of a hypothesis by itself."""
    rows = [features for contest in contests for features in contest.features]
    labels = torch.tensor([label for contest in contests for label in contest.labels])
    known = labels.isfinite().nonzero()[:, 0]

    def loss(predict: Callable[[Tensor], Tensor]) -> Tensor:
        chosen = known[torch.randint(len(known), (BATCH,))]
        return functional.binary_cross_entropy_with_logits(predict(chosen), labels[chosen])

    return _train(rows, loss, len(contests), start)


def fit_duels(contests: Sequence[Contest], fit: Perceptron, start: Perceptron | None) -> Perceptron:
    """The log odds against one rival. Only a hypothesis's hardest duel counts, so only that learns."""
    rows: list[dict[str, float]] = []
    groups, labels = [], []
    for contest, fits, finalists in _finals(contests, fit):
        for own in finalists:
            if np.isnan(contest.labels[own]):
                continue
            features, near, first = contest.features[own], contest.near_guess[own], len(rows)
            rows.append(duel_features(features, Duel(), near, fits[own], NO_RIVAL_LOG_ODDS))
            for other in finalists[finalists != own]:
                rows.append(duel_features(features, contest.duels[own][other], near, fits[own], fits[other]))
            groups.append(torch.arange(first, len(rows)))
            labels.append(contest.labels[own])
    most, right = max(map(len, groups)), torch.tensor(labels)
    duels = torch.stack([group[torch.arange(most) % len(group)] for group in groups])

    def loss(predict: Callable[[Tensor], Tensor]) -> Tensor:
        chosen = torch.randint(len(duels), (BATCH // 2,))
        return functional.binary_cross_entropy_with_logits(predict(duels[chosen]).amin(1), right[chosen])

    return _train(rows, loss, len(contests), start)


def _finals(contests: Sequence[Contest], fit: Perceptron) -> Iterator[tuple[Contest, Floats, Indices]]:
    """Each contest's finalists, and at times again as if the search had missed the right pose.

    On real scans it does so more often than in simulation, and the best of the rest must not win by default.
    """
    rng = np.random.default_rng(0)
    for contest in contests:
        fits = fit(contest.features)
        yield contest, fits, finalists_of(fits)
        wrong = np.flatnonzero(np.array(contest.labels) == 0)
        if 1 in contest.labels and len(wrong) and rng.random() < MISSED_SHARE:
            yield contest, fits, wrong[finalists_of(fits[wrong])]


def fit_quantile(
    rows: Rows, values: Sequence[float], quantile: float, start: Perceptron | None
) -> Perceptron:
    """The value that this share of like rows stay under, by the pinball loss."""
    wanted = torch.tensor(values, dtype=torch.float32)

    def loss(predict: Callable[[Tensor], Tensor]) -> Tensor:
        chosen = torch.randint(len(wanted), (BATCH,))
        excess = wanted[chosen] - predict(chosen)
        return torch.maximum(quantile * excess, (quantile - 1) * excess).mean()

    return _train(rows, loss, len(rows), start)


def _train(rows: Rows, loss: Loss, examples: int, start: Perceptron | None) -> Perceptron:
    """Afresh, the mean of several fits: one alone is erratic on scenes unlike any that it saw."""
    names = start.inputs if start else tuple(rows[0])
    raw = np.array([[row[name] for name in names] for row in rows], np.float32)
    mean, deviation = raw.mean(0), np.maximum(raw.std(0), MIN_DEVIATION)
    inputs = torch.from_numpy((raw - mean) / deviation)
    torch.manual_seed(0)
    if start:
        first, *rest = start.layers
        standardised = (Layer(first.weight * deviation, first.bias + first.weight @ mean), *rest)
        first, *rest = _descend(inputs, loss, examples, standardised)
    else:
        first, *rest = _averaged([_descend(inputs, loss, examples, None) for _ in range(MEMBERS)])
    weight = first.weight / deviation
    return Perceptron(names, (Layer(weight, first.bias - weight @ mean), *rest))


def _descend(inputs: Tensor, loss: Loss, examples: int, start: Sequence[Layer] | None) -> list[Layer]:
    """A maximum a posteriori fit. Few examples leave `start` nearly as it is."""
    widths = (
        (inputs.shape[1], *(len(layer.bias) for layer in start)) if start else (inputs.shape[1], *HIDDEN, 1)
    )
    linears = nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise(widths))
    anchors = [torch.zeros_like(parameter) for parameter in linears.parameters()]
    steps, prior_weight = STEPS, PRIOR_WEIGHT / examples
    if start:
        anchors = [torch.tensor(array).float() for layer in start for array in (layer.weight, layer.bias)]
        nn.utils.vector_to_parameters(nn.utils.parameters_to_vector(anchors), linears.parameters())
        steps, prior_weight = min(STEPS, FEWEST_STEPS + examples), STARTED_PRIOR_WEIGHT / examples

    def predict(chosen: Tensor) -> Tensor:
        # The duels of one hypothesis get the same noise, or their minimum would seek it out.
        noise = torch.randn(len(chosen), *[1] * (chosen.ndim - 1), inputs.shape[1])
        values = inputs[chosen] + INPUT_NOISE * noise
        for linear in linears[:-1]:
            values = linear(values).relu()
        outputs: Tensor = linears[-1](values)[..., 0]
        return outputs

    optimiser = torch.optim.Adam(linears.parameters())
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * min(step / FEWEST_STEPS, 1 - step / steps)
        pulls = zip(linears.parameters(), anchors, strict=True)
        drift = sum((parameter - anchor).square().sum() for parameter, anchor in pulls)
        optimiser.zero_grad()
        torch.autograd.backward(loss(predict) + prior_weight * drift / 2)
        optimiser.step()
    arrays = [parameter.detach().numpy() for parameter in linears.parameters()]
    return [Layer(weight, bias) for weight, bias in zip(arrays[0::2], arrays[1::2], strict=True)]


def _averaged(members: list[list[Layer]]) -> list[Layer]:
    """One wider perceptron that gives the mean of their outputs."""
    firsts, *middles, lasts = zip(*members, strict=True)

    def biases(layers: Sequence[Layer]) -> Floats:
        return np.concatenate([layer.bias for layer in layers])

    return [
        Layer(np.vstack([layer.weight for layer in firsts]), biases(firsts)),
        *(Layer(block_diag(*(layer.weight for layer in layers)), biases(layers)) for layers in middles),
        Layer(np.hstack([layer.weight for layer in lasts]) / len(lasts), biases(lasts).mean(keepdims=True)),
    ]
