"""pcreg evaluate"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from pcreg_ros.cli.common import Device

if TYPE_CHECKING:
    from pcreg_ros.evaluation.protocols import Method, Row

BASELINES = ("icp", "fgr")
HEADER = (
    f"{'protocol':12}{'method':22}{'condition':18}"
    + "".join(f"{f'{name}({part})':>10}" for part in "Rt" for name in ("MSE", "RMSE", "MAE", "R2"))
    + f"{'geodesic':>10}{'distance':>10}{'<5 deg':>8}"
)


def evaluate(
    data: Annotated[Path, Argument(help="ModelNet40's folder: OFF files, HDF5 files, or test.npz.")],
    model: Annotated[
        list[str] | None, Option(help="A model's name, a weights file, icp or fgr. Repeatable.")
    ] = None,
    protocol: Annotated[list[str] | None, Option(help="paper, independent or whole. Repeatable.")] = None,
    polish: Annotated[bool | None, Option(help="Only with, or only without, the polish.")] = None,
    svm: Annotated[
        bool, Option(help="Also classify the shapes by a linear SVM on each model's features.")
    ] = True,
    limit: Annotated[int, Option(min=2, help="Use at most this many test shapes, evenly spread.")] = 100_000,
    device: Device = "auto",
    as_json: Annotated[bool, Option("--json", help="Print one JSON object for each row.")] = False,
) -> None:
    """Measure on ModelNet40. By default: prnet, icp and fgr, under the paper and independent protocols."""
    from pcreg_ros.evaluation import protocols
    from pcreg_ros.learning import modelnet
    from pcreg_ros.models import weights

    names, shapes = model or ["prnet", *BASELINES], modelnet.load(data, "test")
    methods = {label: method for name in names for label, method in _methods(name, polish, device).items()}
    if not as_json:
        print(HEADER)
    for chosen in protocol or ("paper", "independent"):
        for label, method in methods.items():
            for row in protocols.evaluate(method, shapes, chosen, limit):
                line = f"{chosen:12}{label:22}{_cells(row)}"
                print(
                    json.dumps({"protocol": chosen, "method": label, **asdict(row)}) if as_json else line,
                    flush=True,
                )
    for name in (name for name in names if svm and name not in BASELINES):
        accuracy = protocols.transfer_accuracy(weights.load(name).model, data, limit)
        line = f"linear SVM on the features of {name}: {accuracy:.1%}"
        print(json.dumps({"method": name, "svm_accuracy": accuracy}) if as_json else line)


def _methods(name: str, polish: bool | None, device: str) -> dict[str, "Method"]:
    from pcreg_ros import Registrar, Settings

    if name in BASELINES:
        from pcreg_ros.evaluation import baselines

        return {name: baselines.icp if name == "icp" else baselines.fgr}

    def method(polished: bool) -> "Method":
        registrar = Registrar(Settings(model=name, polish=polished, device=device))
        return lambda source, target: registrar.register(source, target).T_target_source

    labels = {name: False, f"{name} + polish": True}
    return {label: method(polished) for label, polished in labels.items() if polish in (None, polished)}


def _cells(row: "Row") -> str:
    numbers = (
        *vars(row.rotation).values(),
        *vars(row.translation).values(),
        row.geodesic_deg,
        row.point_distance,
    )
    return (
        f"{row.condition:18}" + "".join(f"{number:10.4g}" for number in numbers) + f"{row.within_5_deg:8.1%}"
    )
