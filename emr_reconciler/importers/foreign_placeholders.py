"""Another tool's unrendered placeholders become undefined `vars`, so the manifest is invalid until they are filled."""

import re
from collections import Counter
from typing import Any

from emr_reconciler.aliases import FieldPath
from emr_reconciler.text import dotted

WITHHELD = "\0withheld"  # stands for a value of EMR's that may be a secret

_PLACEHOLDER = re.compile(
    r"(?P<ours>\$\{\{\s*secrets\.[^{}\s]+\s*\}\})"
    r"|\$?\{\{.{1,300}?\}\}(?!\})|\{%.{1,300}?%\}"  # Jinja, and JSONata in Step Functions
    r"|\$\{(?:var|local)\.[\w.-]{1,100}\}"  # Terraform
    r"|(?P<angled><[A-Za-z][\w .-]{0,80}(?<! )>)"
    r"|\bYOUR[-_][A-Z][A-Z_-]{0,80}"
)
_STAND_IN = re.compile(r"(?:subnet|sg|ami)-x{3,}", re.IGNORECASE)
_NAMESPACE = re.compile(r"^\W*(?:var\.value|var\.json|params|vars?|local)\.")


class Blanks:
    def __init__(self) -> None:
        self.origins: dict[str, str] = {}  # by the name under `vars`
        self._names: dict[str, str] = {}
        self._uses: Counter[str] = Counter()

    def add(self, hint: str, origin: str) -> str:
        """The reference to write. The same origin always gets the same one."""
        if origin not in self._names:
            name = re.sub(r"[^A-Za-z0-9]+", "_", _NAMESPACE.sub("", hint))[:40].strip("_") or "value"
            self._uses[name] += 1
            name += f"-{self._uses[name]}" if self._uses[name] > 1 else ""
            self._names[origin] = name
            self.origins[name] = origin
        return f"${{{{ vars.{self._names[origin]} }}}}"

    def for_withheld(self, value: Any, path: FieldPath = ()) -> Any:
        if isinstance(value, dict):
            return {key: self.for_withheld(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self.for_withheld(item, (*path, index)) for index, item in enumerate(value)]
        if value != WITHHELD:
            return value
        field = path[:-1] if isinstance(path[-1], int) else path  # one placeholder stands for a whole list of arguments
        return self.add("withheld", f"withheld: {dotted(field)} could hold a secret")

    def marked(self, value: Any, notes: list[str], path: FieldPath = ()) -> Any:
        if isinstance(value, dict):
            return {
                self.marked(key, notes, path): self.marked(item, notes, (*path, key)) for key, item in value.items()
            }
        if isinstance(value, list):
            return [self.marked(item, notes, (*path, index)) for index, item in enumerate(value)]
        if not isinstance(value, str):
            return value
        if _STAND_IN.fullmatch(value):
            notes.append(f"{dotted(path)} is {value}, which looks like a stand-in; check it")
        # Markup, and patterns such as Hue's uid=<username>, have angle brackets of their own.
        own_brackets = "</" in value or dotted(path).lower().endswith("pattern")

        def reference(match: re.Match[str]) -> str:
            if match["angled"] and own_brackets:
                notes.append(f"kept the angle brackets in {dotted(path)} as text; check that they are no placeholder")
            kept = match["ours"] or (match["angled"] and own_brackets)
            return match[0] if kept else self.add(match[0], f"was {match[0]}")

        return _PLACEHOLDER.sub(reference, value)
