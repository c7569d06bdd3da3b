"""The small fitted functions of the verdict, which a weights file carries beside its network."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pcreg_ros.geometry.arrays import Floats


@dataclass(frozen=True)
class Layer:
    weight: Floats  # (outputs, inputs)
    bias: Floats


@dataclass(frozen=True)
class Perceptron:
    """Linear layers with a ReLU between each two, on named inputs."""

    inputs: tuple[str, ...]
    layers: tuple[Layer, ...]

    def __post_init__(self) -> None:
        width = len(self.inputs)
        for layer in self.layers:
            if layer.bias.ndim != 1 or layer.weight.shape != (len(layer.bias), width):
                raise ValueError("the layers of its verdict do not fit together")
            width = len(layer.bias)

    def __call__(self, features: Mapping[str, float]) -> Floats:
        values: Floats = np.array([features[name] for name in self.inputs])
        for layer in self.layers[:-1]:
            values = np.maximum(layer.weight @ values + layer.bias, 0)
        outputs: Floats = self.layers[-1].weight @ values + self.layers[-1].bias
        return outputs
