"""PRNet as published."""
