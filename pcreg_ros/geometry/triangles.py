"""Points from triangle meshes."""

import numpy as np

from pcreg_ros.geometry.arrays import Indices, Points


def sample_triangles(vertices: Points, triangles: Indices, count: int, rng: np.random.Generator) -> Points:
    """Points spread uniformly over the area of a mesh."""
    corners = vertices[triangles].astype(np.float64)
    areas = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1)
    if not 0 < areas.sum() < np.inf:
        raise ValueError("the mesh has no surface")
    faces = corners[rng.choice(len(areas), count, p=areas / areas.sum())]
    points: Points = np.einsum("nk,nkd->nd", rng.dirichlet(np.ones(3), count), faces)
    return points
