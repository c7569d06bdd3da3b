"""The default PRNet learns to match each point, and to know when it will."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pcreg_ros.geometry.arrays import Transform
from pcreg_ros.geometry.neighbours import KdTree
from pcreg_ros.geometry.transforms import apply, invert
from pcreg_ros.learning.examples import Examples
from pcreg_ros.learning.objectives.objective import Objective, motion_errors
from pcreg_ros.models.base import Model
from pcreg_ros.models.prnet.graph import Graph
from pcreg_ros.models.prnet.network import SHARPNESS, Batch
from pcreg_ros.models.sharp_matching import SharpMatcher, take
from pcreg_ros.models.unit_sphere import Motion
from pcreg_ros.options import option
from pcreg_ros.registration.cloud import Cloud
from pcreg_ros.registration.pair import Pair
from pcreg_ros.simulation.known_pairs import KnownPair, Rng
from pcreg_ros.simulation.weather import weathered

MATCH_DISTANCE = 1.0  # in the network's units
NEARNESS_SIGMA = 0.5  # of two true partners, the nearer is worth more
PARTNERS = 4
MIN_MATCHED = 25
MIN_POINTS = 200
MAX_SCALE_RATIO = 5  # the engine crops a pair that is more unequal
USUAL_RADIUS = 15.0  # of a cloud, in the network's units
BULKY = ("patch_edges", "patch_bearings", "edges", "bearings")  # are kept in half precision
# How often a family is cut to a common range. Objects have no sensor at their origin.
RANGE_CROP_SHARE = {
    "rig": 0.55,
    "mixed": 0.55,
    "drive": 0.2,
    "indoor_lidar": 0.2,
    "depth": 0.2,
    "fragment": 0.2,
    "table": 0.2,
    "wide_rig": 0.55,
    "roam": 0.2,
    "walkabout": 0.2,
}


@dataclass(frozen=True)
class PRNetLoss:
    pose_weight: float = option(0.0, "Of the paper's motion loss, which the default does without.")
    matching: str = option("gumbel", "How the motion loss matches.", choices=("gumbel", "soft"))
    temperature: float = option(1.0, "Of that matching. 0 predicts it for each pair.", high=100)
    reuse: int = option(2, "How often a pair is learned from. A GPU outruns the simulator.", low=1, high=32)


@dataclass(frozen=True)
class GraphExamples(Examples):
    """The second axis is source and target. What follows `distances` is a `Graph`."""

    partners: Tensor  # (pairs, 2, points, PARTNERS): the nearest points of the other cloud, or -1
    distances: Tensor
    points: Tensor
    real: Tensor
    patch_edges: Tensor
    patch_bearings: Tensor
    neighbours: Tensor
    edges: Tensor
    bearings: Tensor

    def batch(self, like: Tensor) -> Batch:
        return Batch(
            points=self.points.flatten(0, 1),
            real=self.real.flatten(0, 1),
            patch_edges=self.patch_edges.flatten(0, 1).to(like),
            patch_bearings=self.patch_bearings.flatten(0, 1).to(like),
            neighbours=self.neighbours.flatten(0, 1).transpose(0, 1),
            edges=self.edges.flatten(0, 1).transpose(0, 1).contiguous().to(like),
            bearings=self.bearings.flatten(0, 1).transpose(0, 1).contiguous().to(like),
        )


class PRNetObjective(Objective):
    settings_type = PRNetLoss

    def __init__(self, model: Model, settings: PRNetLoss) -> None:
        super().__init__(model)
        self.settings, self.reuse = settings, settings.reuse
        if settings.pose_weight:
            self.matcher = SharpMatcher(
                model.architecture.descriptor, settings.matching, settings.temperature
            )

    def example(self, rng: Rng, known: KnownPair) -> GraphExamples | None:
        pair = _augment(rng, known)
        example = _label(self.model, pair, known.T_target_source) if pair else None
        return example if example and (example.partners[..., 0] >= 0).sum(-1).min() >= MIN_MATCHED else None

    def chunk(self, batch: int) -> int:
        """One pair at a time stays in a CPU's cache, but the temperature head normalises over a batch."""
        return batch if self.model.like.is_cuda or not self.settings.temperature else 1

    def forward(self, examples: GraphExamples) -> Tensor:
        batch = examples.batch(self.model.like)
        with self.autocast():
            descriptors, logits = self.model(batch)
        partners, distances = examples.partners.flatten(0, 1), examples.distances.flatten(0, 1)
        loss = match_loss(descriptors, logits, batch.real, partners, distances)
        if not self.settings.pose_weight:
            return loss
        chosen = logits.masked_fill(~batch.real, -torch.inf).topk(self.model.architecture.keypoints).indices
        points, keys = take(batch.points, chosen), take(descriptors, chosen)
        temperature = self.matcher.temperatures(keys[0::2], keys[1::2])
        motion, _ = self.matcher(
            points[0::2], points[1::2], SHARPNESS * keys[0::2] @ keys[1::2].mT, temperature
        )
        turn, shift = motion_errors(motion, Motion.of(examples.T_target_source))
        return loss + self.settings.pose_weight * (turn + shift / USUAL_RADIUS**2)


