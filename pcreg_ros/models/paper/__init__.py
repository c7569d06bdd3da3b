"""The layers of the PRNet paper."""
