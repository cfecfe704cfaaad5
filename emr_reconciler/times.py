"""Instants and spans as people read them."""

import re
from datetime import UTC, datetime

_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def parse_duration(text: object) -> float:
    if text == "0":
        return 0.0
    if not isinstance(text, str) or not re.fullmatch(r"(\d{1,9}(\.\d+)? ?[smhd] ?)+", text.lower()):
        raise ValueError(f"{text!r} is not a duration; write it with a unit, as in 90s, 10m, 2h or 1d")
    return sum(float(n) * _SECONDS[unit] for n, unit in re.findall(r"([\d.]+) ?([smhd])", text.lower()))


def iso(instant: float) -> str:
    return datetime.fromtimestamp(instant, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def span(seconds: float) -> str:
    """The two largest units, as in `1h 5m`."""
    rest = max(0, round(seconds))
    parts = list[str]()
    for unit, size in _SECONDS.items():
        count, rest = divmod(rest, size)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return " ".join(filter(None, parts[:2])) or "0s"
