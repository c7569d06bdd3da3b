"""Whether a pose is right, and how sure it is."""
