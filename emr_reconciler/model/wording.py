"""Counts, lists and field paths as messages write them."""

from collections.abc import Sequence


def plural(noun: str, count: int) -> str:
    return f"{noun}s" if count > 1 else noun


def counted(count: int, noun: str) -> str:
    return f"{count} {plural(noun, count)}"


def first_few(items: Sequence[str], shown: int = 3) -> str:
    """As in `a, b, c and 2 more`."""
    listed = ", ".join(items[:shown])
    return f"{listed} and {len(items) - shown} more" if len(items) > shown else listed


def dotted(path: Sequence[str | int]) -> str:
    """As in `steps[0].name`."""
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).lstrip(".")
