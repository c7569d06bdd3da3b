"""The real pairs on each device and precision, with their stage times: python -m benchmarks.devices"""

from collections.abc import Sequence

import numpy as np
import torch

from benchmarks.protocol import Case, real_cases
from benchmarks.report import table
from pcreg_ros import Registrar, Settings

STAGES = ("prepare", "network", "polish", "verify", "total")


def registrars() -> dict[str, Registrar]:
    chosen = [
        Registrar(Settings(device=name))
        for name in ("cuda", "cpu")
        if name == "cpu" or torch.cuda.is_available()
    ]
    if chosen[-1].model.like.dtype != torch.float32:  # most robots' processors lack bfloat16
        chosen.append(Registrar(Settings(device="cpu")))
        chosen[-1].model.float()
    return {f"{one.device.type}, {str(one.model.like.dtype).removeprefix('torch.')}": one for one in chosen}


def row(name: str, registrar: Registrar, cases: Sequence[Case]) -> list[object]:
    registrar.warm_up()
    results = [registrar.register(case.source, case.target) for case in cases]
    errors = np.array(
        [case.error(result.T_target_source) for case, result in zip(cases, results, strict=True)]
    )
    accepted = np.array([result.accepted for result in results])
    stages_ms = 1e3 * np.median([[result.timings[stage] for stage in STAGES] for result in results], 0)
    return [name, np.count_nonzero(errors[accepted] <= 1), np.count_nonzero(errors[accepted] > 2), *stages_ms]


if __name__ == "__main__":
    pairs = list(real_cases())
    table(
        [f"{len(pairs)} pairs", "Accepted and right", "Wrong", *(f"{stage}, ms" for stage in STAGES)],
        (row(name, registrar, pairs) for name, registrar in registrars().items()),
    )
