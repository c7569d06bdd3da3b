"""The small fitted functions of the verdict, which a weights file carries beside its network."""

from collections.abc import Mapping, Sequence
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

    def __call__(self, rows: Sequence[Mapping[str, float]]) -> Floats:
        """One number for each row of features."""
        values: Floats = np.array([[row[name] for name in self.inputs] for row in rows])
        for layer in self.layers[:-1]:
            values = np.maximum(values @ layer.weight.T + layer.bias, 0)
        outputs: Floats = values @ self.layers[-1].weight[0] + self.layers[-1].bias[0]
        return outputs


@dataclass(frozen=True)
class VerdictWeights:
    fit: Perceptron  # the log odds that a hypothesis is right, by itself
    duel: Perceptron  # the same, against one rival
    spread: Perceptron  # the logarithm of the factor on ICP's own covariance
    notes: tuple[str, ...] = ()  # how they were fitted

    @property
    def perceptrons(self) -> dict[str, Perceptron]:
        return {"fit": self.fit, "duel": self.duel, "spread": self.spread}
