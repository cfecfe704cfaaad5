"""Takes secrets and terminal codes out of a log, as a stream.

It masks the values that it is given, and whatever secret_forms.py finds.
"""

import json
import re
from collections.abc import Iterable, Iterator
from html import escape
from urllib.parse import quote, quote_plus

from emr_reconciler.redaction import secret_forms
from emr_reconciler.redaction.secret_forms import MASK, REACH, SHORTEST
from emr_reconciler.redaction.values import Redactor

_ESCAPE = re.compile(rb"\x1b(?:\[[0-?]{0,64}[ -/]{0,4}[@-~]|[\]P^_X][^\x07\x1b\n]{0,2048}|[ -/]{0,4}[0-~])")
_CONTROLS = bytes(code for code in (*range(32), 127) if code not in b"\t\n")
_HIGH_CONTROLS = re.compile(rb"\xc2[\x80-\x9f]")

Span = tuple[int, int]


class Scrubber:
    def __init__(self, secrets: Iterable[str] = (), passwords: Iterable[str] = ()) -> None:
        """`secrets` are masked wherever they occur. So are `passwords`, unless one could be a word."""
        secrets = set(secrets)
        passwords = set(passwords)
        self._redactor = Redactor(secrets | passwords)
        alone = {each: secret_forms.standing_alone(each) for each in passwords - secrets if len(each) >= SHORTEST}
        self._words = [re.compile(pattern.encode(errors="replace")) for pattern in alone.values() if pattern]
        forms = {form for secret in secrets | passwords for form in _spellings(secret) if not alone.get(form)}
        printed = {_printable(form.encode(errors="replace")) for form in forms}
        self._secrets = [form for form in printed if len(form) >= SHORTEST]
        self._margin = max([2 * REACH, *map(len, self._secrets)])

    def text(self, text: str) -> str:
        return self._redactor.text(b"".join(self.stream([text.encode(errors="replace")])).decode(errors="replace"))

    def stream(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        """Yields the masked text.

        Each part is searched with a margin on both sides, so a secret that spans two blocks is still found.
        """
        text = b""
        done = 0
        for block in blocks:
            text += _printable(block)
            if len(text) > done + 2 * self._margin:
                masked, done = self._mask(text, done, len(text) - self._margin)
                yield masked
                kept = max(0, done - self._margin)
                text = text[kept:]
                done = done - kept
        yield self._mask(text, done, len(text))[0]

    def _mask(self, text: bytes, start: int, stop: int) -> tuple[bytes, int]:
        """From `start` to `stop`, or to the end of a secret that lies across it, and where that is."""
        parts = []
        given_away = ((found.begin, found.furthest) for found in secret_forms.find(text))
        for begin, end in sorted([*self._known(text), *given_away]):
            if begin < stop and end > start:
                parts += [text[start:begin], MASK.encode()] if begin >= start else []
                start = end
        return b"".join([*parts, text[start:stop]]), max(start, stop)

    def _known(self, text: bytes) -> Iterator[Span]:
        for secret in self._secrets:
            end = 0
            while (begin := text.find(secret, end)) >= 0:
                yield begin, (end := begin + len(secret))
        for word in self._words:
            yield from (match.span() for match in word.finditer(text))


def _spellings(secret: str) -> set[str]:
    """A logger may escape a secret, or put its own prefix before each of its lines."""
    lines = [line.strip() for line in secret.splitlines()]
    escaped = (json.dumps(secret), json.dumps(secret, ensure_ascii=False), repr(secret))
    encoded = (quote(secret, safe=""), quote_plus(secret), escape(secret), escape(secret, quote=False))
    return {secret, *lines, *(each[1:-1] for each in escaped), *encoded, secret.replace("'", "'\\''")}


def _printable(text: bytes) -> bytes:
    """Removes terminal codes. This comes before any search, since a colour code inside a secret would hide it."""
    if b"\x1b" in text:
        text = _ESCAPE.sub(b"", text)
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    text = text.translate(None, _CONTROLS)
    return text if text.isascii() else _HIGH_CONTROLS.sub(b"?", text)
