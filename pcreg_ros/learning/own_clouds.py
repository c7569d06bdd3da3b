"""Training pairs made from a user's clouds, with no labels."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from pcreg_ros.geometry.arrays import Points
from pcreg_ros.geometry.transforms import apply, rigid
from pcreg_ros.geometry.voxels import spread_indices, thin
from pcreg_ros.io import files
from pcreg_ros.io.bags.reader import Bag, is_bag
from pcreg_ros.io.messages import read_cloud
from pcreg_ros.io.names import number_order
from pcreg_ros.learning.modelnet import MAX_ANGLE_DEG
from pcreg_ros.registration.cloud import Cloud
from pcreg_ros.simulation.known_pairs import KnownPair, Rng, Source

MAX_CLOUDS = 200
MAX_POINTS = 60_000
MIN_POINTS = 1000
HELD_BACK_SHARE = 0.25
NOISE = 0.06  # at most, in scales


def read_clouds(paths: Sequence[Path], topics: Sequence[str]) -> list[list[Cloud]]:
    """The usable clouds of each bag topic, and of all the files together."""
    listed = [file for path in paths for file in _cloud_files(path)]
    groups = [[_kept(files.read_file(listed[i]).xyz) for i in spread_indices(len(listed), MAX_CLOUDS)]]
    for path in (path for path in paths if not _cloud_files(path)):
        with Bag(path) as bag:
            names = [bag.cloud_topic(name) for name in topics or bag.cloud_topics]
            groups += [list(_bag_clouds(bag, name, max(MAX_CLOUDS // len(names), 2))) for name in names]
            bag.check_whole()
    usable = [
        [cloud for cloud in group if len(cloud.points) >= MIN_POINTS and cloud.scale_m] for group in groups
    ]
    if sum(len(group) for group in usable if len(group) > 1) < 2:
        raise ValueError(
            f"fine-tuning needs two or more clouds of {MIN_POINTS} points, so that one can be held back"
        )
    return [group for group in usable if len(group) > 1]


def _cloud_files(path: Path) -> list[Path]:
    """In the order of their numbers. A bag has none."""
    if not path.is_dir():
        return [path] if path.suffix.lower() in files.READERS else []
    return [] if is_bag(path) else sorted(files.cloud_files(path), key=lambda file: number_order(file.name))


def _bag_clouds(bag: Bag, topic: str, most: int) -> Iterator[Cloud]:
    stride = max(math.ceil(bag.count(topic) / most), 1)
    for record in islice(bag.records([topic]), 0, None, stride):
        yield _kept(read_cloud(record.message()).xyz)


def _kept(points: Points) -> Cloud:
    cloud = Cloud.clean(points)
    return Cloud(thin(cloud.points, MAX_POINTS), cloud.centre_m)


def own_source(groups: list[list[Cloud]], any_rotation: bool) -> Source:
    """The last clouds of each group are held back, since neighbours in a recording look alike."""
    cuts = [len(group) - max(round(HELD_BACK_SHARE * len(group)), 1) for group in groups]
    training = [cloud for group, cut in zip(groups, cuts, strict=True) for cloud in group[:cut]]
    held_back = [cloud for group, cut in zip(groups, cuts, strict=True) for cloud in group[cut:]]

    def draw(rng: Rng, held_out: bool) -> list[KnownPair]:
        clouds = held_back if held_out else training
        cloud = clouds[rng.integers(len(clouds))]
        source, target = (
            _view(rng, half, cloud.scale_m) for half in np.array_split(rng.permutation(cloud.points), 2)
        )
        angles_deg = rng.uniform(0, MAX_ANGLE_DEG, 3)
        turn = (
            Rotation.from_quat(rng.normal(size=4))
            if any_rotation
            else Rotation.from_euler("zyx", angles_deg, degrees=True)
        )
        T = rigid(turn.as_matrix(), rng.normal(0, cloud.scale_m, 3))
        return [KnownPair("own", source, apply(T, target), T)]

    return Source(f"{len(training)} of the user's own clouds", draw)


def _view(rng: Rng, points: Points, scale_m: float) -> Points:
    """As if from elsewhere: cut from a side, thinner far from a random place, with shadows and noise."""
    along = points @ rng.normal(size=3).astype(np.float32)
    points = points[along <= np.quantile(along, rng.uniform(0.6, 0.95))]
    from_middle_m, *from_shadows_m = (
        np.linalg.norm(points - place, axis=1) for place in rng.choice(points, 5)
    )
    seen = rng.random(len(points)) < (np.quantile(from_middle_m, 0.6) / (from_middle_m + 1e-9)) ** 2
    for distance_m in from_shadows_m:
        seen &= distance_m > min(rng.uniform(0, 3) * scale_m, np.quantile(distance_m, 0.08))
    noise_m = rng.normal(0, rng.uniform(0, NOISE) * scale_m, (int(seen.sum()), 3))
    view: Points = (points[seen] + noise_m).astype(np.float32)
    return view
