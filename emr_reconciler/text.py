"""Words for messages: counts, lists, field names and suggestions."""

import re
from collections.abc import Iterable, Sequence
from functools import cache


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


@cache
def camel(api_name: str) -> str:
    """`LogUri` as `logUri`, `OSReleaseLabel` as `osReleaseLabel`."""
    return re.sub(r"^[A-Z]+(?=[A-Z][a-z])|^[A-Z]", lambda lead: lead[0].lower(), api_name)


def fold(name: str) -> str:
    """The form in which all spellings of a field name or an enum value are equal."""
    return name.replace("-", "").replace("_", "").lower()


def suggestion(word: str, choices: Iterable[str]) -> str | None:
    import difflib

    by_fold = {fold(choice): choice for choice in choices}
    close = difflib.get_close_matches(fold(word[:100]), by_fold, n=1, cutoff=0.7)
    return by_fold[close[0]] if close else None


def did_you_mean(word: str, choices: Iterable[str], otherwise: str = "") -> str:
    close = suggestion(word, choices)
    return f"; did you mean {close}?" if close else otherwise


def in_words(state: str) -> str:
    """`TERMINATED_WITH_ERRORS` as `terminated with errors`."""
    return state.lower().replace("_", " ")
