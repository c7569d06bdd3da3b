"""What decides the result of a training run."""

import shlex
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pcreg_ros.learning import modelnet
from pcreg_ros.learning.objectives.objective import Objective
from pcreg_ros.learning.objectives.paper import PaperObjective
from pcreg_ros.learning.objectives.pcrnet import PCRNetObjective
from pcreg_ros.learning.objectives.prnet import PRNetObjective
from pcreg_ros.models import weights
from pcreg_ros.options import check_names, option, options
from pcreg_ros.simulation.known_pairs import Source

OBJECTIVES: dict[str, Any] = {
    "prnet": PRNetObjective,
    "prnet-paper": PaperObjective,
    "pcrnet": PCRNetObjective,
}
WARM_UP_SHARE = 0.02
DECAY_SHARE = 0.7


@dataclass(frozen=True)
class ModelNetSettings:
    protocol: str = option("paper", "How pairs are made.", choices=modelnet.PROTOCOLS)
    noisy_share: float = option(0.5, "The share of pairs with noise.", high=1)
    categories: int = option(40, "Train on this many of the first categories.", low=1, high=40)


@dataclass(frozen=True)
class Recipe:
    """Each field is an option of `pcreg train`."""

    steps: int
    seed: int
    batch: int
    learning_rate: float
    validation_pairs: int
    init: str | None = None
    model: str | None = None
    data: Path | None = None
    set: tuple[str, ...] = ()

    @property
    def command(self) -> str:
        values = {
            **vars(self),
            "init": self.init and Path(self.init).name,
            "data": self.data and "MODELNET40",
        }
        words = ["pcreg", "train", "OUT"]
        for name, value in values.items():
            if name != "set" and value is not None:
                words += [f"--{name.replace('_', '-')}", str(value)]
        for entry in self.set:
            words += ["--set", entry]
        return shlex.join(words)

    def rate(self, step: int) -> float:
        done = (step + 0.5) / self.steps
        return self.learning_rate * min(done / WARM_UP_SHARE, 1, (1 - done) / DECAY_SHARE)

    def objective(self) -> tuple[Objective, weights.ModelFile]:
        """The model inside its objective, and the file that it starts from."""
        file = weights.load(self.init) if self.init else weights.untrained(self.model or "prnet")
        start = file.model
        if self.model not in (None, start.name):
            raise ValueError(f"{self.init} holds a {start.name}, not a {self.model}")
        kind = OBJECTIVES[start.name]
        known = options(start.architecture) | options(kind.settings_type) | options(ModelNetSettings)
        check_names((entry.partition("=")[0] for entry in self.set), known)
        model = weights.build(start.name, asdict(start.architecture) | self._given(start.architecture))
        if self.init:
            try:
                model.start_from(start)
            except RuntimeError as error:
                raise ValueError(
                    f"the weights of {self.init} do not fit the architecture that --set gives"
                ) from error
        return kind(model, kind.settings_type(**self._given(kind.settings_type))), file

    def source(self) -> Source:
        if self.data:
            return modelnet.training_source(
                self.data, **asdict(ModelNetSettings(**self._given(ModelNetSettings)))
            )
        if self._given(ModelNetSettings) or "task=classify" in self.set:
            raise ValueError(
                "--set protocol, noisy_share, categories and task=classify need ModelNet40 as --data"
            )
        from pcreg_ros.simulation.pairs import simulated

        return simulated()

    def _given(self, settings: Any) -> dict[str, Any]:
        known, entries = options(settings), (entry.partition("=") for entry in self.set)
        return {name: known[name].check(name, _value(text)) for name, _, text in entries if name in known}


def _value(text: str) -> Any:
    try:
        return int(text) if text.isdigit() else float(text)
    except ValueError:
        return text
