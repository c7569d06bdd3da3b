"""Simulated scenes, sensors, pairs and rigs."""
