"""The default model's layers. Features are (clouds, points, width)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pcreg_ros.models.layers import gather_neighbours


class BearingPool(nn.Module):
    """Pool edge messages into their mean, and into how they are arranged around the centre.

    Weighted by bearing, each channel sums to a vector in the tangent plane. Dot and cross products
    of those vectors tell a corner from its mirror image, and do not change when the cloud turns.
    """

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.vectors = nn.Linear(channels, channels, bias=False)
        self.out = nn.Linear(2 * channels, width)

    def forward(self, messages: Tensor, bearings: Tensor) -> Tensor:
        """Messages are (..., edges, channels) and bearings (..., 3, edges)."""
        moments = bearings @ messages
        mean, tangent = moments[..., 0, :], moments[..., 1:, :]
        (ax, bx), (ay, by) = (axis.chunk(2, -1) for axis in self.vectors(tangent).unbind(-2))
        products = torch.cat([ax * bx + ay * by, ax * by - ay * bx], -1)
        pooled: Tensor = self.out(torch.cat([mean, torch.tanh(4 * products)], -1))
        return pooled


class PatchEncoder(nn.Module):
    """A first feature for each point, from the dense surface around it."""

    def __init__(self, edge_features: int, channels: int, width: int) -> None:
        super().__init__()
        self.message = nn.Sequential(
            nn.Linear(edge_features, 32),
            nn.ReLU(inplace=True),
            nn.Linear(32, channels),
            nn.ReLU(inplace=True),
        )
        self.pool = BearingPool(channels, width)

    def forward(self, edges: Tensor, bearings: Tensor) -> Tensor:
        features: Tensor = self.pool(self.message(edges), bearings)
        return features


class EdgeConv(nn.Module):
    """Residual EdgeConv. Its linear map is split by input, so most of it runs once a point."""

    def __init__(self, edge_features: int, channels: int, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.centre = nn.Linear(width, channels)
        self.neighbour = nn.Linear(width, channels, bias=False)
        self.edge = nn.Linear(edge_features, channels, bias=False)
        self.pool = BearingPool(channels, width)

    def forward(self, features: Tensor, neighbours: Tensor, edges: Tensor, bearings: Tensor) -> Tensor:
        normed = self.norm(features)
        messages = self.edge(edges).add_(gather_neighbours(self.neighbour(normed), neighbours))
        messages = messages.add_(self.centre(normed).unsqueeze(-2)).relu_()
        updated: Tensor = features + self.pool(messages, bearings)
        return updated


class CrossAttention(nn.Module):
    """Let a cloud read the other one of its pair."""

    def __init__(self, channels: int, width: int, keys: int) -> None:
        super().__init__()
        self.keys = keys
        self.norm = nn.LayerNorm(width)
        self.query = nn.Linear(width, channels)
        self.key_value = nn.Linear(width, 2 * channels)
        self.merge = nn.Sequential(
            nn.Linear(width + channels, width), nn.ReLU(inplace=True), nn.Linear(width, width)
        )

    def forward(self, features: Tensor, other_features: Tensor) -> Tensor:
        normed = self.norm(features)
        # Points come farthest first, so the leading ones cover the whole cloud.
        other = self.norm(other_features[:, : self.keys])
        key, value = self.key_value(other).unsqueeze(1).chunk(2, -1)
        read = functional.scaled_dot_product_attention(self.query(normed).unsqueeze(1), key, value)
        updated: Tensor = features + self.merge(torch.cat([normed, read.squeeze(1)], -1))
        return updated
