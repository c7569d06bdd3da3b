"""What rig.launch.py tells its node. Each sensor has settings of its own, which parameters cannot hold."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

PLAN_OPTION = "--rig"


@dataclass(frozen=True)
class RigPlan:
    reference: str
    sources: dict[str, dict[str, Any]]  # the parameters of each topic
    folder: str
    end_file: str  # exists once the bag has ended
    stays: bool  # after that, for RViz

    def write(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self)), "utf-8")

    @classmethod
    def read(cls, path: Path) -> "RigPlan":
        return cls(**json.loads(path.read_bytes()))
