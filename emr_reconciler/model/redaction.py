"""Keeps secrets out of text that is shown or stored.

A value is secret if it came from Secrets Manager, or if its key or flag says so (`password`, `secret`,
`token`, an access key). Once known, it is masked wherever else it occurs.
"""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import TypeVar

from emr_reconciler.model.placeholders import map_text

T = TypeVar("T")

MASK = "********"
_WORD = r"(?:password|passwd|pwd|passphrase|secret|token|(?:secret|access|api)[._-]?key(?:[._-]?id)?)"
_SECRET_KEY = re.compile(_WORD + r"$", re.IGNORECASE)
_SECRET_FLAG = re.compile(r"-[\w.-]{0,80}" + _WORD + r"$", re.IGNORECASE)
_IN_TEXT = re.compile(
    _WORD + r"""(?:=|["']\s?:\s?)(?:"([^"\n]{1,500})"|'([^'\n]{1,500})'|([^\s"'&;,]+))"""
    r"|-" + _WORD + r""" +["']?([^\s"'-][^\s"']*)"""
    r"|://[^/\s:@]{0,200}:([^\s@/]{1,200})@",
    re.IGNORECASE,
)
_SHORTEST = 4  # masking a shorter value everywhere would only garble the text


def _is_literal(value: str) -> bool:
    return value.lower() not in ("", "true", "false", MASK) and "${" not in value and not value.startswith("$(")


def literal_secrets(value: object) -> Iterator[tuple[str, str]]:
    """The secrets written out in JSON data, each with the key or flag that gave it away."""
    if isinstance(value, str):
        for match in _IN_TEXT.finditer(value):
            if _is_literal(secret := match[match.lastindex or 0]):
                yield "password", secret
    elif isinstance(value, dict | list):
        if isinstance(value, list):
            pairs, telling, children = list(pairwise(value)), _SECRET_FLAG.match, value
        else:
            pairs = [*value.items(), (value.get("Key"), value.get("Value"))]
            telling, children = _SECRET_KEY.search, list(value.values())
        for key, item in pairs:
            if isinstance(key, str) and isinstance(item, str) and telling(key) and _is_literal(item):
                yield key, item
        for child in children:
            yield from literal_secrets(child)


class Redactor:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        spellings = {form for secret in secrets for form in (secret, json.dumps(secret, ensure_ascii=False)[1:-1])}
        self._secrets = sorted(spellings - {""}, key=len, reverse=True)

    def knowing(self, data: object) -> "Redactor":
        return Redactor([*self._secrets, *(secret for _, secret in literal_secrets(data))])

    def text(self, text: str) -> str:
        for secret in self._secrets:
            if text == secret:
                return MASK
            if len(secret) >= _SHORTEST:
                text = text.replace(secret, MASK)
        return _IN_TEXT.sub(_mask_match, text)

    def data(self, data: T) -> T:
        return map_text(data, self.knowing(data).text)


def _mask_match(match: re.Match[str]) -> str:
    group = match.lastindex or 0
    if not _is_literal(match[group]):
        return match[0]
    start, end = (edge - match.start() for edge in match.span(group))
    return match[0][:start] + MASK + match[0][end:]
