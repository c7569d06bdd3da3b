"""ModelNet40 (Wu and others, Princeton), and the protocols that make pairs of its shapes."""

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation
from tqdm import tqdm

from pcreg_ros.geometry.arrays import Floats, Indices, Points
from pcreg_ros.geometry.transforms import apply, rigid
from pcreg_ros.io.files import meshes
from pcreg_ros.simulation.known_pairs import KnownPair, Rng, Source

TERMS = "ModelNet40 (Wu and others, Princeton), which is for academic research only"
PROTOCOLS = ("paper", "independent", "whole")
POINTS = 1024
KEPT_SHARE = 0.75
MAX_ANGLE_DEG, MAX_SHIFT = 45, 0.5
NOISE, MAX_NOISE = 0.01, 0.05
PROBE_DISTANCE = 500
SEEN_CATEGORIES = 20
VALIDATION_STRIDE = 20  # every twentieth training shape is kept for choosing checkpoints


@dataclass(frozen=True)
class Shapes:
    points: Floats  # (shapes, POINTS, 3), in the unit sphere
    labels: Indices


def load(folder: Path, split: str) -> Shapes:
    """`split` is train or test, from <split>.npz, the usual HDF5 files, or <category>/<split>/*.off."""
    if (packed := folder / f"{split}.npz").is_file():
        with np.load(packed) as arrays:
            return Shapes(arrays["points_x512"].astype(np.float32) / 512, arrays["labels"].astype(int))
    if tables := sorted(folder.glob(f"*{split}*.h5")):
        import h5py

        parts = []
        for table in tables:
            with h5py.File(table) as file:
                parts.append(
                    (file["data"][:, :POINTS].astype(np.float32), file["label"][:].ravel().astype(int))
                )
        return Shapes(*(np.concatenate(column) for column in zip(*parts, strict=True)))
    if files := sorted(folder.glob(f"*/{split}/*.off")):
        categories = sorted(
            path.name for path in folder.iterdir() if path.is_dir() and any(path.glob("*/*.off"))
        )
        points = np.stack([_read_off(file) for file in tqdm(files, disable=None)])
        return Shapes(points, np.array([categories.index(file.parents[1].name) for file in files]))
    raise ValueError(f"{folder}: no {split}.npz, *{split}*.h5 or <category>/{split}/*.off in it")


def _read_off(path: Path) -> Points:
    with tempfile.TemporaryDirectory() as folder:
        # Many of ModelNet's files run the counts into the first line.
        mended = Path(folder, path.name)
        mended.write_bytes(re.sub(rb"\AOFF(?=\d)", b"OFF\n", path.read_bytes()))
        try:
            points = meshes.read(mended, POINTS).xyz
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error
    points = points - points.mean(0)
    unit: Points = (points / np.linalg.norm(points, axis=1).max()).astype(np.float32)
    return unit


def make_pair(rng: Rng, shape: Points, protocol: str, noisy: bool, category: int = 0) -> KnownPair:
    """paper: the same points, moved, and cropped around one shared probe.
    independent: disjoint points, each cloud cropped from a direction of its own.
    whole: the same points, moved, and not cropped.
    """
    if protocol not in PROTOCOLS:
        raise ValueError(f"the protocol must be one of {', '.join(PROTOCOLS)}, not {protocol!r}")
    turn = Rotation.from_euler("zyx", rng.uniform(0, MAX_ANGLE_DEG, 3), degrees=True)
    T = rigid(turn.as_matrix(), rng.uniform(-MAX_SHIFT, MAX_SHIFT, 3))
    source, target = (
        np.array_split(rng.permutation(shape), 2) if protocol == "independent" else (shape, shape)
    )
    shared_probe = rng.random(3) + PROBE_DISTANCE * rng.choice([-1, 1])
    clouds = []
    for points in (source, apply(T, target)):
        points = points + noisy * rng.normal(0, NOISE, points.shape).clip(-MAX_NOISE, MAX_NOISE)
        probe = shared_probe if protocol == "paper" else PROBE_DISTANCE * rng.normal(size=3)
        kept = len(points) if protocol == "whole" else round(KEPT_SHARE * len(points))
        nearest = np.argsort(np.linalg.norm(points - probe, axis=1))[:kept]
        clouds.append(points[rng.permutation(nearest)].astype(np.float32))
    return KnownPair(protocol, clouds[0], clouds[1], T, category)


def training_source(folder: Path, protocol: str, noisy_share: float, categories: int) -> Source:
    """Pairs from the training split's first `categories` categories."""
    shapes = load(folder, "train")
    usable = np.flatnonzero(shapes.labels < categories)
    training, validation = np.delete(usable, np.s_[::VALIDATION_STRIDE]), usable[::VALIDATION_STRIDE]
    if not len(training):
        raise ValueError(f"{folder}: too few training shapes")

    def draw(rng: Rng, held_out: bool) -> list[KnownPair]:
        number = rng.choice(validation if held_out else training)
        return [
            make_pair(
                rng, shapes.points[number], protocol, rng.random() < noisy_share, int(shapes.labels[number])
            )
        ]

    return Source(TERMS, draw)
