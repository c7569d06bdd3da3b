"""Scan simulation and training."""
