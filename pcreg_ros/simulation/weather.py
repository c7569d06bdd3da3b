"""Smooth random fields, and the untidiness of real clouds. Neither needs Open3D."""

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Points
from pcreg_ros.simulation.known_pairs import Rng


def ripples(rng: Rng, points: Floats, wavelength: float) -> Floats:
    """A smooth random field of about unit variance, at each point."""
    waves = rng.normal(size=(points.shape[-1], 6)) * np.pi / wavelength
    phases = (points @ waves + rng.uniform(0, 2 * np.pi, 6)).astype(np.float32)
    heights: Floats = np.sin(phases) @ np.full(6, 3**-0.5, np.float32)
    return heights


def bent(rng: Rng, points: Points, most: float) -> Points:
    """As by drift or a poor calibration. `most` is a share of the cloud's size."""
    size_m = float(points[::16].std(0).sum())
    bend = np.column_stack([ripples(rng, points, rng.uniform(0.6, 2) * size_m) for _ in range(3)])
    moved: Points = points + bend * np.float32(most * size_m * rng.random() ** 2)
    return moved


def weathered(rng: Rng, points: Points) -> Points:
    """At times thinned, and at times bent."""
    if rng.random() < 0.15:
        points = points[rng.random(len(points)) < rng.uniform(1500, 8000) / len(points)]
    return bent(rng, points, 0.01) if rng.random() < 0.25 else points


def rearranged(rng: Rng, points: Points, scale_m: float) -> Points:
    """With a few things moved."""
    points = points.copy()
    for place in rng.choice(points, rng.integers(4)):
        near = np.linalg.norm(points - place, axis=1) < rng.uniform(1, 2.5) * scale_m
        points[near] += rng.normal(0, scale_m, 3)
    return points
