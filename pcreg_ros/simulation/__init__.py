"""Simulated scenes, sensors, pairs, rigs and drives."""
