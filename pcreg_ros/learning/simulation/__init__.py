"""Random scenes, and the sensors that scan them."""
