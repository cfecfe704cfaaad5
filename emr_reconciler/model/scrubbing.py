"""Takes secrets and terminal codes out of a log, as a stream.

Whoever reads a log has no manifest, and the ledger keeps no password. So one that a manifest writes out can be
told only by what stands before it, and this knows more such forms than redaction.py, which sees the values.

Each pattern starts with a literal and runs over lower-cased bytes, which is what lets `re` skip through a log
about as fast as it is decompressed. Every repeat before a value is bounded.
"""

import json
import re
from collections.abc import Iterable, Iterator
from html import escape
from urllib.parse import quote, quote_plus

from emr_reconciler.model.redaction import MASK, Redactor

_REACH = 8192  # no form is recognised further than this from the start of its name
_SHORTEST = 4

_ESCAPE = re.compile(rb"\x1b(?:\[[0-?]{0,64}[ -/]{0,4}[@-~]|[\]P^_X][^\x07\x1b\n]{0,2048}|[ -/]{0,4}[0-~])")
_CONTROLS = bytes(code for code in (*range(32), 127) if code not in b"\t\n")
_HIGH_CONTROLS = re.compile(rb"\xc2[\x80-\x9f]")

_VALUE = (
    rb"""(?:\\"(.{0,4000}?)\\"|"((?:\\.|[^"\\\n]){0,4000})"|'((?:\\.|[^'\\\n]){0,4000})'|["']?(?P<bare>\S{1,4000}))"""
)
_XML_TEXT = rb"\s{0,200}(?:<!\[cdata\[(.{1,4000}?)\]\]>|([^<\s][^<]{0,4000}))"
_AFTER_A_NAME = (
    rb"(?:[ \t]{0,40}</(?:name|key)>\s{0,200}(?:<(?!value)\w{1,20}>[^<]{0,1000}</\w{1,20}>\s{0,200}){0,3}<value>"
    + _XML_TEXT
    + rb"|(?P<element>>)"
    + _XML_TEXT
    + rb"""|(?:\\?["'],?\s{1,200}|\\?["'],|, ?)\\?["']?value\\?["']?\s?[:=]\s?"""
    + _VALUE.replace(b"?P<bare>", b"")
    + rb"""|(?:\\?["']?[ \t]{0,40}(?:=>|->|=|:)[ \t]{0,40}|(?P<apart>["']?,\s{0,40}|["']?[ \t]{1,40}))"""
    + _VALUE
    + rb")"
)
_NAMES = (
    rb"pass(?:word|wd|phrase)",
    rb"pwd",
    rb"secret",
    rb"token",
    rb"key(?:(?<=secretkey)|(?<=accesskey)|(?<=apikey)|(?<=(?:secret|access)[._-]key)|(?<=api[._-]key))(?:[._-]?id)?",
)
_NAMED = [re.compile(name + _AFTER_A_NAME) for name in _NAMES]
# Tools that take a password after a flag that does not say so.
_TOOLS = {
    rb"kadmin": rb"w +",
    rb"kdb5_util": rb"p +",
    rb"beeline ": rb"p +",
    rb"mysql ": rb"p(?! )",
}
_FLAGGED = [re.compile(tool + rb"(?=.{0,500}?(?<=\s)-" + flag + _VALUE + rb")") for tool, flag in _TOOLS.items()]
_NEW_PRINCIPAL = re.compile(rb"-pw +" + _VALUE)
_IN_URL = re.compile(rb"://[^/\s:@]{0,200}+:([^\s/]{1,200})@")
_NAME_SO_FAR = re.compile(rb"[\w.:/-]*+")
_NOT_SECRETS = (b"", b"true", b"false", b"null", b"none", b"yes)", b"no)")

Span = tuple[int, int]


class Scrubber:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        secrets = list(secrets)
        self._redactor = Redactor(secrets)
        forms = {_printable(form.encode(errors="replace")) for secret in secrets for form in _spellings(secret)}
        self._secrets = [form for form in forms if len(form) >= _SHORTEST]
        self._margin = max([2 * _REACH, *map(len, self._secrets)])

    def text(self, text: str) -> str:
        return self._redactor.text(b"".join(self.stream([text.encode(errors="replace")])).decode(errors="replace"))

    def stream(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        """What is passed on has been seen with a margin on both sides, so no cut between blocks hides a secret."""
        text, done = b"", 0
        for block in blocks:
            text += _printable(block)
            if len(text) > done + 2 * self._margin:
                masked, done = self._mask(text, done, len(text) - self._margin)
                yield masked
                kept = max(0, done - self._margin)
                text, done = text[kept:], done - kept
        yield self._mask(text, done, len(text))[0]

    def _mask(self, text: bytes, start: int, stop: int) -> tuple[bytes, int]:
        """From `start` to `stop`, or to the end of a secret that lies across it, and where that is."""
        parts = []
        for begin, end in sorted([*self._known(text), *_given_away(text.lower())]):
            if begin < stop and end > start:
                parts += [text[start:begin], MASK.encode()] if begin >= start else []
                start = end
        return b"".join([*parts, text[start:stop]]), max(start, stop)

    def _known(self, text: bytes) -> Iterator[Span]:
        for secret in self._secrets:
            end = 0
            while (begin := text.find(secret, end)) >= 0:
                yield begin, (end := begin + len(secret))


def _spellings(secret: str) -> set[str]:
    """A logger may escape a secret, or put its own prefix before each of its lines."""
    lines = [line.strip() for line in secret.splitlines()]
    escaped = (json.dumps(secret), json.dumps(secret, ensure_ascii=False), repr(secret))
    encoded = (quote(secret, safe=""), quote_plus(secret), escape(secret), escape(secret, quote=False))
    return {secret, *lines, *(each[1:-1] for each in escaped), *encoded, secret.replace("'", "'\\''")}


def _printable(text: bytes) -> bytes:
    """Before any search, since a colour code inside a secret would hide it."""
    if b"\x1b" in text:
        text = _ESCAPE.sub(b"", text)
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    text = text.translate(None, _CONTROLS)
    return text if text.isascii() else _HIGH_CONTROLS.sub(b"?", text)


def _given_away(text: bytes) -> Iterator[Span]:
    for pattern in _NAMED:
        position = 0
        while match := pattern.search(text, position):
            span = _named_value(text, match)
            # What proved to be no value may be the next name.
            position = span[1] if span else match.start() + 1
            if span:
                yield span
    for pattern in (*_FLAGGED, _NEW_PRINCIPAL, *([_IN_URL] if b"@" in text else [])):
        yield from (match.span(match.lastindex or 0) for match in pattern.finditer(text))


def _named_value(text: bytes, match: re.Match[bytes]) -> Span | None:
    begin, end = match.span(match.lastindex or 0)
    before = text[max(0, match.start() - 200) : match.start()][::-1]
    name_start = _NAME_SO_FAR.match(before)
    assert name_start
    name, lead = name_start[0][::-1], before[name_start.end() : name_start.end() + 1]
    if text[begin:end] in _NOT_SECRETS or (match["element"] and (lead != b"<" or name.startswith(b"/"))):
        return None
    # With no `=` or `:` between them, a word follows a name in any sentence. Only a flag or a property counts.
    starts_line = lead in (b"", b"\n")
    is_property = b"." in name and (starts_line or lead in b"(\"'")
    if match["apart"] and not (name.startswith(b"-") or is_property):
        return None
    if match["bare"] and starts_line and not name.startswith(b"-"):  # a properties file: a value can hold spaces
        end += len(text[end : begin + _REACH].partition(b"\n")[0])
    return begin, end
