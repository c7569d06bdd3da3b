"""A map as overlapping tiles, whose keypoints are embedded once and then serve every scan."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from scipy.spatial import cKDTree

from pcreg_ros.geometry.arrays import Floats, Indices, Transform
from pcreg_ros.geometry.surface import Surface
from pcreg_ros.geometry.transforms import rigid
from pcreg_ros.models.prnet import matching
from pcreg_ros.models.prnet.model import PRNet
from pcreg_ros.models.proposal import Proposal
from pcreg_ros.runtime.workers import Workers

CORE_SHARE = 0.36  # of a tile's points: no other tile is centred on one of these
RANKING_KEYPOINTS = 192  # of the scan
TRIED_TILES = (40, 200)  # by the end of each round
TILES_AT_ONCE = 32  # their similarities fit the cache


@dataclass(frozen=True)
class TilePose:
    T: Transform  # between the centred frames
    inliers: int


class Tiles:
    """At one scale. Each tile is embedded when it is first asked for."""

    def __init__(
        self, surface: Surface, tile_points: int, scale_m: float, model: PRNet, workers: Workers
    ) -> None:
        self._surface, self._scale_m, self._model, self._workers = surface, scale_m, model, workers
        self._tile_points, self._core_points = tile_points, round(CORE_SHARE * tile_points)
        self._tree = cKDTree(surface.points, balanced_tree=False, compact_nodes=False)
        self.centres_m = self._cover()
        self._keypoints: dict[int, matching.Keypoints] = {}

    def poses(self, scan: Surface, tiles: Indices) -> Iterator[list[Transform]]:
        """From the likeliest of these tiles, then from more. Those with most matches come first."""
        self.embed(tiles)
        own = self._workers.run(lambda: self._model.keypoints_alone(scan, self._scale_m))
        chunks = np.array_split(tiles, 1 + len(tiles) // TILES_AT_ONCE)
        likeness = np.concatenate(self._workers.map(partial(self._likeness, own), chunks))
        *rounds, _ = np.split(tiles[np.argsort(-likeness, kind="stable")], TRIED_TILES)
        for likeliest in filter(len, rounds):
            found = [
                pose
                for poses in self._workers.map(partial(self._match, own), likeliest.tolist())
                for pose in poses
            ]
            yield [pose.T for pose in sorted(found, key=lambda pose: -pose.inliers)]

    def embed(self, tiles: Indices) -> None:
        missing = [tile for tile in tiles.tolist() if tile not in self._keypoints]
        for start in range(0, len(missing), TILES_AT_ONCE):  # so that other work gets its turn
            some = missing[start : start + TILES_AT_ONCE]
            self._keypoints.update(zip(some, self._workers.map(self._embed, some), strict=True))

    def _cover(self) -> Floats:
        points = self._surface.points
        covered, centres = np.zeros(len(points), bool), []
        for seed in np.argsort(points[:, 0], kind="stable")[:: self._core_points // 8].tolist():
            if not covered[seed]:
                core = self._nearest(points[seed], self._core_points)
                covered[core] = True
                centres.append(points[core].mean(0))
        return np.array(centres)

    def _nearest(self, middle_m: Floats, count: int) -> Indices:
        nearest: Indices = np.atleast_1d(self._tree.query(middle_m, min(count, len(self._surface.points)))[1])
        return nearest

    def _embed(self, tile: int) -> matching.Keypoints:
        centre_m = self.centres_m[tile]
        points = self._surface.points[self._nearest(centre_m, self._tile_points)] - centre_m
        # They are a voxel apart already, and a second grid would merge some.
        every = self._model.keypoints_alone(Surface(points, self._surface.voxel_m / 10), self._scale_m)
        best = every.best(self._model.architecture.keypoints)
        return matching.Keypoints(best.points.clone(), best.descriptors.half(), best.confidence.clone())

    def _likeness(self, own: matching.Keypoints, tiles: Indices) -> Floats:
        """How well the scan's best keypoints each find a partner."""
        descriptors = torch.cat([self._keypoints[tile].descriptors for tile in tiles.tolist()]).float()
        similarity = own.best(RANKING_KEYPOINTS).descriptors @ descriptors.T
        likeness: Floats = torch.unflatten(similarity, 1, (len(tiles), -1)).amax(2).mean(0).cpu().numpy()
        return likeness

    def _match(self, own: matching.Keypoints, tile: int) -> list[TilePose]:
        kept = self._keypoints[tile]
        source = own.best(len(kept.points))
        target = matching.Keypoints(kept.points, kept.descriptors.float(), kept.confidence)
        matches = matching.match(source, target, source.descriptors @ target.descriptors.T)
        real, unit_m = matches.weights > 0, self._model.architecture.unit * self._scale_m
        proposal = Proposal.of(
            *matching.consensus(matches), matches.source[real], matches.target[real], unit_m
        )
        return [TilePose(rigid(None, self.centres_m[tile]) @ T, proposal.inliers(T)) for T in proposal.poses]
