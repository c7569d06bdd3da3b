"""PRNet's embedding: graphs in, a descriptor and a keypoint score for each point out."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pcreg_ros.models.graph import EDGE_FEATURES, POINTS, Graph
from pcreg_ros.models.layers import CrossAttention, EdgeConv, PatchEncoder

SHARPNESS = 20.0  # turns the cosine between two descriptors into a logit


@dataclass(frozen=True)
class Architecture:
    width: int = 96
    channels: int = 64
    patch_channels: int = 32
    descriptor: int = 32
    attention_keys: int = 256
    levels_before_attention: tuple[int, ...] = (0, 1, 2, 0)
    levels_after_attention: tuple[int, ...] = (1,)


@dataclass(frozen=True)
class Batch:
    """The fields of several `Graph`s, stacked."""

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

        def stack(name: str) -> Tensor:
            # Levels stay outermost, so that each one is contiguous.
            axis = int(name in ("neighbours", "edges", "bearings"))
            stacked = torch.from_numpy(np.stack([getattr(g, name) for g in graphs], axis))
            return stacked.to(like if name.endswith(("edges", "bearings")) else like.device)

        return cls(*(stack(field.name) for field in fields(cls)))


class Network(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = a = architecture
        self._levels = (*a.levels_before_attention, *a.levels_after_attention)
        self._attention_depth = len(a.levels_before_attention)
        self.patch = PatchEncoder(EDGE_FEATURES, a.patch_channels, a.width)
        self.blocks = nn.ModuleList(EdgeConv(EDGE_FEATURES, a.channels, a.width) for _ in self._levels)
        self.attention = CrossAttention(a.descriptor, a.width, a.attention_keys)
        self.head = nn.Sequential(
            nn.LayerNorm(a.width),
            nn.Linear(a.width, a.width),
            nn.ReLU(inplace=True),
            nn.Linear(a.width, a.descriptor + 1),
        )

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """`describe` for a batch in which clouds 2i and 2i + 1 are a pair."""
        features = self.embed(batch)
        return self.describe(batch, features, features.unflatten(0, (-1, 2)).flip(1).flatten(0, 1))

    def embed(self, batch: Batch) -> Tensor:
        """Features that depend on one cloud alone."""
        features = self.patch(batch.patch_edges, batch.patch_bearings)
        return self._convolve(batch, features, range(self._attention_depth))

    def describe(self, batch: Batch, features: Tensor, other_features: Tensor) -> tuple[Tensor, Tensor]:
        """Unit descriptors (clouds, points, d), and the logit that each will be matched rightly."""
        features = self.attention(features, other_features)
        out = self.head(
            self._convolve(batch, features, range(self._attention_depth, len(self.blocks)))
        ).float()
        return functional.normalize(out[..., :-1], dim=-1), out[..., -1]

    def _convolve(self, batch: Batch, features: Tensor, depths: range) -> Tensor:
        first_point = torch.arange(len(features), device=features.device)[:, None, None] * POINTS
        for depth in depths:
            level = self._levels[depth]
            neighbours = batch.neighbours[level] + first_point
            features = self.blocks[depth](features, neighbours, batch.edges[level], batch.bearings[level])
        return features
