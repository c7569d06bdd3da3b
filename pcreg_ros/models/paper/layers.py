"""The published model's layers. Features are (clouds, points, width)."""

import torch
from torch import Tensor, nn

from pcreg_ros.models.layers import PointNorm, gather_neighbours


class DynamicEdgeConv(nn.Module):
    """DGCNN's EdgeConv: each point's neighbours are its nearest in feature space."""

    def __init__(self, inputs: int, outputs: int, neighbours: int) -> None:
        super().__init__()
        self.neighbours = neighbours
        self.centre = nn.Linear(inputs, outputs, bias=False)
        self.offset = nn.Linear(inputs, outputs, bias=False)
        self.activation = nn.Sequential(PointNorm(outputs), nn.LeakyReLU(0.2, inplace=True))

    def forward(self, features: Tensor) -> Tensor:
        with torch.no_grad(), torch.autocast(features.device.type, enabled=False):
            plain = features.float()
            closeness = torch.baddbmm(-plain.square().sum(-1)[:, None] / 2, plain, plain.mT)
            neighbours = closeness.topk(self.neighbours, sorted=False).indices
        # The centre's term and the activation are the same for every edge, so the maximum comes first.
        offsets = self.offset(features)
        pooled = gather_neighbours(offsets, neighbours).max(-2).values - offsets
        activated: Tensor = self.activation(pooled + self.centre(features))
        return activated
