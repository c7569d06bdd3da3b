"""Short training runs with and without a part: python -m benchmarks.ablations [STUDY]..."""

import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from benchmarks.protocol import data_folder, real_cases
from benchmarks.report import table
from pcreg_ros import Registrar, Settings
from pcreg_ros.cli import app
from pcreg_ros.evaluation import protocols
from pcreg_ros.geometry.arrays import Points, Transform
from pcreg_ros.geometry.transforms import apply
from pcreg_ros.learning import modelnet
from pcreg_ros.learning.objectives.pcrnet import like_a_scan
from pcreg_ros.learning.recipe import Recipe
from pcreg_ros.learning.training import Machine, train
from pcreg_ros.models import weights

SHAPES = 200
DEFAULT_VARIANTS = {
    "As shipped": (),
    "Keypoints by feature norm": ("keypoint_choice=norm",),
    "Plus the motion loss, soft matching": ("pose_weight=1", "matching=soft"),
    "Plus the motion loss, Gumbel sampling": ("pose_weight=1",),
    "Plus the motion loss, Gumbel sampling and the temperature head": ("pose_weight=1", "temperature=0"),
}
TUNED_SET, TUNED_CLOUDS = "3dmatch_home1", 16


def trained(folder: Path, recipe: Recipe) -> str:
    return str(
        train(Path(tempfile.mkdtemp(dir=folder)), recipe, Machine("auto", 1, recipe.steps, lambda _: None))
    )


def shape_errors(model: str, protocol: str, scanned: bool = False) -> protocols.Row:
    registrar = Registrar(Settings(model=model, polish=False, attempts=1))
    torch.manual_seed(0)

    def method(source: Points, target: Points) -> Transform:
        source = like_a_scan(torch.from_numpy(source)).numpy() if scanned else source
        return registrar.register(source, target).T_target_source

    return next(
        protocols.evaluate(method, modelnet.load(data_folder() / "modelnet40", "test"), protocol, SHAPES)
    )


def default(folder: Path) -> Iterator[list[object]]:
    yield ["Default model, 400 steps", "Validation recall", "Precision"]
    for name, settings in DEFAULT_VARIANTS.items():
        (run,) = weights.load(trained(folder, Recipe(400, 0, 4, 3e-3, 300, set=settings))).runs
        yield [name, f"{run.validation_recall:.1%}", f"{run.validation_precision:.1%}"]


def paper(folder: Path) -> Iterator[list[object]]:
    yield ["prnet-paper, 200 steps", "MAE(R), deg", "Within 5 deg"]
    recipe = Recipe(200, 0, 8, 3e-3, 10, model="prnet-paper", data=data_folder() / "modelnet40")
    for name, weight in (("The paper's loss", 0), ("Plus the match loss", 1)):
        settings = ("width=64", "points=256", "keypoints=170", "neighbours=12", f"match_weight={weight}")
        row = shape_errors(trained(folder, replace(recipe, set=settings)), "paper")
        yield [name, row.rotation.mae, f"{row.within_5_deg:.1%}"]


def adversary(folder: Path) -> Iterator[list[object]]:
    yield [
        "pcrnet, 400 steps on clean shapes",
        "Within 5 deg, clean",
        "Within 5 deg, noisy scan against clean CAD",
    ]
    recipe = Recipe(400, 0, 32, 1e-3, 10, model="pcrnet", data=data_folder() / "modelnet40")
    for name, weight in (("Plain", 0), ("Adv", 0.01)):
        settings = ("points=256", "protocol=whole", "noisy_share=0", f"adversary_weight={weight}")
        model = trained(folder, replace(recipe, set=settings))
        yield [
            name,
            *(f"{shape_errors(model, 'whole', scanned).within_5_deg:.1%}" for scanned in (False, True)),
        ]


def finetune(folder: Path) -> Iterator[list[object]]:
    """Tune on the first clouds of one home, and test on the pairs that use none of them."""
    files = [
        data_folder() / "scans" / TUNED_SET / f"cloud_bin_{number}.npy" for number in range(TUNED_CLOUDS)
    ]
    files = [file for file in files if file.exists()]
    tuned = folder / "tuned.safetensors"
    app(["finetune", *map(str, files), "--output", str(tuned)], standalone_mode=False)
    cases = [case for case in real_cases(TUNED_SET) if not case.files & set(files)]
    yield [f"{len(cases)} unseen pairs", "Solved", "Accepted", "Matches within 0.1 m"]
    for name, model in (("Shipped", "prnet"), ("Fine-tuned", str(tuned)))[: 1 + tuned.exists()]:
        registrar, rows = Registrar(Settings(model=model)), []
        for case in cases:
            result = registrar.register(case.source, case.target)
            gaps_m = np.linalg.norm(
                apply(case.T_target_source, result.matches[:, 0]) - result.matches[:, 1], axis=1
            )
            rows.append((case.error(result.T_target_source) <= 1, result.accepted, (gaps_m < 0.1).mean()))
        yield [name, *np.sum(rows, 0)[:2].astype(int), f"{np.mean(rows, 0)[2]:.1%}"]


if __name__ == "__main__":
    studies = {study.__name__: study for study in (default, paper, adversary, finetune)}
    for chosen in sys.argv[1:] or studies:
        with tempfile.TemporaryDirectory() as scratch:
            lines = studies[chosen](Path(scratch))
            table(next(lines), lines)
