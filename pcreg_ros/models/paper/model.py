"""The layers of the PRNet paper (Wang and Solomon, 2019). DCP and its ablations are settings."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

from pcreg_ros.models.layers import perceptron
from pcreg_ros.models.paper.layers import DynamicEdgeConv
from pcreg_ros.models.sharp_matching import SharpMatcher, take
from pcreg_ros.models.unit_sphere import Step, UnitSphereModel
from pcreg_ros.options import check_fields, option

HEADS = 4


@dataclass(frozen=True)
class PaperArchitecture:
    width: int = option(512, "Of the embedding. The other widths are in proportion.", low=16, high=2048)
    points: int = option(768, "Sampled from each cloud.", low=32, high=4096)
    neighbours: int = option(20, "In each dynamic graph.", low=2, high=32)
    keypoints: int = option(512, "As many as there are points keeps them all.", low=8, high=4096)
    keypoint_choice: str = option("norm", "How keypoints are chosen.", choices=("norm", "random", "centre"))
    matching: str = option("gumbel", "soft is DCP's.", choices=("gumbel", "soft"))
    temperature: float = option(0.0, "0 predicts it for each pair.", high=100)
    passes: int = option(3, "Of cyclic refinement.", low=1, high=20)

    def __post_init__(self) -> None:
        check_fields(self)
        if self.width % 8:
            raise ValueError(f"width must be a multiple of 8, not {self.width}")


class PaperPRNet(UnitSphereModel):
    name = "prnet-paper"
    summary = (
        "The PRNet paper's layers, for partial views of an object up to 45 deg apart on each axis. "
        "The paper's own model has `width` 512, and no `match_weight` in its loss."
    )
    architecture_type = PaperArchitecture

    def __init__(self, architecture: PaperArchitecture) -> None:
        super().__init__()
        self.architecture = a = architecture
        widths = (3, *(max(a.width // share, min(a.width, 32)) for share in (8, 8, 4, 2)))
        self.convolutions = nn.ModuleList(DynamicEdgeConv(i, o, a.neighbours) for i, o in pairwise(widths))
        self.join = perceptron(sum(widths[1:]), a.width)
        block = {"dim_feedforward": 2 * a.width, "dropout": 0.0, "batch_first": True, "norm_first": True}
        self.encoder = nn.TransformerEncoderLayer(a.width, HEADS, **block)  # type: ignore[arg-type]
        self.decoder = nn.TransformerDecoderLayer(a.width, HEADS, **block)  # type: ignore[arg-type]
        self.encoder_norm, self.decoder_norm = nn.LayerNorm(a.width), nn.LayerNorm(a.width)
        self.matcher = SharpMatcher(a.width, a.matching, a.temperature)

    def encode(self, points: Tensor) -> Tensor:
        layers = [points]
        for convolution in self.convolutions:
            layers.append(convolution(layers[-1]))
        features: Tensor = self.join(torch.cat(layers[1:], -1))
        return features

    def step(self, source: Tensor, target: Tensor, source_features: Tensor, target_features: Tensor) -> Step:
        own = torch.cat([source_features, target_features])
        other = torch.cat([target_features, source_features])
        context = self.decoder_norm(self.decoder(own, self.encoder_norm(self.encoder(other))))
        source_features, target_features = (own + context).chunk(2)
        return self.align(source, target, source_features, target_features)

    def align(self, source: Tensor, target: Tensor, source_features: Tensor, target_features: Tensor) -> Step:
        """Choose keypoints, match them and fit a motion."""
        source, source_keys = self._keypoints(source, source_features)
        target, target_keys = self._keypoints(target, target_features)
        temperature = self.matcher.temperatures(source_keys, target_keys)
        motion, partners = self.matcher(source, target, similarity(source_keys, target_keys), temperature)
        return Step(motion, (source, partners), (source_features, target_features))

    def _keypoints(self, points: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        choice, count = self.architecture.keypoint_choice, points.shape[1]
        if choice == "norm":
            merit = features.float().norm(dim=-1)
        elif choice == "centre":
            merit = -(points - points.mean(1, keepdim=True)).norm(dim=-1)
        else:  # the same draw every time, so that inference stays deterministic
            draw = torch.rand(count, generator=torch.Generator().manual_seed(0))
            merit = draw.to(points).expand(len(points), -1)
        chosen = merit.topk(min(self.architecture.keypoints, count)).indices
        return take(points, chosen), take(features, chosen)


def similarity(source_features: Tensor, target_features: Tensor) -> Tensor:
    logits: Tensor = source_features @ target_features.mT / source_features.shape[-1] ** 0.5
    return logits
