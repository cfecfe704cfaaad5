"""Keeps secrets out of manifests and messages that are shown or stored.

A value is secret if it came from Secrets Manager, or if secret_forms.py says so. Once known, it is masked wherever
else it occurs. One that is short or could be a word is masked only where it stands alone.
"""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, TypeVar, cast

from emr_reconciler.redaction import secret_forms
from emr_reconciler.redaction.secret_forms import MASK as MASK
from emr_reconciler.redaction.secret_forms import NAME, SHORTEST, TOOL_FLAGS, is_literal, is_value_of

T = TypeVar("T")

_SECRET_KEY = re.compile(NAME + "$")
_SECRET_FLAG = re.compile(rf"-[\w.-]{{0,80}}{NAME}$|{secret_forms.NEW_PRINCIPAL_FLAG}$")
# One whole argument, as in --password=VALUE or db.password=VALUE: the value may hold anything.
_SECRET_SETTING = re.compile(rf"(?=-|\w{{1,80}}\.)[\w.-]{{0,200}}{NAME}=(.+)", re.DOTALL)
_TOOL = re.compile(rf"(?:[\w./-]*/)?({'|'.join(TOOL_FLAGS)}){secret_forms.TOOL_VARIANT}")
_AWS_KEY_ID = re.compile(secret_forms.AWS_KEY_ID)
_AWS_SECRET_KEY = re.compile(secret_forms.AWS_SECRET_KEY)
_PAIRS = (("Key", "Value"), ("key", "value"), ("Name", "Value"), ("name", "value"))


def literal_secrets(value: object) -> Iterator[tuple[str, str]]:
    """The secrets written out in JSON data, each with the key or flag that gave it away, or a word for its kind."""
    texts = "\n".join(_texts(value))
    if key_ids := _AWS_KEY_ID.findall(texts):
        yield from (("access-key-id", key_id) for key_id in key_ids)
        yield from (("secret-key", key) for key in _AWS_SECRET_KEY.findall(texts))
    yield from ((key, secret) for key, secret in _candidates(value) if is_literal(secret))


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _texts(child)


def _candidates(value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield from _in_text(value)
    elif isinstance(value, list):
        yield from _in_arguments([item for item in value if isinstance(item, str)])
        for item in value:
            yield from _candidates(item)
    elif isinstance(value, dict):
        for key, item in [*value.items(), *((value[k], value.get(v)) for k, v in _PAIRS if k in value)]:
            if isinstance(key, str) and isinstance(item, str):
                yield from _under_key(key, item)
        for item in value.values():
            yield from _candidates(item)


def _in_text(text: str) -> Iterator[tuple[str, str]]:
    if "=" in text and (setting := _SECRET_SETTING.fullmatch(text)):
        yield "password", setting[1]
    data = _encoded(text)
    yield from (("password", _decoded(data[found.begin : found.end])) for found in secret_forms.find(data))


def _under_key(key: str, value: str) -> Iterator[tuple[str, str]]:
    if _SECRET_KEY.search(key):
        yield key, value
    elif key.lower().endswith(secret_forms.HEADER):
        yield from _in_text(f"{key}: {value}")


def _in_arguments(arguments: list[str]) -> Iterator[tuple[str, str]]:
    tool_flag = ""  # of the last tool that was named
    for argument, following in pairwise([*arguments, ""]):
        if (_SECRET_FLAG.match(argument) or f"{argument} " == tool_flag) and is_value_of(argument, following):
            yield argument, following
        elif tool_flag and argument.startswith(tool_flag):
            yield "password", argument.removeprefix(tool_flag)
        elif tool := _TOOL.fullmatch(argument):
            tool_flag = TOOL_FLAGS[tool[1]]


def masked(text: str) -> str:
    """Without the secrets that the text itself gives away."""
    data = _encoded(text)
    if not (found := sorted(secret_forms.find(data))):
        return text
    parts = []
    done = 0
    for begin, _, end in found:
        if begin >= done:
            parts += [data[done:begin], MASK.encode()]
        done = max(done, end)
    return _decoded(b"".join([*parts, data[done:]]))


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")


def _decoded(data: bytes) -> str:
    return data.decode(errors="replace")


class Redactor:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._secrets = set(secrets) - {""}
        spellings = {
            form for secret in self._secrets for form in (secret, json.dumps(secret, ensure_ascii=False)[1:-1])
        }
        self._spellings = spellings
        self._lengths = set(map(len, spellings))

    def knowing(self, data: object) -> "Redactor":
        return Redactor([*self._secrets, *(secret for _, secret in literal_secrets(data))])

    def text(self, text: str) -> str:
        if text in self._secrets:
            return MASK
        for secret in sorted(self._found_in(text), key=lambda found: (-len(found), found)):
            text = _without(secret, text)
        return masked(text)

    def _found_in(self, text: str) -> set[str]:
        if len(self._spellings) <= 50 * len(self._lengths):
            return {secret for secret in self._spellings if secret in text}
        # With so many, looking up each slice of the text is quicker than searching for each secret.
        slices = (text[at : at + length] for length in self._lengths for at in range(len(text) - length + 1))
        return self._spellings.intersection(slices)

    def data(self, data: T) -> T:
        """A copy of JSON data, in the API's spelling or a manifest's. It equals the data if that holds no secret."""
        return cast(T, self.knowing(data)._copy(data))

    def _copy(self, value: Any) -> Any:
        if isinstance(value, dict):
            # A key changes only if it gives a secret away itself, so a password of `name` leaves that field alone.
            return {masked(key): self._copy(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._copy(item) for item in value]
        return self.text(value) if isinstance(value, str) else value


def _without(secret: str, text: str) -> str:
    if len(secret) < SHORTEST:
        return text.replace(f'"{secret}"', f'"{MASK}"')
    if alone := secret_forms.standing_alone(secret):
        return re.sub(alone, MASK, text)
    return text.replace(secret, MASK)
