"""The networks and their passes alone, on the GPU if there is one: python -m benchmarks.network"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import cast

import torch

from benchmarks.report import median_ms, table
from pcreg_ros import Registrar
from pcreg_ros.models import weights
from pcreg_ros.models.prnet.graph import Graph
from pcreg_ros.models.prnet.model import PRNet
from pcreg_ros.models.prnet.network import Batch
from pcreg_ros.registration.cloud import Cloud, example_cloud
from pcreg_ros.registration.pair import Pair
from pcreg_ros.runtime.cuda_graph import GraphReplay

REPEATS = 20


@torch.inference_mode()
def main() -> None:
    registrar = Registrar()
    default, device = cast(PRNet, registrar.model), registrar.device
    pair = Pair.of(Cloud.clean(example_cloud(0)), Cloud.clean(example_cloud(1)))
    graphs = Graph.pair(*pair.voxelised(default.surface_voxel), pair.scale_m, default.architecture)
    inputs = list(vars(Batch.of(graphs, default.like)).values())
    solve = GraphReplay(default.solve, inputs) if device.type == "cuda" else default.solve
    paper = weights.build("prnet-paper", {}).eval().to(device)
    clouds = torch.rand(2, 1, paper.architecture.points, 3, device=device)

    def until_the_pose_is_back(run: Callable[[], Sequence[torch.Tensor]]) -> float:
        return median_ms(lambda: run()[0].cpu(), REPEATS)

    runs = {"prnet": partial(solve, *inputs), "prnet-paper, 512 wide, eager": partial(paper, *clouds)}
    table([f"Network on {device}", "ms"], ([name, until_the_pose_is_back(run)] for name, run in runs.items()))


if __name__ == "__main__":
    main()
