"""The default PRNet from end to end: two surfaces in, a few likely poses out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from torch import Tensor

from pcreg_ros.geometry.surface import Surface
from pcreg_ros.models.base import Model
from pcreg_ros.models.prnet import matching
from pcreg_ros.models.prnet.architecture import Architecture
from pcreg_ros.models.prnet.graph import Graph, Sample
from pcreg_ros.models.prnet.network import Batch, Network
from pcreg_ros.models.proposal import Proposal
from pcreg_ros.runtime.cuda_graph import GraphReplay
from pcreg_ros.runtime.workers import Workers

Item = TypeVar("Item")


@dataclass(frozen=True)
class _Embedding:
    """One cloud, part of the way through the network."""

    batch: Batch
    features: Tensor


class PRNet(Network, Model):
    name = "prnet"
    summary = "PRNet with rotation-invariant edges. It aligns overlapping scans of any size and orientation."
    architecture_type = Architecture
    runs_in_bfloat16 = True

    _replay: GraphReplay | None = None

    @property
    def surface_voxel(self) -> float:
        return self.architecture.surface_voxel * self.architecture.unit

    def begin(
        self, source: Surface, target: Surface, scale_m: float, workers: Workers
    ) -> Callable[[], Proposal]:
        samples = workers.map(
            lambda surface: Sample.of(surface, scale_m, self.architecture), (source, target)
        )
        solve: Callable[[], Sequence[Tensor]]
        if self.like.is_cuda:
            solve = partial(
                self._solve_on_gpu, workers.map(lambda pair: Graph.of(*pair), _each_with_the_other(samples))
            )
        else:
            source_keypoints, target_keypoints = self._keypoints(samples, workers)
            solve = partial(matching.solve, source_keypoints, target_keypoints, self.architecture.keypoints)

        def finish() -> Proposal:
            rotations, translations, source_ends, target_ends, weights = solve()
            matched, unit_m = weights > 0, samples[0].unit_m
            return Proposal.of(rotations, translations, source_ends[matched], target_ends[matched], unit_m)

        return finish

    def solve(self, *inputs: Tensor) -> Sequence[Tensor]:
        """The network and all three passes, for the fields of one pair's `Batch`.

        The embedding does not change when the source moves, so the passes share it.
        """
        batch = Batch(*inputs)
        descriptors, logits = self(batch)
        source, target = (matching.rank_keypoints(batch, descriptors, logits, side) for side in range(2))
        return matching.solve(source, target, self.architecture.keypoints)

    def _solve_on_gpu(self, graphs: list[Graph]) -> Sequence[Tensor]:
        inputs = list(vars(Batch.of(graphs, self.like)).values())
        self._replay = self._replay or GraphReplay(self.solve, inputs)
        return self._replay(*inputs)

    def _keypoints(self, samples: list[Sample], workers: Workers) -> list[matching.Keypoints]:
        """The network, with each cloud on its own worker."""

        def embed(pair: tuple[Sample, Sample]) -> _Embedding:
            batch = Batch.of([Graph.of(*pair)], self.like)
            return _Embedding(batch, self.embed(batch))

        def attend(stage: int, pair: tuple[_Embedding, _Embedding]) -> _Embedding:
            own, other = pair
            return _Embedding(own.batch, self.attend(own.batch, own.features, other.features, stage))

        def rank(own: _Embedding) -> matching.Keypoints:
            return matching.rank_keypoints(own.batch, *self.describe(own.features), 0)

        embeddings = workers.map(embed, _each_with_the_other(samples))
        for stage in range(1, len(self.stages)):
            embeddings = workers.map(partial(attend, stage), _each_with_the_other(embeddings))
        return workers.map(rank, embeddings)

    def keypoints_alone(self, surface: Surface, scale_m: float) -> matching.Keypoints:
        """With the cloud as its own partner, so that they can be kept and matched against any other."""
        sample = Sample.of(surface, scale_m, self.architecture)
        batch = Batch.of([Graph.of(sample, sample)], self.like)
        features = self.embed(batch)
        for stage in range(1, len(self.stages)):
            features = self.attend(batch, features, features, stage)
        return matching.rank_keypoints(batch, *self.describe(features), 0)

    def shape_code(self, surface: Surface, scale_m: float) -> Tensor:
        sample = Sample.of(surface, scale_m, self.architecture)
        batch = Batch.of([Graph.of(sample, sample)], self.like)
        return self.embed(batch)[batch.real].float().mean(0)

    def start_from(self, trained: Model) -> None:
        """A deeper network may start from a shallower one: its further layers begin by changing nothing."""
        if self.architecture.layers.startswith(trained.architecture.layers):
            for name, parameter in self.named_parameters():
                if name.startswith(("stages.", "attentions.")) and (
                    ".pool.out." in name or ".merge.2." in name
                ):
                    parameter.data.zero_()
            self.load_state_dict(self.state_dict() | trained.state_dict())
        else:
            super().start_from(trained)


def _each_with_the_other(pair: list[Item]) -> list[tuple[Item, Item]]:
    source, target = pair
    return [(source, target), (target, source)]
