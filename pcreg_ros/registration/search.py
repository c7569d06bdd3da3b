"""The competition between poses for one pair."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Mask, Transform
from pcreg_ros.geometry.transforms import apply
from pcreg_ros.geometry.voxels import thin
from pcreg_ros.models.proposal import Proposal
from pcreg_ros.registration.icp import ROUGH, Stage, polish
from pcreg_ros.registration.pair import Pair
from pcreg_ros.registration.verify import classifier as confidence
from pcreg_ros.registration.verify.evidence import Evidence, gather
from pcreg_ros.registration.verify.rivals import self_maps

SAME_POSE = 1.0  # in scales: poses that place the smaller cloud this close are one answer
SURE_MATCHES = 48
MIN_RIVAL_SUPPORT = 0.25  # of the leading pose's matches


class Stopwatch:
    def __init__(self) -> None:
        self._started_s = time.perf_counter()
        self._stages_s = dict.fromkeys(("prepare", "network", "polish", "verify"), 0.0)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        started_s = time.perf_counter()
        try:
            yield
        finally:
            self._stages_s[name] += time.perf_counter() - started_s

    def read(self) -> dict[str, float]:
        return {**self._stages_s, "total": time.perf_counter() - self._started_s}


@dataclass(frozen=True)
class Finding:
    method: str
    T_proposed: Transform
    T_settled: Transform  # after a rough polish, since evidence is only fair to a pose at rest
    evidence: Evidence


class Search:
    def __init__(self, pair: Pair, polish_method: str, watch: Stopwatch) -> None:
        self.pair = pair
        self.findings: list[Finding] = []
        self.proposals: list[Proposal] = []
        self._polish_method, self.watch = polish_method, watch
        self._source_is_smaller = pair.source.scale_m <= pair.target.scale_m
        self._probes = thin(pair.support[not self._source_is_smaller].points, 64)

    def distance(self, T: Transform, T_other: Transform) -> float:
        """How far apart two poses put the smaller cloud: an RMS in scales."""
        T_change = np.linalg.solve(T_other, T) if self._source_is_smaller else T @ np.linalg.inv(T_other)
        moved_m = apply(T_change, self._probes) - self._probes
        return float(np.sqrt(np.square(moved_m).sum() / len(moved_m))) / self.pair.scale_m

    def _known(self, T: Transform) -> bool:
        return any(self.distance(T, finding.T_settled) < SAME_POSE for finding in self.findings)

    def consider(self, T: Transform, method: str, stage: Stage = ROUGH) -> None:
        if self._known(T):
            return
        with self.watch.stage("polish"):
            T_settled = polish(*self.pair.support, T, stage, self._polish_method).T_target_source
        if not self._known(T_settled):
            with self.watch.stage("verify"):
                self.findings.append(Finding(method, T, T_settled, gather(self.pair, T_settled)))

    def hear(self, proposal: Proposal) -> None:
        self.proposals.append(proposal)
        support = [proposal.inliers(T) for T in proposal.poses]
        for T, inliers in zip(proposal.poses, support, strict=True):
            if inliers >= MIN_RIVAL_SUPPORT * max(support):
                self.consider(T, "network")

    def challenge(self) -> None:
        """Let the leading pose's images under the target's symmetries compete too."""
        with self.watch.stage("verify"):
            turns = self._self_maps
        leader = self.ranking()[0][1]
        for turn in turns:
            self.consider(turn @ leader.T_settled, leader.method)

    @cached_property
    def _self_maps(self) -> list[Transform]:
        return self_maps(self.pair.support[1])

    def signs(self, finding: Finding) -> dict[str, float]:
        """The dense evidence and, once the network has run, how many of its matches agree."""
        if not any(len(proposal.source_matches) for proposal in self.proposals):
            return finding.evidence.signs
        agrees = self._best_proposal(finding).agreeing(finding.T_settled)
        matches = {"matches": agrees.sum() + 5, "sure_matches": agrees[:SURE_MATCHES].sum() + 1}
        return finding.evidence.signs | {name: math.log(count) for name, count in matches.items()}

    def _best_proposal(self, finding: Finding) -> Proposal:
        return max(self.proposals, key=lambda proposal: proposal.inliers(finding.T_settled))

    def matches(self, finding: Finding) -> tuple[Floats, Mask]:
        """Those of the attempt that supports a finding best, in the clouds' own frames, and which agree."""
        if not self.proposals:
            return np.zeros((0, 2, 3)), np.zeros(0, bool)
        best = self._best_proposal(finding)
        ends = (
            best.source_matches + self.pair.source.centre_m,
            best.target_matches + self.pair.target.centre_m,
        )
        return np.stack(ends, 1), best.agreeing(finding.T_settled)

    def ranking(self) -> list[tuple[float, Finding]]:
        """The findings with their log odds of being right, best first."""
        scored = [(confidence.log_odds(self.signs(finding)), finding) for finding in self.findings]
        return sorted(scored, key=lambda entry: -entry[0])
