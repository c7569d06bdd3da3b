"""What the papers' models share: coordinates in the unit sphere, and passes that each move the source."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pcreg_ros.geometry.arrays import Floats, Points, Transform
from pcreg_ros.geometry.neighbours import farthest_points
from pcreg_ros.geometry.surface import Surface
from pcreg_ros.geometry.transforms import rigid
from pcreg_ros.models.base import Model
from pcreg_ros.models.proposal import Proposal
from pcreg_ros.runtime.workers import Workers


@dataclass(frozen=True)
class Motion:
    rotation: Tensor  # (pairs, 3, 3)
    translation: Tensor  # (pairs, 3)

    @classmethod
    def of(cls, T: Tensor) -> "Motion":
        return cls(T[:, :3, :3], T[:, :3, 3])

    def move(self, points: Tensor) -> Tensor:
        return points @ self.rotation.mT + self.translation[:, None]

    def after(self, first: "Motion") -> "Motion":
        return Motion(self.rotation @ first.rotation, self.move(first.translation[:, None])[:, 0])

    def inverse(self) -> "Motion":
        return Motion(self.rotation.mT, -(self.translation[:, None] @ self.rotation)[:, 0])

    def detach(self) -> "Motion":
        return Motion(self.rotation.detach(), self.translation.detach())


@dataclass(frozen=True)
class UnitPair:
    """Both clouds about their own means, at one scale that fits them in the unit sphere."""

    points: Floats  # (2, count, 3)
    means_m: Points
    radius_m: float

    @classmethod
    def of(cls, source: Surface, target: Surface, count: int) -> "UnitPair":
        points = np.stack([_sample(surface.points, count) for surface in (source, target)])
        means_m = points.mean(1)
        points -= means_m[:, None]
        radius_m = float(np.linalg.norm(points, axis=2).max()) or 1.0
        return cls(points / np.float32(radius_m), means_m, radius_m)

    def to_unit(self, T_target_source: Transform) -> Transform:
        T = rigid(None, -self.means_m[1]) @ T_target_source @ rigid(None, self.means_m[0])
        return rigid(T[:3, :3], T[:3, 3] / self.radius_m)


def _sample(points: Points, count: int) -> Points:
    chosen, _ = farthest_points(points, min(count, len(points)), np.ones(len(points), bool))
    return points[np.resize(chosen, count)]


@dataclass(frozen=True)
class Step:
    """What one pass predicts, from the source where the earlier passes left it."""

    motion: Motion
    matches: tuple[Tensor, Tensor]  # source and target points, (pairs, matches, 3)
    features: tuple[Tensor, Tensor]  # of the source and the target


class UnitSphereModel(Model):
    """Its architecture has `points` and `passes`."""

    @property
    def surface_voxel(self) -> float:
        return 0.4  # fine enough to sample a thousand points from

    @abstractmethod
    def encode(self, points: Tensor) -> Tensor:
        """Features of one cloud by itself."""

    @abstractmethod
    def step(
        self, source: Tensor, target: Tensor, source_features: Tensor, target_features: Tensor
    ) -> Step: ...

    def cycle(self, source: Tensor, target: Tensor, passes: int) -> tuple[Motion, list[tuple[Motion, Step]]]:
        """The whole motion, and each pass's step with the motion that came before it."""
        total = Motion.of(torch.eye(4, device=source.device).expand(len(source), 4, 4))
        target_features, steps = self.encode(target), []
        for _ in range(passes):
            with torch.autocast(source.device.type, enabled=False):
                moved = total.move(source)
            step = self.step(moved, target, self.encode(moved), target_features)
            steps.append((total, step))
            with torch.autocast(source.device.type, enabled=False):
                total = step.motion.detach().after(total)
        return total, steps

    def forward(self, source: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """Rotations and translations, for (pairs, points, 3) clouds in the unit sphere."""
        total, _ = self.cycle(source, target, self.architecture.passes)
        return total.rotation, total.translation

    def begin(
        self, source: Surface, target: Surface, scale_m: float, workers: Workers
    ) -> Callable[[], Proposal]:
        pair = UnitPair.of(source, target, self.architecture.points)

        def run() -> Proposal:
            source_points, target_points = torch.from_numpy(pair.points).to(self.like).chunk(2)
            total, steps = self.cycle(source_points, target_points, self.architecture.passes)
            before, last = steps[-1]
            ends = before.inverse().move(last.matches[0]), last.matches[1]
            means, size = torch.from_numpy(pair.means_m).to(self.like) / scale_m, pair.radius_m / scale_m
            translation = size * total.translation + means[1] - total.rotation @ means[0]
            source_ends, target_ends = (size * end[0] + mean for end, mean in zip(ends, means, strict=True))
            return Proposal.of(total.rotation, translation, source_ends, target_ends, scale_m)

        return run

    def shape_code(self, surface: Surface, scale_m: float) -> Tensor:
        points = UnitPair.of(surface, surface, self.architecture.points).points[:1]
        features = self.encode(torch.from_numpy(points).to(self.like))[0]
        return features if features.ndim == 1 else features.mean(0)
