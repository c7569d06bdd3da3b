"""PRNet, its layers and its weights."""
