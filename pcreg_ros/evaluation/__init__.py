"""The ModelNet40 protocols, and baselines."""
