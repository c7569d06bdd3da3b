"""Decisions over time: pairing, the frame tree, localisation and calibration."""
