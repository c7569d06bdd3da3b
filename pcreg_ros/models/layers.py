"""The layers that several models use. Features are (clouds, points, width)."""

from itertools import pairwise

import torch
from torch import Tensor, nn


def gather_neighbours(features: Tensor, neighbours: Tensor) -> Tensor:
    """(clouds, points, edges, width), for neighbours (clouds, points, edges) within each cloud."""
    clouds, points, _ = features.shape
    rows = neighbours + points * torch.arange(clouds, device=features.device)[:, None, None]
    return features.flatten(0, 1).index_select(0, rows.flatten()).view(*neighbours.shape, -1)


class PointNorm(nn.BatchNorm1d):
    """Batch normalisation of the last axis."""

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features.flatten(0, -2)).view_as(features)


def perceptron(*widths: int, normalise: bool = True) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers.append(nn.Linear(inputs, outputs))
        if normalise:
            layers.append(PointNorm(outputs))
        layers.append(nn.LeakyReLU(0.2, inplace=True))
    return nn.Sequential(*layers)
