"""Keeps secrets out of text that is shown or stored.

A value is secret if it came from Secrets Manager, or if its key or flag says so (`password`, `secret`,
`token`, an access key). Once known, it is masked wherever else it occurs. One that is short or could be a word
is masked only where it stands alone: `********-streaming` would garble the text and give `hadoop` away.
"""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import TypeVar

from emr_reconciler.model.placeholders import map_text

T = TypeVar("T")

MASK = "********"
_WORD = (
    r"(?:password|passwd|pwd|passphrase|[_.]pass|secret|token"
    r"|(?:secret|access|api|private|account|license)[._-]?key(?:[._-]?id)?)"
)
_SECRET_KEY = re.compile(_WORD + r"$", re.IGNORECASE)
_SECRET_FLAG = re.compile(r"-[\w.-]{0,80}" + _WORD + r"$", re.IGNORECASE)
# One whole argument, as in --password=VALUE or db.password=VALUE: the value may hold anything.
_SECRET_SETTING = re.compile(r"(?=-|\w{1,80}\.)[\w.-]{0,200}" + _WORD + r"=(.+)", re.IGNORECASE)
_IN_TEXT = re.compile(
    _WORD + r"""(?:=| = |["']\s?:\s?)(?:"([^"\n]+)"|'([^'\n]+)'|([^\s"'&;,]+))"""
    r"|(?<![\w-])-[\w.-]{0,80}?" + _WORD + r""" ++(?:"([^"\n]+)"|'([^'\n]+)'|([^\s"'-][^\s"']*))"""
    r"|://[^/\s:@]{0,200}:([^\s/]{1,200})@"
    r"|authorization: (?:bearer|basic) ([\w.~+/=-]+)",
    re.IGNORECASE,
)
# Switches, and what only says where a secret is kept.
_NOT_A_SECRET = re.compile(
    r"(?i:true|false|yes|no|none|null|)$|\*{8}$|\$[({]|\$[A-Z_][A-Z0-9_]*$|.*?\$\{(?:\{|[\w.:-]+\})"
    r"|arn:aws|(?:s3[an]?|hdfs|file|jceks)://|/(?:etc|home|mnt|opt|tmp|usr|var)/"
)
_SHORTEST = 4  # a shorter value is masked only where it is a whole value
_WORDLIKE = re.compile(r".{0,7}|[A-Za-z][a-z]{0,11}")


def _is_literal(value: str) -> bool:
    return not _NOT_A_SECRET.match(value)


def literal_secrets(value: object) -> Iterator[tuple[str, str]]:
    """The secrets written out in JSON data, each with the key or flag that gave it away."""
    if isinstance(value, str):
        if (setting := _SECRET_SETTING.fullmatch(value)) and _is_literal(setting[1]):
            yield "password", setting[1]
        for match in _IN_TEXT.finditer(value):
            if _is_literal(secret := match[match.lastindex or 0]):
                yield "password", secret
    elif isinstance(value, dict | list):
        if isinstance(value, list):
            pairs = [pair for pair in pairwise(value) if isinstance(pair[1], str) and not pair[1].startswith("--")]
            telling, children = _SECRET_FLAG.match, value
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
        self._secrets = set(secrets) - {""}
        spellings = {
            form for secret in self._secrets for form in (secret, json.dumps(secret, ensure_ascii=False)[1:-1])
        }
        self._spellings, self._lengths = spellings, set(map(len, spellings))

    def knowing(self, data: object) -> "Redactor":
        return Redactor([*self._secrets, *(secret for _, secret in literal_secrets(data))])

    def text(self, text: str) -> str:
        if text in self._secrets:
            return MASK
        for secret in sorted(self._found_in(text), key=lambda found: (-len(found), found)):
            text = _without(secret, text)
        return _IN_TEXT.sub(_mask_match, text)

    def _found_in(self, text: str) -> set[str]:
        if len(self._spellings) <= 50 * len(self._lengths):
            return {secret for secret in self._spellings if secret in text}
        # With so many, looking up each slice of the text is quicker than searching for each secret.
        slices = (text[at : at + length] for length in self._lengths for at in range(len(text) - length + 1))
        return self._spellings.intersection(slices)

    def data(self, data: T) -> T:
        return map_text(data, self.knowing(data).text)


def _without(secret: str, text: str) -> str:
    if len(secret) < _SHORTEST:
        return text.replace(f'"{secret}"', f'"{MASK}"')
    if not _WORDLIKE.fullmatch(secret):
        return text.replace(secret, MASK)
    # Not within a name or a path. MySQL's -p takes its password with no space.
    return re.sub(rf"(?:(?<![\w./-])|(?<=-p)){re.escape(secret)}(?![\w/-]|\.\w)", MASK, text)


def _mask_match(match: re.Match[str]) -> str:
    group = match.lastindex or 0
    if not _is_literal(match[group]):
        return match[0]
    start, end = (edge - match.start() for edge in match.span(group))
    return match[0][:start] + MASK + match[0][end:]
