"""The tf tree, and our place in it."""
