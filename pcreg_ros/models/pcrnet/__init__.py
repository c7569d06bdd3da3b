"""PCRNet."""
