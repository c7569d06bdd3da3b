import numpy as np
from support import POSE_A, POSE_B, assert_pose

from pcreg_ros.geometry.transforms import difference, from_rpy, invert, perturb
from pcreg_ros.geometry.uncertain import UncertainPose, variances
from pcreg_ros.motion.pose_graph import Constraint, solve

NOISE = variances(0.02, 0.004)
RING = [
    from_rpy((0.1 * np.sin(a), 0, a), (30 * np.sin(a), -30 * np.cos(a), np.sin(2 * a)))
    for a in np.linspace(0, 6.3, 60)
]


def noisy(rng, T, covariance):
    return perturb(T, rng.multivariate_normal(np.zeros(6), covariance))


def test_loops_take_out_the_drift_and_a_wrong_one_is_outvoted():
    rng = np.random.default_rng(0)
    steps = [noisy(rng, invert(RING[a]) @ RING[a + 1], NOISE) for a in range(59)]
    chained = [RING[0]]
    for step in steps:
        chained.append(chained[-1] @ step)
    odometry = [Constraint(a, a + 1, UncertainPose(T, NOISE), doubtful=False) for a, T in enumerate(steps)]
    loops = [
        Constraint(a, b, UncertainPose(invert(RING[a]) @ RING[b], NOISE / 10))
        for a, b in ((0, 59), (1, 58), (0, 57))
    ]
    wrong = Constraint(2, 59, UncertainPose(invert(RING[2]) @ RING[56], NOISE / 10))
    solution = solve(np.stack(chained), [*odometry, *loops, wrong])
    assert np.linalg.norm((chained[-1] - RING[-1])[:3, 3]) > 0.5
    assert_pose(solution.poses[-1], RING[-1], 0.2, 0.03)
    assert np.flatnonzero(solution.outvoted).tolist() == [62]


def test_composed_and_inverted_covariances_are_those_of_samples():
    rng = np.random.default_rng(0)
    a, b = UncertainPose(POSE_A, np.diag([1, 2, 3, 4, 1, 2]) * 1e-4), UncertainPose(POSE_A @ POSE_B, NOISE)
    wanted = a.inverse() @ b
    errors = [
        difference(invert(noisy(rng, a.T, a.covariance)) @ noisy(rng, b.T, b.covariance), wanted.T)
        for _ in range(2000)
    ]
    assert np.allclose(
        np.linalg.eigvals(np.linalg.solve(wanted.covariance, np.cov(np.transpose(errors)))), 1, atol=0.15
    )
