"""PRNet's embedding: graphs in, a descriptor and a keypoint score for each point out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from pcreg_ros.models.prnet.architecture import ATTENTION, Architecture
from pcreg_ros.models.prnet.graph import EDGE_FEATURES, Graph
from pcreg_ros.models.prnet.layers import CrossAttention, EdgeConv, PatchEncoder

SHARPNESS = 20.0  # turns the cosine between two descriptors into a logit


@dataclass(frozen=True)
class Batch:
    """The fields of several `Graph`s, stacked. Levels stay outermost, so that each is contiguous."""

    points: Tensor
    real: Tensor
    patch_edges: Tensor
    patch_bearings: Tensor
    neighbours: Tensor
    edges: Tensor
    bearings: Tensor

    @classmethod
    def of(cls, graphs: Sequence[Graph], like: Tensor) -> "Batch":
        """On the device of `like`, with the network's inputs in its precision."""

        def stack(arrays: Sequence[NDArray[np.generic]], axis: int = 0) -> Tensor:
            return torch.from_numpy(np.stack(arrays, axis)).to(like.device)

        return cls(
            points=stack([graph.points for graph in graphs]),
            real=stack([graph.real for graph in graphs]),
            patch_edges=stack([graph.patch_edges for graph in graphs]).to(like.dtype),
            patch_bearings=stack([graph.patch_bearings for graph in graphs]).to(like.dtype),
            neighbours=stack([graph.neighbours for graph in graphs], axis=1),
            edges=stack([graph.edges for graph in graphs], axis=1).to(like.dtype),
            bearings=stack([graph.bearings for graph in graphs], axis=1).to(like.dtype),
        )


class Network(nn.Module):
    """Stages of EdgeConvs. Between two stages, each cloud reads the other."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = a = architecture
        self._levels = [[int(level) for level in stage] for stage in a.layers.split(ATTENTION)]
        self.patch = PatchEncoder(EDGE_FEATURES, a.patch_channels, a.width)
        self.stages = nn.ModuleList(
            nn.ModuleList(EdgeConv(EDGE_FEATURES, a.channels, a.width) for _ in levels)
            for levels in self._levels
        )
        self.attentions = nn.ModuleList(
            CrossAttention(a.descriptor, a.width, a.attention_keys) for _ in self._levels[1:]
        )
        self.head = nn.Sequential(
            nn.LayerNorm(a.width),
            nn.Linear(a.width, a.width),
            nn.ReLU(inplace=True),
            nn.Linear(a.width, a.descriptor + 1),
        )

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """`describe` for a batch in which clouds 2i and 2i + 1 are a pair."""
        features = self.embed(batch)
        for stage in range(1, len(self.stages)):
            other_features = torch.stack([features[1::2], features[0::2]], 1).flatten(0, 1)
            features = self.attend(batch, features, other_features, stage)
        return self.describe(features)

    def embed(self, batch: Batch) -> Tensor:
        """The first stage, whose features depend on one cloud alone."""
        return self._convolve(batch, self.patch(batch.patch_edges, batch.patch_bearings), 0)

    def attend(self, batch: Batch, features: Tensor, other_features: Tensor, stage: int) -> Tensor:
        """A later stage."""
        return self._convolve(batch, self.attentions[stage - 1](features, other_features), stage)

    def describe(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Unit descriptors (clouds, points, d), and the logit that each will be matched rightly."""
        out = self.head(features).float()
        norms = out[..., :-1].norm(dim=-1)
        logits = out[..., -1] if self.architecture.keypoint_choice == "learned" else norms.log()
        return out[..., :-1] / norms[..., None].clamp_min(1e-6), logits

    def _convolve(self, batch: Batch, features: Tensor, stage: int) -> Tensor:
        for block, level in zip(self.stages[stage].children(), self._levels[stage], strict=True):
            features = block(features, batch.neighbours[level], batch.edges[level], batch.bearings[level])
        return features
