"""The papers' measurements on ModelNet40's test set."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from tqdm import tqdm

from pcreg_ros.geometry.arrays import Floats, Points, Transform
from pcreg_ros.geometry.transforms import apply, pose_error
from pcreg_ros.geometry.voxels import spread_indices
from pcreg_ros.learning import modelnet
from pcreg_ros.models.base import Model
from pcreg_ros.registration.cloud import Cloud
from pcreg_ros.runtime.workers import Workers

Method = Callable[[Points, Points], Transform]

CLOSE_DEG = 5.0


@dataclass(frozen=True)
class Errors:
    mse: float
    rmse: float
    mae: float
    r2: float

    @classmethod
    def of(cls, found: Floats, true: Floats) -> "Errors":
        squares = np.square(found - true)
        r2 = 1 - squares.mean(0) / np.maximum(true.var(0), 1e-12)
        return cls(
            float(squares.mean()),
            float(squares.mean() ** 0.5),
            float(np.abs(found - true).mean()),
            float(r2.mean()),
        )


@dataclass(frozen=True)
class Row:
    condition: str
    pairs: int
    rotation: Errors  # of the zyx Euler angles, in degrees
    translation: Errors
    geodesic_deg: float
    point_distance: float
    within_5_deg: float


def evaluate(method: Method, shapes: modelnet.Shapes, protocol: str, limit: int) -> Iterator[Row]:
    """Unseen shapes, those of them in unseen categories, and the same shapes with noise."""
    numbers = spread_indices(len(shapes.labels), limit)
    for noisy in (False, True):
        found, true, distances = [], [], []
        for number in tqdm(numbers, disable=None, leave=False):
            pair = modelnet.make_pair(np.random.default_rng(number), shapes.points[number], protocol, noisy)
            found.append(method(pair.source, pair.target))
            true.append(pair.T_target_source)
            distances.append(
                np.linalg.norm(apply(found[-1], pair.source) - apply(true[-1], pair.source), axis=1).mean()
            )
        results = np.array(found), np.array(true), np.array(distances)
        yield _row("noise" if noisy else "unseen shapes", *results)
        unseen = shapes.labels[numbers] >= modelnet.SEEN_CATEGORIES
        if unseen.any() and not noisy:
            yield _row("unseen categories", *(column[unseen] for column in results))


def _row(condition: str, found: Floats, true: Floats, distances: Floats) -> Row:
    angles = (Rotation.from_matrix(T[:, :3, :3]).as_euler("zyx", degrees=True) for T in (found, true))
    geodesic_deg = np.array([pose_error(a, b)[0] for a, b in zip(found, true, strict=True)])
    return Row(
        condition,
        len(found),
        Errors.of(*angles),
        Errors.of(found[:, :3, 3], true[:, :3, 3]),
        float(geodesic_deg.mean()),
        float(distances.mean()),
        float((geodesic_deg <= CLOSE_DEG).mean()),
    )


def transfer_accuracy(model: Model, folder: Path, limit: int) -> float:
    """How well a linear SVM on the model's frozen features classifies the test shapes."""
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import LinearSVC

    def code(points: Points) -> Floats:
        cloud = Cloud.clean(points)
        surface = cloud.voxelised(cloud.scale_m, model.surface_voxel)
        return Workers().run(
            lambda: model.shape_code(surface, cloud.scale_m).to("cpu", torch.float32).numpy()
        )

    def codes(split: str, count: int) -> tuple[Floats, Floats]:
        shapes = modelnet.load(folder, split)
        numbers = spread_indices(len(shapes.labels), count)
        found = [code(shapes.points[number]) for number in tqdm(numbers, disable=None, leave=False)]
        return np.stack(found), shapes.labels[numbers].astype(float)

    classifier = make_pipeline(StandardScaler(), LinearSVC(C=0.1, dual=False)).fit(*codes("train", 4 * limit))
    return float(classifier.score(*codes("test", limit)))
