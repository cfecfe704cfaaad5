"""The one formula for waiting longer after each failure."""

_MOST_DOUBLINGS = 32  # far past any limit, and it keeps the power from overflowing


def pause_after(failures: int, first: float, longest: float, factor: float = 2) -> float:
    """Seconds to wait after this many failures in a row."""
    repeats = min(max(failures - 1, 0), _MOST_DOUBLINGS)
    return min(first * factor**repeats, longest)
