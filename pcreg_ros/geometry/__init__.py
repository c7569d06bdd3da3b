"""Rigid transforms, Procrustes, voxels, neighbours and normals."""
