"""The models, and their weights files."""
