"""What two rules are worth on ModelNet40: python -m benchmarks.modelnet_rules FOLDER [SHAPES]"""

import sys
from pathlib import Path
from unittest.mock import patch

from benchmarks.report import table
from pcreg_ros import Registrar, Settings
from pcreg_ros.evaluation.protocols import evaluate
from pcreg_ros.learning import modelnet
from pcreg_ros.models.prnet import matching
from pcreg_ros.registration.verify import verdict

NO_TIES, NO_TWINS = 1e-9, 1e30
RULES = {
    "As shipped": (verdict.TIE_LOG_ODDS, matching.TWIN_WIDTH),
    "Without the least turn": (NO_TIES, matching.TWIN_WIDTH),
    "Without the weight for twins": (verdict.TIE_LOG_ODDS, NO_TWINS),
    "Without both": (NO_TIES, NO_TWINS),
}


def main(folder: str, limit: str = "600") -> None:
    shapes, registrar = modelnet.load(Path(folder), "test"), Registrar(Settings(polish=False))

    def row(name: str, tie_log_odds: float, twin_width: float) -> list[object]:
        with (
            patch.object(verdict, "TIE_LOG_ODDS", tie_log_odds),
            patch.object(matching, "TWIN_WIDTH", twin_width),
        ):
            rows = evaluate(
                lambda *pair: registrar.register(*pair).T_target_source, shapes, "paper", int(limit)
            )
            return [
                name,
                *(f"{r.rotation.rmse:.3g} / {r.rotation.mae:.2g} / {r.translation.rmse:.2g}" for r in rows),
            ]

    headings = [f"`prnet`, {limit} shapes", "Unseen shapes", "Unseen categories", "Noise"]
    table(headings, (row(name, *values) for name, values in RULES.items()))


if __name__ == "__main__":
    main(*sys.argv[1:])
