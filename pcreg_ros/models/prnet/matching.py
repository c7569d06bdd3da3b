"""From descriptors to poses: keypoints, matching, consensus and cyclic refinement.

Lengths are in the network's units. Shapes are fixed, and nothing here reads a value back from the device.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from pcreg_ros.geometry.procrustes import weighted_procrustes
from pcreg_ros.models.prnet.architecture import POINTS_MULTIPLE
from pcreg_ros.models.prnet.network import SHARPNESS, Batch
from pcreg_ros.models.proposal import INLIER_DISTANCE

SEEDS = 48  # matches from which a consistent group is grown
PARTNERS = 16  # the size of each group
POSES = 6  # each costs the engine a short ICP
LENGTH_TOLERANCE = 0.9  # sampled points are about a unit apart, so true matches differ by this much
PROBES = 32  # points on which two poses are compared
DISTINCT_DISTANCE = 2.0  # poses that move the points by less than this are one answer
TWIN_WIDTH = 4.0  # times the lower quartile of the squared distances: a match counts a quarter there
REFINEMENT_REACH = (0.8, 0.35)  # of passes 2 and 3


@dataclass(frozen=True)
class Keypoints:
    """A cloud's points, those that the network expects to match best first."""

    points: Tensor  # (N, 3)
    descriptors: Tensor  # (N, d)
    confidence: Tensor  # (N,), 0 for padding

    def best(self, count: int) -> "Keypoints":
        return Keypoints(self.points[:count], self.descriptors[:count], self.confidence[:count])


@dataclass(frozen=True)
class Matches:
    source: Tensor  # (matches, 3)
    target: Tensor  # (matches, 3)
    weights: Tensor  # (matches,)


def rank_keypoints(batch: Batch, descriptors: Tensor, logits: Tensor, cloud: int) -> Keypoints:
    real = batch.real[cloud]
    confidence, order = logits[cloud].sigmoid().masked_fill(~real, 0).sort(descending=True, stable=True)
    real_descriptors = descriptors[cloud].masked_fill(~real[:, None], 0)
    return Keypoints(batch.points[cloud][order], real_descriptors[order], confidence)


def _argmax(scores: Tensor) -> Tensor:
    """Along the last axis. torch vectorises a maximum but not its index, so narrow the search first."""
    folded = torch.unflatten(scores, -1, (-1, POINTS_MULTIPLE))
    column = folded.amax(-2).argmax(-1, keepdim=True)
    row = torch.take_along_dim(folded, column[..., None], -1).squeeze(-1).argmax(-1)
    return row * POINTS_MULTIPLE + column.squeeze(-1)


def match(source: Keypoints, target: Keypoints, similarity: Tensor) -> Matches:
    """Each keypoint's most similar partner in the other cloud; the surest of those are kept."""
    likelihood = (SHARPNESS * similarity).exp_()
    forward, backward = _argmax(similarity), _argmax(similarity.T)
    count = len(similarity)
    own = torch.arange(count, device=similarity.device)
    i, j = torch.cat([own, backward]), torch.cat([forward, own])
    sureness = likelihood[i, j] / (likelihood.sum(1)[i] * likelihood.sum(0)[j]).sqrt()
    sureness *= (source.confidence[i] * target.confidence[j]).sqrt()
    sureness[count:].masked_fill_(forward[backward] == own, 0)  # a mutual match counts once
    sureness, kept = sureness.topk(count)
    return Matches(source.points[i[kept]], target.points[j[kept]], (sureness > 0).float())


def agreement(matches: Matches, rotation: Tensor, translation: Tensor) -> Tensor:
    """How well each of (P,) poses fits each match, from 0 to 1: (P, matches)."""
    error = rotation @ matches.source.T + translation[..., None] - matches.target.T
    return (1 - error.square().sum(-2) / INLIER_DISTANCE**2).clamp_min(0) * matches.weights


def consensus(matches: Matches) -> tuple[Tensor, Tensor]:
    """Pass 1: the POSES best distinct fits to groups of matches that keep their mutual distances.

    Two matches are compatible, C_ij > 0, if they span about the same length in both clouds. Groups are
    chosen by second-order spatial compatibility, (C C)_ij C_ij: how many other matches suit them both.
    """
    stretch = torch.cdist(matches.source, matches.source) - torch.cdist(matches.target, matches.target)
    compatible = stretch.square_().mul_(-1 / LENGTH_TOLERANCE**2).add_(1).relu_().mul_(matches.weights)
    # Half the seeds are the best-connected matches. The rest are the surest, for when a large
    # wrong group, such as a floor laid on a wall, has all the connections.
    surest = torch.arange(SEEDS // 2, device=compatible.device)
    connected = compatible[SEEDS // 2 :].sum(1).mul_(matches.weights[SEEDS // 2 :]).topk(SEEDS // 2)
    rows = compatible[torch.cat([surest, connected.indices + SEEDS // 2])]
    shared, partners = ((rows @ compatible) * rows).topk(PARTNERS)
    pose = weighted_procrustes(matches.source[partners], matches.target[partners], shared)
    for _ in range(2):
        pose = weighted_procrustes(matches.source, matches.target, agreement(matches, *pose))
    order = agreement(matches, *pose).sum(1).argsort(descending=True, stable=True)
    rotation, translation = pose[0][order], pose[1][order]
    probes = (matches.source[:PROBES] @ rotation.mT + translation[:, None]).flatten(1) / PROBES**0.5
    repeats = (torch.cdist(probes, probes) < DISTINCT_DISTANCE).tril(-1).any(1)
    best = repeats.int().argsort(stable=True)[:POSES]
    return rotation[best], translation[best]


def refine(
    source: Keypoints, target: Keypoints, similarity: Tensor, pose: tuple[Tensor, Tensor], reach: float
) -> tuple[Tensor, Tensor]:
    """A later pass: move the source, match again among nearby keypoints, and fit again."""
    moved = source.points @ pose[0].mT + pose[1][:, None]
    # Similarity less squared distance, without the term that is the same for every partner.
    pull = 1 / (reach**2 * SHARPNESS / 8)
    scores = torch.baddbmm(
        similarity - pull / 2 * target.points.square().sum(1),
        moved,
        target.points.T.expand(len(moved), -1, -1),
        alpha=pull,
    )
    partners = _argmax(scores)
    matched = target.points[partners]
    squares = (moved - matched).square().sum(-1)
    likeness = similarity.gather(1, partners.T).T.clamp_min(0) ** 4
    weights = (1 - squares / (2 * reach) ** 2).clamp_min(0) * likeness * source.confidence + 1e-9
    # Where many partners are very close, as twins are, the others count for little.
    close = squares.sort().values[:, len(source.points) // 4, None] + 1e-6
    return weighted_procrustes(source.points, matched, weights / (1 + squares / (TWIN_WIDTH * close)) ** 2)


def solve(source: Keypoints, target: Keypoints, keypoints: int) -> tuple[Tensor, ...]:
    """All three passes: (POSES,) rotations and translations, and the fields of the first pass's matches."""
    source = source.best(keypoints)  # later passes may find a keypoint's partner anywhere in the target
    similarity = source.descriptors @ target.descriptors.T
    matches = match(source, target.best(keypoints), similarity[:, :keypoints])
    rotations, translations = consensus(matches)
    pose = rotations[:1], translations[:1]  # the rivals need only be near enough for ICP
    for reach in REFINEMENT_REACH:
        pose = refine(source, target, similarity, pose, reach)
    rotations, translations = torch.cat([pose[0], rotations[1:]]), torch.cat([pose[1], translations[1:]])
    return rotations, translations, matches.source, matches.target, matches.weights
