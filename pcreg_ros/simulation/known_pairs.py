"""Where training pairs come from: the simulator, ModelNet40, or a user's own clouds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from pcreg_ros.geometry.arrays import Points, Transform
from pcreg_ros.registration.cloud import Cloud
from pcreg_ros.registration.pair import Pair

Rng = np.random.Generator


@dataclass(frozen=True)
class KnownPair:
    """Two clouds and the true pose between them."""

    family: str
    source: Points
    target: Points
    T_target_source: Transform
    category: int = 0

    def prepared(self) -> Pair:
        return Pair.of(Cloud.clean(self.source), Cloud.clean(self.target))


@dataclass(frozen=True)
class Trial:
    """A pair as the engine is given it."""

    family: str
    source: Points
    target: Points
    T_target_source: Transform | None  # None if no pose is right
    guess: Transform | None = None


@dataclass(frozen=True)
class Source:
    """`draw` makes the pairs of one scene. If its second argument is true, training never sees that scene."""

    description: str
    draw: Callable[[Rng, bool], list[KnownPair]]

    def scenes(self, seed: int, split: str, held_out: bool = False) -> Iterator[tuple[Rng, list[KnownPair]]]:
        for scene in count():
            rng = scene_rng(seed, split, scene)
            yield rng, self.draw(rng, held_out)

    def independent_pairs(self, seed: int, split: str) -> Iterator[KnownPair]:
        """An endless held-out series with one pair a scene. Different splits share no scene."""
        for _, pairs in self.scenes(seed, split, held_out=True):
            yield from pairs[:1]


def scene_rng(seed: int, split: str, scene: int) -> Rng:
    return np.random.default_rng([seed, scene, *split.encode()])
