"""Values that are known only at send time stay in a manifest as placeholders.

Digests and diffs see the placeholder, so neither a rotated secret nor a moved staging bucket is an edit.
"""

import json
import re
from collections.abc import Callable
from datetime import datetime
from typing import Any, TypeVar, cast
from zoneinfo import ZoneInfo

T = TypeVar("T")

PLACEHOLDER = re.compile(r"\$\{\{\s*+([^{}\s]*+)\s*+\}\}")
SECRET = re.compile(r"\$\{\{\s*secrets\.([^{}\s]+)\s*\}\}")
REGION = "${{region}}"
STAGED = "${{staging}}/"
STAGED_FILE = re.compile(re.escape(STAGED) + r"([0-9a-f]{64}/[\w.+=@-]+)")

_SLOT_FORMATS = {"date": "%Y-%m-%d", "time": "%H%M", "hour": "%H", "utc": "%Y%m%dT%H%M%SZ"}
SLOT_NAMES = tuple(f"{slot}.{part}" for slot in ("slot", "slot.previous") for part in _SLOT_FORMATS)


def map_text(value: T, change: Callable[[str], str]) -> T:
    """A copy of JSON data with every string value changed. Keys are left alone."""
    changed: Any = value
    if isinstance(value, str):
        changed = change(value)
    elif isinstance(value, dict):
        changed = {key: map_text(item, change) for key, item in value.items()}
    elif isinstance(value, list):
        changed = [map_text(item, change) for item in value]
    return cast(T, changed)


def fill(value: T, lookup: Callable[[str], str | None]) -> T:
    """Replace the placeholders that `lookup` knows. What it returns is not searched again."""

    def replacement(match: re.Match[str]) -> str:
        found = lookup(match[1])
        return match[0] if found is None else found

    return map_text(value, lambda text: PLACEHOLDER.sub(replacement, text))


def find(pattern: re.Pattern[str], value: object) -> list[str]:
    return sorted(set(pattern.findall(json.dumps(value, ensure_ascii=False))))


def slot_values(slot: float, previous: float, time_zone: str) -> dict[str, str]:
    return {
        f"{name}.{part}": datetime.fromtimestamp(at, ZoneInfo("UTC" if part == "utc" else time_zone)).strftime(form)
        for name, at in (("slot", slot), ("slot.previous", previous))
        for part, form in _SLOT_FORMATS.items()
    }
