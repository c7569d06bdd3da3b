"""Recall, verdict, accuracy and covariance on simulated pairs, beside the peers: python -m benchmarks.simulated"""

import numpy as np
from scipy.stats import chi2

from pcreg_ros import Registration
from pcreg_ros.geometry.arrays import Transform
from pcreg_ros.geometry.transforms import difference


def inside_95(result: Registration, T_true: Transform) -> bool:
    delta = difference(T_true, result.T_target_source)
    return bool(delta @ np.linalg.solve(result.covariance, delta) < chi2.ppf(0.95, 6))
