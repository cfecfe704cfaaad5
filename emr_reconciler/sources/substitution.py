"""Fills in `${{ vars.x }}`, and checks the placeholders that wait for send time."""

import re
from typing import Any

from emr_reconciler.model.base import FieldPath, Json
from emr_reconciler.model.placeholders import PLACEHOLDER, SLOT_NAMES
from emr_reconciler.model.spelling import Fault, did_you_mean
from emr_reconciler.sources.parsing import MAX_CHARACTERS

MAX_VARS_DEPTH = 16

# Names, tags and addresses are shown and stored, so they take neither a secret nor a value that changes.
_PAYLOADS = {"args", "properties", "commands", "configureHadoop", "kerberosAttributes", "additionalInfo"}
_STEP_SETTINGS = {"name", "runId", "schedule", "timeZone", "resize", "stepMonitoringConfiguration"}
_SECRET_ID = re.compile(r"secrets\.[\w/+=.@:!-]+(#[\w.-]+)?")


class Substitution:
    def __init__(self, document: Json, faults: list[Fault]) -> None:
        self._document, self._faults = document, faults
        self._vars = document["vars"] if isinstance(document.get("vars"), dict) else {}
        self._resolved: dict[str, str] = {}
        self._budget = MAX_CHARACTERS

    def apply(self) -> Json:
        return self._document | {
            key: self._walk(self._document[key], (key,)) for key in ("metadata", "spec") if key in self._document
        }

    def _walk(self, value: Any, path: FieldPath) -> Any:
        if isinstance(value, dict):
            for key in (key for key in value if "${{" in key):
                self._faults.append(Fault((*path, key), "${{ }} works in values, not in keys", at_key=True))
            return {key: self._walk(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self._walk(item, (*path, index)) for index, item in enumerate(value)]
        if not isinstance(value, str) or "${{" not in value:
            return value
        if path[0] == "metadata":
            self._faults.append(Fault(path, "metadata is the job flow's identity, so it takes no ${{ }}"))
            return value
        text = self._expand(value, path, ())
        for name in dict.fromkeys(PLACEHOLDER.findall(text)):
            if cause := self._misplaced(name, path):
                self._faults.append(Fault(path, cause))
        return text

    def _expand(self, text: str, path: FieldPath, trail: tuple[str, ...]) -> str:
        def replacement(match: re.Match[str]) -> str:
            name = match[1]
            if name in SLOT_NAMES or _SECRET_ID.fullmatch(name):
                return f"${{{{ {name} }}}}"
            key = name.removeprefix("vars.")
            if key == name or not isinstance(self._vars.get(key), str):
                known = [*(f"vars.{key}" for key in self._vars), *SLOT_NAMES]
                advice = did_you_mean(name, known, "; there are vars.NAME, slot.date and secrets.ID")
                return self._fail(path, f"${{{{ {name} }}}} is not defined{advice}")
            if key in trail or len(trail) >= MAX_VARS_DEPTH:
                return self._fail(path, f"{name} refers to itself, or through more than {MAX_VARS_DEPTH} others")
            if key not in self._resolved:
                self._resolved[key] = self._expand(self._vars[key], ("vars", key), (*trail, key))
            self._budget -= len(self._resolved[key])
            if self._budget < 0:
                return self._fail(path, f"the vars expand to more than {MAX_CHARACTERS >> 20} MB")
            return self._resolved[key]

        if "${{" in PLACEHOLDER.sub("", text):
            return self._fail(path, "write a substitution as ${{ vars.name }}; there are no expressions")
        return PLACEHOLDER.sub(replacement, text)

    def _fail(self, path: FieldPath, message: str) -> str:
        if self._budget >= 0 or not self._faults:
            self._faults.append(Fault(path, message))
        return ""

    def _misplaced(self, name: str, path: FieldPath) -> str | None:
        in_step = path[1:2] == ("steps",) and len(path) > 3
        if path[1:2] == ("tags",) or (path[3] in _STEP_SETTINGS if in_step else _PAYLOADS.isdisjoint(path)):
            return f"${{{{ {name} }}}} works only in a step's work, and in arguments, properties and passwords"
        if name not in SLOT_NAMES:
            return None if name.startswith("secrets.") else f"${{{{ {name} }}}} is not defined"
        spec = self._document["spec"]
        holders = [spec.get("lifecycle"), spec["steps"][path[2]] if in_step else None]
        if path[1] == "instances":
            return f"${{{{ {name} }}}} does not work under instances"
        if not any(isinstance(holder, dict) and "schedule" in holder for holder in holders):
            return f"${{{{ {name} }}}} needs a schedule, on this step or under lifecycle"
        return None
