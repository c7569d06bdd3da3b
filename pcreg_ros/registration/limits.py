"""The size of input that is refused outright."""

MAX_POINTS = 30_000_000  # a few GB to prepare


def check_size(points: int, name: str) -> None:
    if points > MAX_POINTS:
        raise ValueError(f"{name} has {points:,} points, and the limit is {MAX_POINTS:,}")
