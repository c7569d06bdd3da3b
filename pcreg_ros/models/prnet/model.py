"""The default PRNet from end to end: two surfaces in, a few likely poses out."""

from collections.abc import Callable, Sequence

from torch import Tensor

from pcreg_ros.geometry.surface import Surface
from pcreg_ros.models.base import Model, Surfaces
from pcreg_ros.models.prnet import matching
from pcreg_ros.models.prnet.graph import Graph, Sample
from pcreg_ros.models.prnet.network import Architecture, Batch, Network
from pcreg_ros.models.proposal import Proposal
from pcreg_ros.runtime.cuda_graph import GraphReplay
from pcreg_ros.runtime.workers import Workers


class PRNet(Network, Model):
    name = "prnet"
    summary = "PRNet with rotation-invariant edges. It aligns overlapping scans of any size and orientation."
    architecture_type = Architecture
    runs_in_bfloat16 = True

    _replay: GraphReplay | None = None

    def propose(self, surface: Surfaces, scale_m: float, workers: Workers) -> Proposal:
        samples = workers.both(lambda side: Sample.of(surface(side), scale_m))

        def graph(side: int) -> Graph:
            return Graph.of(samples[side], samples[1 - side], scale_m)

        if self.like.is_cuda:
            graphs = workers.both(graph)
            solution = workers.run(lambda: self._solve_on_gpu(Batch.of(graphs, self.like)))
        else:
            solution = self._solve_side_by_side(lambda side: Batch.of([graph(side)], self.like), workers)
        rotations, translations, source, target, weights = solution
        return Proposal.of(rotations, translations, source[weights > 0], target[weights > 0], scale_m)

    def solve(self, *inputs: Tensor) -> Sequence[Tensor]:
        """The network and all three passes, for the fields of one pair's `Batch`.

        The embedding does not change when the source moves, so the passes share it.
        """
        batch = Batch(*inputs)
        descriptors, logits = self(batch)
        source, target = (matching.rank_keypoints(batch, descriptors, logits, side) for side in range(2))
        return matching.solve(source, target)

    def _solve_on_gpu(self, batch: Batch) -> Sequence[Tensor]:
        inputs = list(vars(batch).values())
        self._replay = self._replay or GraphReplay(self.solve, inputs)
        return self._replay(*inputs)

    def _solve_side_by_side(self, batch_of: Callable[[int], Batch], workers: Workers) -> Sequence[Tensor]:
        """`solve`, with each cloud's share of the work on its own worker."""

        def embed(side: int) -> tuple[Batch, Tensor]:
            batch = batch_of(side)
            return batch, self.embed(batch)

        def keypoints(side: int) -> matching.Keypoints:
            (batch, features), (_, other_features) = embedded[side], embedded[1 - side]
            return matching.rank_keypoints(batch, *self.describe(batch, features, other_features), 0)

        embedded = workers.both(embed)
        source, target = workers.both(keypoints)
        return workers.run(lambda: matching.solve(source, target))

    def shape_code(self, surface: Surface, scale_m: float) -> Tensor:
        sample = Sample.of(surface, scale_m)
        batch = Batch.of([Graph.of(sample, sample, scale_m)], self.like)
        return self.embed(batch)[batch.real].float().mean(0)
