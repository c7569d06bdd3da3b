"""PRNet's embedding: graphs in, a descriptor and a keypoint score for each point out."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
import torch
from torch import Tensor, nn

from pcreg_ros.models.prnet.graph import EDGE_FEATURES, POINTS, Graph
from pcreg_ros.models.prnet.layers import CrossAttention, EdgeConv, PatchEncoder
from pcreg_ros.options import check_fields, option

SHARPNESS = 20.0  # turns the cosine between two descriptors into a logit


@dataclass(frozen=True)
class Architecture:
    width: int = option(96, "Of each point's features.", low=32, high=1024)
    channels: int = option(64, "Of each edge's message.", low=8, high=1024)
    patch_channels: int = option(32, "Of each message within a patch.", low=8, high=1024)
    descriptor: int = option(32, "The length of the vectors that are matched.", low=8, high=1024)
    attention_keys: int = option(
        256, "How many points of the other cloud each point reads.", low=1, high=POINTS
    )
    keypoint_choice: str = option("learned", "norm is the paper's.", choices=("learned", "norm"))
    levels_before_attention: tuple[int, ...] = (0, 1, 2, 0)
    levels_after_attention: tuple[int, ...] = (1,)

    def __post_init__(self) -> None:
        check_fields(self)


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
        return self.describe(batch, features, torch.stack([features[1::2], features[0::2]], 1).flatten(0, 1))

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
        norms = out[..., :-1].norm(dim=-1)
        logits = out[..., -1] if self.architecture.keypoint_choice == "learned" else norms.log()
        return out[..., :-1] / norms[..., None].clamp_min(1e-6), logits

    def _convolve(self, batch: Batch, features: Tensor, depths: range) -> Tensor:
        for depth in depths:
            level = self._levels[depth]
            features = self.blocks[depth](
                features, batch.neighbours[level], batch.edges[level], batch.bearings[level]
            )
        return features