def _augment(rng: Rng, known: KnownPair) -> Pair | None:
    """Vary the crop and the scale, as the engine's later attempts and its users do."""
    clouds = [Cloud.clean(weathered(rng, points)) for points in (known.source, known.target)]
    choice = rng.random()
    if choice < RANGE_CROP_SHARE.get(known.family, 0):
        radius_m = min(cloud.range_m(rng.uniform(0.7, 1)) for cloud in clouds)
        clouds = [cloud.within(np.zeros(3), radius_m) for cloud in clouds]
    elif choice > 0.75:
        side = rng.integers(2)
        along = clouds[side].points @ rng.normal(size=3).astype(np.float32)
        kept = along < np.quantile(along, rng.uniform(0.5, 0.9))
        clouds[side] = Cloud(clouds[side].points[kept], clouds[side].centre_m)
    source, target = clouds
    if min(len(source.points), len(target.points)) < MIN_POINTS:
        return None
    if not 1 / MAX_SCALE_RATIO < source.scale_m / target.scale_m < MAX_SCALE_RATIO:
        return None
    return Pair.of(source, target, (source.scale_m * target.scale_m) ** 0.5 * rng.uniform(0.9, 1.12))


def _label(model: Model, pair: Pair, T_target_source: Transform) -> GraphExamples:
    source, target = Graph.pair(*pair.voxelised(model.surface_voxel), pair.scale_m, model.architecture)
    T = pair.centred(T_target_source)
    T[:3, 3] /= model.architecture.unit * pair.scale_m
    found = [
        KdTree(other.points[other.real]).query(apply(T_other_own, own.points), PARTNERS, MATCH_DISTANCE)
        for own, other, T_other_own in ((source, target, T), (target, source, invert(T)))
    ]
    partners, distances = (np.stack(part) for part in zip(*found, strict=True))
    partners[~np.stack([source.real, target.real])] = -1
    graphs = {name: np.stack([field, getattr(target, name)]) for name, field in vars(source).items()}
    arrays = {"T_target_source": T.astype(np.float32), "partners": partners, "distances": distances, **graphs}
    tensors = {name: torch.from_numpy(array[None]) for name, array in arrays.items()}
    return GraphExamples(**tensors | {name: tensors[name].half() for name in BULKY})


def match_loss(
    descriptors: Tensor, logits: Tensor, real: Tensor, partners: Tensor, distances: Tensor
) -> Tensor:
    """Cross-entropy of matching in both directions, plus that of the keypoint scores.

    Clouds 2i and 2i + 1 are a pair. `partners` (clouds, points, k) index the other cloud, or are -1.
    """
    descriptors = descriptors.masked_fill(~real[..., None], 0)
    source, target = descriptors[0::2], descriptors[1::2]
    # Cosines are bounded, so one exponential serves the softmax of both directions.
    likelihood = (SHARPNESS * source @ target.mT).exp()
    totals = torch.stack([likelihood.sum(2), likelihood.sum(1)], 1).flatten(0, 1)
    other = torch.stack([target, source], 1).flatten(0, 1)
    cloud = torch.arange(len(other), device=other.device)[:, None, None]
    true = (SHARPNESS * (other[cloud, partners] * descriptors[:, :, None]).sum(-1)).exp()
    true = true.masked_fill(partners < 0, 0) / totals[..., None]
    nearness = (-(distances.square() - distances[..., :1].square()) / (2 * NEARNESS_SIGMA**2)).exp()
    matched = partners[..., 0] >= 0
    surprise = -((true * nearness).sum(-1) + 1e-12).log().masked_fill(~matched, 0)
    matching = (surprise.sum(1) / matched.sum(1).clamp_min(1)).mean()
    # The root lifts the many middling points, which consensus can still use.
    chance = true.sum(-1).detach().clamp(0, 1).sqrt()
    return matching + functional.binary_cross_entropy_with_logits(logits, chance, real.float())
