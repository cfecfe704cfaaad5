"""Turns passwords and access keys into `secrets` references, wherever they occur."""

import re
from collections import Counter
from typing import Any

from emr_reconciler.aliases import FieldPath, Json
from emr_reconciler.errors import UserError
from emr_reconciler.importers.foreign_placeholders import Blanks
from emr_reconciler.placeholders import PLACEHOLDER
from emr_reconciler.redaction.secret_forms import MASK
from emr_reconciler.redaction.values import literal_secrets
from emr_reconciler.text import dotted, first_few

MAX_PASSWORDS = 200
_DISTINCTIVE = 8  # a shorter password, such as `hive`, is also an ordinary word, and is replaced only as a whole one
_TAKE_SECRETS = {"args", "properties", "commands", "kerberosAttributes", "additionalInfo"}


def find(spec: Json, credentials: list[str]) -> dict[str, str]:
    """Each secret value, with a word for it."""
    found = dict.fromkeys(credentials, "aws-credential")
    for key, value in literal_secrets(spec):
        found.setdefault(value, key)
    if len(found) > MAX_PASSWORDS:
        raise UserError(f"the request holds more than {MAX_PASSWORDS} passwords; import it without some of them")
    return found


def gives_away(text: str, found: dict[str, str]) -> bool:
    return any(len(secret) >= _DISTINCTIVE and secret in text for secret in found)


def replaced(spec: Json, found: dict[str, str], name: str, blanks: Blanks, notes: list[str]) -> Json:
    replacer = _Replacer(found, name, blanks)
    if isinstance(tags := spec.get("tags"), dict):
        secret = [key for key, value in tags.items() if any(literal_secrets({key: value}))]
        notes += [f"left out the tag {key!r}: it holds a secret, and a tag takes no reference" for key in secret]
        kept = {key: value for key, value in tags.items() if key not in secret}
        spec = {key: value for key, value in (spec | {"tags": kept}).items() if key != "tags" or kept}
    result: Json = replacer.walk(spec, ())
    for secret_id, places in replacer.places.items():
        notes.append(f"create the secret {secret_id} in Secrets Manager, with the value of {first_few(places, 1)}")
    return result


class _Replacer:
    def __init__(self, found: dict[str, str], name: str, blanks: Blanks) -> None:
        self._found = found
        self._name = name
        self._blanks = blanks
        self._ids: dict[str, str] = {}
        self._uses: Counter[str] = Counter()
        self.places: dict[str, list[str]] = {}
        spellings = (
            re.escape(secret) if len(secret) >= _DISTINCTIVE else rf"(?<![\w./-]){re.escape(secret)}(?![\w./-])"
            for secret in sorted(found, key=len, reverse=True)
        )
        self._pattern = re.compile("|".join([PLACEHOLDER.pattern, *spellings]))

    def walk(self, value: Any, path: FieldPath) -> Any:
        if isinstance(value, dict):
            keys = [self._text(key, path, takes_secrets=False) for key in value]
            return {key: self.walk(item, (*path, key)) for key, item in zip(keys, value.values(), strict=True)}
        if isinstance(value, list):
            return [self.walk(item, (*path, index)) for index, item in enumerate(value)]
        if value == MASK:  # EMR hid it, so nothing says which of these are the same
            return self._reference(dotted(path), next(part for part in path[::-1] if isinstance(part, str)), path)
        return self._text(value, path, not _TAKE_SECRETS.isdisjoint(path)) if isinstance(value, str) else value

    def _text(self, text: str, path: FieldPath, takes_secrets: bool) -> str:
        def replacement(match: re.Match[str]) -> str:
            if match[0] not in self._found:
                return match[0]
            if takes_secrets:
                return self._reference(match[0], self._found[match[0]], path)
            if len(match[0]) < _DISTINCTIVE:
                return match[0]
            return self._blanks.add("not_secret", f"{dotted(path)} held a password, and takes no secret")

        return self._pattern.sub(replacement, text)

    def _reference(self, identity: str, key: str, path: FieldPath) -> str:
        if identity not in self._ids:
            word = re.sub(r"[^A-Za-z0-9._]+", "-", key).strip("-")[-60:]
            word = "password" if gives_away(word, self._found) else word
            self._uses[word] += 1
            self._ids[identity] = f"{self._name}/{word}" + (f"/{self._uses[word]}" if self._uses[word] > 1 else "")
        self.places.setdefault(self._ids[identity], []).append(dotted(path))
        return f"${{{{ secrets.{self._ids[identity]} }}}}"
