"""Flattened fields that hold a secret. The ledger keeps such a value sealed: masked, with a digest to compare it by."""

import re
from collections.abc import Mapping

from emr_reconciler.digest import digest
from emr_reconciler.placeholders import SECRET
from emr_reconciler.redaction.secret_forms import MASK
from emr_reconciler.redaction.values import Redactor, masked

_SEAL = "\0"
_REFERENCE = "\1"
_PLAIN_START = re.compile(f"^[^{_SEAL}{_REFERENCE}]{{0,3}}")


def sealed(flat: Mapping[str, str], redactor: Redactor) -> dict[str, str]:
    """Values that hold a secret are masked, and carry a digest by which to compare them."""
    hidden = {path: redactor.text(text) for path, text in flat.items()}
    return {
        path: text if text == flat[path] else f"{text}{_SEAL}{digest(path, flat[path])}"
        for path, text in hidden.items()
    }


def is_sealed(value: str) -> bool:
    return _SEAL in value


def shown(value: str | None) -> str | None:
    """Masked again, since the release that stored the value may have known fewer forms of secret."""
    return value and masked(value.partition(_SEAL)[0])


def identical(path: str, one: str, other: str) -> bool:
    """Whether two values were made from the same text, whatever was masked in either."""
    return len({value.partition(_SEAL)[2] or digest(path, value) for value in (one, other)}) == 1


def unsealed(flat: Mapping[str, str], guesses: set[str]) -> set[str]:
    """The guesses whose digest is that of a sealed value. This finds a password in a text without knowing it."""
    return {
        guess
        for path, value in flat.items()
        if value.startswith(MASK + _SEAL)
        for guess in guesses
        if concealed(path, guess) == value
    }


def same(path: str, one: str | None, other: str | None) -> bool:
    """Whether a field is unchanged.

    This must not depend on which release masked the values, or an upgrade could replace a cluster.
    """
    if one == other or one is None or other is None:
        return one == other
    if identical(path, one, other):
        return True
    # Moving a password into Secrets Manager changes nothing on the cluster.
    moved = bool(SECRET.search(one)) != bool(SECRET.search(other)) and _SEAL in one + other
    return moved and _alike_but_for_secrets(_outline(one), _outline(other))


def _outline(value: str) -> str:
    """The value with each secret reference, and each mask, shrunk to one special character."""
    return SECRET.sub(_REFERENCE, value.partition(_SEAL)[0]).replace(MASK, _SEAL)


def _alike_but_for_secrets(one: str, other: str) -> bool:
    """Whether two outlines differ only in their secrets.

    A mask matches a reference, or one value that the release which wrote the other outline masked only in part or not
    at all.
    """
    while one and other:
        # If both have a mask and only one has a space after it, the other mask also covers the following words.
        in_part = one[0] == other[0] == _SEAL and (one[1:2] == " ") != (other[1:2] == " ")
        if not in_part and (one[0] == other[0] or {one[0], other[0]} == {_SEAL, _REFERENCE}):
            one = one[1:]
            other = other[1:]
            continue
        if one[0] != _SEAL or (in_part and one[1:2] == " "):
            one, other = other, one
        value = _first_value(other, following=_PLAIN_START.findall(one[1:])[0])
        if one[0] != _SEAL or not value or _REFERENCE in value:
            return False
        one = one[1:]
        other = other.removeprefix(value)
    return one == other


def _first_value(text: str, following: str) -> str:
    """`following` is how the text goes on after the value, or empty if it runs to the end."""
    return text.partition(following)[0] if following else text


def concealed(path: str, text: str) -> str:
    return f"{MASK}{_SEAL}{digest(path, text)}"
