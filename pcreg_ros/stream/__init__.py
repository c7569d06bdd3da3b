"""Decisions over time: pairing, the frame tree and the modes."""
