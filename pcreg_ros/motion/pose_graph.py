"""Poses that agree best with measurements between them, some of which may be wrong.

Gauss-Newton on the sum of the constraints' chi-squares. A doubtful constraint's goes through the
Geman-McClure kernel, whose width narrows from round to round, so that a wrong one is outvoted.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve
from scipy.spatial.transform import Rotation

from pcreg_ros.geometry.arrays import Floats, Mask
from pcreg_ros.geometry.uncertain import GATE, UncertainPose

MAX_ROUNDS = 60
NARROWING = 3.0  # of the kernel's squared width, in each round
LAST_WIDTH = 4 * GATE  # as a chi-square: a right constraint keeps most of its weight
SETTLED_M = 1e-5  # or radians


@dataclass(frozen=True, eq=False)
class Constraint:
    a: int
    b: int
    T_a_b: UncertainPose
    doubtful: bool = True  # as a loop is, and a step of odometry is not


@dataclass(frozen=True)
class Solution:
    poses: Floats  # (N, 4, 4)
    errors: Floats  # (constraints, 6): what is left of each, as `transforms.difference` gives it
    outvoted: Mask


def solve(first_poses: Floats, constraints: Sequence[Constraint]) -> Solution:
    """Pose 0 stays where it is. Every other must be linked to it."""
    poses = np.array(first_poses, float)
    if not constraints:
        return Solution(poses, np.zeros((0, 6)), np.zeros(0, bool))
    graph = _Graph(constraints, len(poses))
    width = max(float(graph.chi_squares(poses).max()) * NARROWING, LAST_WIDTH)
    weights = np.ones(len(constraints))  # the first poses may lean on a wrong constraint
    for _ in range(MAX_ROUNDS):
        step = graph.step(poses, weights)
        poses[1:, :3, :3] = Rotation.from_rotvec(step[:, 3:]).as_matrix() @ poses[1:, :3, :3]
        poses[1:, :3, 3] += step[:, :3]
        if width == LAST_WIDTH and np.abs(step).max() < SETTLED_M:
            break
        chi_squares = graph.chi_squares(poses)
        width = max(min(width / NARROWING, float(chi_squares.max()) * NARROWING), LAST_WIDTH)
        weights = np.where(graph.doubtful, 1 / (1 + chi_squares / width) ** 2, 1)
    return Solution(poses, graph.errors(poses), graph.doubtful & (graph.chi_squares(poses) > LAST_WIDTH))


def covariances(poses: Floats, constraints: Sequence[Constraint]) -> Floats:
    """(N, 6, 6), for a small graph that is solved. Loops that close badly widen them."""
    blocks = np.zeros((len(poses), 6, 6))
    if constraints:
        jacobian, residuals = _Graph(constraints, len(poses)).linearised(poses, np.ones(len(constraints)))
        scatter = residuals @ residuals / max(jacobian.shape[0] - jacobian.shape[1], 1)
        whole = max(scatter, 1) * np.linalg.inv((jacobian.T @ jacobian).toarray())
        blocks[1:] = np.einsum("iaib->iab", whole.reshape(len(poses) - 1, 6, -1, 6))
    return (blocks + blocks.transpose(0, 2, 1)) / 2


class _Graph:
    def __init__(self, constraints: Sequence[Constraint], nodes: int) -> None:
        self._nodes = nodes
        self._a, self._b = np.array([(constraint.a, constraint.b) for constraint in constraints]).T
        self._measured = np.stack([constraint.T_a_b.T for constraint in constraints])
        covariances = np.stack([constraint.T_a_b.covariance for constraint in constraints])
        self._whiten = np.linalg.inv(np.linalg.cholesky(covariances))
        self.doubtful = np.array([constraint.doubtful for constraint in constraints])

    def errors(self, poses: Floats) -> Floats:
        relative = np.linalg.inv(poses[self._a]) @ poses[self._b]
        turns = Rotation.from_matrix(relative[:, :3, :3] @ self._measured[:, :3, :3].transpose(0, 2, 1))
        return np.hstack([relative[:, :3, 3] - self._measured[:, :3, 3], turns.as_rotvec()])

    def chi_squares(self, poses: Floats) -> Floats:
        chi_squares: Floats = np.square(self._whiten @ self.errors(poses)[..., None]).sum((1, 2))
        return chi_squares

    def step(self, poses: Floats, weights: Floats) -> Floats:
        """For each pose but the first, as `transforms.perturb` takes it."""
        jacobian, residuals = self.linearised(poses, weights)
        step: Floats = spsolve((jacobian.T @ jacobian).tocsc(), -jacobian.T @ residuals).reshape(-1, 6)
        return step

    def linearised(self, poses: Floats, weights: Floats) -> tuple[sparse.csc_matrix, Floats]:
        """The whitened errors' derivatives by each pose but the first, and those errors."""
        to_a, lever_m = poses[self._a, :3, :3].transpose(0, 2, 1), (poses[self._b] - poses[self._a])[:, :3, 3]
        by_b = np.zeros((len(to_a), 6, 6))
        by_b[:, :3, :3] = by_b[:, 3:, 3:] = to_a
        by_a = -by_b
        by_a[:, :3, 3:] = to_a @ np.cross(np.eye(3), lever_m[:, None])
        whiten = self._whiten * np.sqrt(weights)[:, None, None]
        blocks = (whiten[:, None] @ np.stack([by_a, by_b], 1)).reshape(-1, 6, 6)
        layout = np.column_stack([self._a, self._b]).ravel(), 2 * np.arange(len(to_a) + 1)
        jacobian = sparse.bsr_matrix((blocks, *layout), shape=(6 * len(to_a), 6 * self._nodes)).tocsc()[:, 6:]
        return jacobian, (whiten @ self.errors(poses)[..., None]).ravel()
