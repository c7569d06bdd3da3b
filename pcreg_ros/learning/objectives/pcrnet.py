"""PCRNet's pose regression, its pre-training by classification, and its domain adversary."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from pcreg_ros.learning.examples import joined
from pcreg_ros.learning.objectives.objective import Objective, UnitExamples, motion_errors
from pcreg_ros.learning.validation import Score
from pcreg_ros.models.layers import perceptron
from pcreg_ros.models.pcrnet.model import PCRNet
from pcreg_ros.models.unit_sphere import Motion
from pcreg_ros.options import option
from pcreg_ros.simulation.known_pairs import KnownPair, Rng

CATEGORIES = 40
SCAN_NOISE = 0.02  # in the unit sphere
SCAN_STRAYS = 0.02


@dataclass(frozen=True)
class PCRNetLoss:
    task: str = option("register", "classify pre-trains the encoder.", choices=("register", "classify"))
    training_passes: int = option(3, "Passes in each training step.", low=1, high=20)
    translation_weight: float = option(1.0, "Of the translation loss, beside the rotation's 1.")
    adversary_weight: float = option(
        0.0, "Above 0, PCRNet-Adv: codes of clean and scan-like clouds are made alike."
    )


def like_a_scan(points: Tensor) -> Tensor:
    """(clouds, points, 3) with a scanner's noise and stray returns."""
    noise = torch.where(torch.rand_like(points[..., :1]) < SCAN_STRAYS, 5 * SCAN_NOISE, SCAN_NOISE)
    return points + noise * torch.randn_like(points)


class PCRNetObjective(Objective):
    settings_type = PCRNetLoss
    model: PCRNet

    def __init__(self, model: PCRNet, settings: PCRNetLoss) -> None:
        super().__init__(model)
        self.settings = settings
        outputs = CATEGORIES if settings.task == "classify" else 1
        if settings.task == "classify" or settings.adversary_weight:
            self.critic = nn.Sequential(
                perceptron(model.architecture.code, 256, normalise=False), nn.Linear(256, outputs)
            )

    def example(self, rng: Rng, known: KnownPair) -> UnitExamples:
        return UnitExamples.of(known, self.model)

    def forward(self, examples: UnitExamples) -> Tensor:
        source, target = examples.points.unbind(1)
        if self.settings.task == "classify":
            return functional.cross_entropy(self._classify(target), examples.category)
        truth = Motion.of(examples.T_target_source)
        with self.autocast():
            _, steps = self.model.cycle(
                source, target, min(self.settings.training_passes, self.model.architecture.passes)
            )
        losses = []
        for before, step in steps:
            turn, shift = motion_errors(step.motion, truth.after(before.inverse()))
            # For small errors turn / 8 is the squared distance between the quaternions, whatever their signs.
            # The root keeps the later passes, whose errors are small, from being drowned by the first.
            losses.append((turn / 8 + self.settings.translation_weight * shift).sqrt())
        loss = torch.stack(losses).mean()
        if self.settings.adversary_weight:
            loss = loss + self._domain_loss(steps[0][1].features[1], target)
        return loss

    def _classify(self, points: Tensor) -> Tensor:
        with self.autocast():
            logits: Tensor = self.critic(self.model.encode(points)).float()
        return logits

    def _domain_loss(self, clean_codes: Tensor, clean: Tensor) -> Tensor:
        """The critic learns to tell the domains apart, and the encoder gets its gradient reversed.

        The scan-like clouds come with no pose.
        """
        with self.autocast():
            codes = torch.cat([clean_codes, self.model.encode(like_a_scan(clean))]).float()
        reversed_codes = codes.detach() - self.settings.adversary_weight * (codes - codes.detach())
        is_scan = (torch.arange(len(codes), device=codes.device) >= len(clean)).float()
        return functional.binary_cross_entropy_with_logits(self.critic(reversed_codes)[:, 0], is_scan)

    @torch.no_grad()
    def validate(self, held_out: Sequence[KnownPair]) -> Score:
        if self.settings.task == "register":
            return super().validate(held_out)
        examples = joined([UnitExamples.of(known, self.model) for known in held_out])
        right = [
            self._classify(part.points[:, 1]).argmax(-1) == part.category
            for part in examples.to(self.model.like.device).split(32)
        ]
        return Score(torch.cat(right).float().mean().item(), 0.0)
