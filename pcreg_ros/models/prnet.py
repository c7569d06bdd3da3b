"""The default PRNet from end to end: two surfaces in, a few likely poses out."""

from torch import Tensor

from pcreg_ros.geometry.surface import Surface
from pcreg_ros.models import matching
from pcreg_ros.models.graph import Graph, Sample
from pcreg_ros.models.lanes import Lanes
from pcreg_ros.models.model import Model, Surfaces
from pcreg_ros.models.network import Architecture, Batch, Network
from pcreg_ros.models.proposal import Proposal


class PRNet(Network, Model):
    name = "prnet"
    summary = "PRNet with rotation-invariant edges. It aligns overlapping scans of any size and orientation."
    architecture_type = Architecture
    runs_in_bfloat16 = True

    def propose(self, surface: Surfaces, scale_m: float, lanes: Lanes) -> Proposal:
        """The embedding does not change when the source moves, so all three passes share it."""
        samples = lanes.both(lambda side: Sample.of(surface(side), scale_m))

        def embed(side: int) -> tuple[Batch, Tensor]:
            batch = Batch.of([Graph.of(samples[side], samples[1 - side], scale_m)], self.like)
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

    def shape_code(self, surface: Surface, scale_m: float) -> Tensor:
        sample = Sample.of(surface, scale_m)
        batch = Batch.of([Graph.of(sample, sample, scale_m)], self.like)
        return self.embed(batch)[batch.real].float().mean(0)
