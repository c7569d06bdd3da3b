"""The default model: PRNet on rotation-invariant edges."""
