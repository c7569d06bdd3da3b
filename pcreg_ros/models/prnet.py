"""The default PRNet from end to end: two surfaces in, a few likely poses out."""

from collections.abc import Callable

from torch import Tensor

from pcreg_ros.geometry.surface import Surface
from pcreg_ros.models import matching
from pcreg_ros.models.graph import Graph, Sample
from pcreg_ros.models.lanes import Lanes
from pcreg_ros.models.network import Batch, Network
from pcreg_ros.models.proposal import Proposal


class PRNet(Network):
    def propose(self, surface: Callable[[int], Surface], scale_m: float, lanes: Lanes) -> Proposal:
        """`surface(0)` is the source and `surface(1)` the target, each built on its own lane.

        The embedding does not change when the source moves, so all three passes share it.
        """
        samples = lanes.both(lambda side: Sample.of(surface(side), scale_m))

        def embed(side: int) -> tuple[Batch, Tensor]:
            batch = Batch.of([Graph.of(samples[side], samples[1 - side], scale_m)], next(self.parameters()))
            return batch, self.embed(batch)

        def keypoints(side: int) -> matching.Keypoints:
            (batch, features), (_, other_features) = embedded[side], embedded[1 - side]
            descriptors, logits = self.describe(batch, features, other_features)
            return matching.select_keypoints(batch.points[0], descriptors[0], logits[0], batch.real[0])

        embedded = lanes.both(embed)
        source, target = lanes.both(keypoints)
        rotations, translations, matches = lanes.run(lambda: matching.solve(source, target))
        real = matches.weights > 0
        return Proposal.of(rotations, translations, matches.source[real], matches.target[real], scale_m)
