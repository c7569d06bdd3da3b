"""PRNet's published loss: motion, cycle and feature terms, discounted over the passes."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from pcreg_ros.learning.objectives.objective import Objective, UnitExamples, motion_errors
from pcreg_ros.models.paper.model import PaperPRNet, similarity
from pcreg_ros.models.unit_sphere import Motion, Step
from pcreg_ros.options import option
from pcreg_ros.simulation.known_pairs import KnownPair, Rng

MATCH_SIGMA = 0.04  # in the unit sphere, as is the next
MATCH_DISTANCE = 0.12


@dataclass(frozen=True)
class PaperLoss:
    discount: float = option(0.9, "Of each later pass.", high=1)
    cycle_weight: float = option(0.1, "Of the cycle loss.")
    feature_weight: float = option(0.1, "Of the feature loss.")
    match_weight: float = option(
        0.0, "Of a cross-entropy on the true matches, which the paper does not have."
    )


class PaperObjective(Objective):
    settings_type = PaperLoss
    model: PaperPRNet

    def __init__(self, model: PaperPRNet, settings: PaperLoss) -> None:
        super().__init__(model)
        self.settings = settings

    def example(self, rng: Rng, known: KnownPair) -> UnitExamples:
        return UnitExamples.of(known, self.model)

    def forward(self, examples: UnitExamples) -> Tensor:
        source, target = examples.points.unbind(1)
        truth = Motion.of(examples.T_target_source)
        with self.autocast():
            _, steps = self.model.cycle(source, target, self.model.architecture.passes)
        distances = torch.cdist(truth.move(source), target)
        settings, losses = self.settings, []
        for number, (before, step) in enumerate(steps):
            with self.autocast():
                back = self.model.align(target, before.move(source), step.features[1], step.features[0])
            loss = sum(motion_errors(step.motion, truth.after(before.inverse())))
            loss += settings.cycle_weight * cycle_loss(step.motion, back.motion)
            disparity = step.features[0].float().mean(1) - step.features[1].float().mean(1)
            loss += settings.feature_weight * disparity.abs().mean()
            if settings.match_weight:
                loss += settings.match_weight * self._match_loss(step, distances)
            losses.append(settings.discount**number * loss)
        return torch.stack(losses).sum()

    def _match_loss(self, step: Step, distances: Tensor) -> Tensor:
        """A point with no partner should favour none, so its features shrink and it is no keypoint."""
        with self.autocast():
            logits = similarity(*step.features)
        logits, distances = torch.cat([logits, logits.mT]).float(), torch.cat([distances, distances.mT])
        matched = distances.amin(-1, keepdim=True) < MATCH_DISTANCE
        wanted = (matched * distances.square() / (-2 * MATCH_SIGMA**2)).clamp_min(-40).softmax(-1)
        return functional.cross_entropy(logits.flatten(0, 1), wanted.flatten(0, 1))


def cycle_loss(forward: Motion, backward: Motion) -> Tensor:
    """How far there and back again is from standing still."""
    both = backward.after(forward)
    turn, shift = motion_errors(both, Motion.of(torch.eye(4, device=both.rotation.device)[None]))
    return turn + shift
