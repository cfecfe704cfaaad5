"""Fills in `${{ vars.x }}`, and checks the placeholders that wait for send time."""

import re
from itertools import islice
from typing import Any

from emr_reconciler.aliases import FieldPath, Json
from emr_reconciler.loader.yaml_parser import MAX_CHARACTERS
from emr_reconciler.manifest.normalize import MAX_FAULTS, MAX_SUGGESTED
from emr_reconciler.manifest.problems import Fault
from emr_reconciler.placeholders import PLACEHOLDER, SLOT_NAMES
from emr_reconciler.text import did_you_mean

MAX_VARS_DEPTH = 16

# Names, tags and addresses are shown and stored, so they take neither a secret nor a value that changes.
_PAYLOADS = {"args", "properties", "commands", "configureHadoop", "kerberosAttributes", "additionalInfo"}
_STEP_SETTINGS = {"name", "runId", "schedule", "timeZone", "resize", "stepMonitoringConfiguration"}
_ONE_VAR = re.compile(r"\$\{\{ *vars\.([^{}\s]+) *\}\}")
_SECRET_ID = re.compile(r"secrets\.[\w/+=.@:!-]+(#[\w.-]+)?")


class Substitution:
    def __init__(self, document: Json, faults: list[Fault]) -> None:
        self._document = document
        self._faults = faults
        self._vars = document["vars"] if isinstance(document.get("vars"), dict) else {}
        self._resolved: dict[str, str] = {}
        self._budget = MAX_CHARACTERS
        self._origins: dict[FieldPath, str] = {}  # the var that a value wholly came from
        self.unfilled: set[FieldPath] = set()
        self._broken: set[str] = set()
        self._failures = 0

    def apply(self) -> Json:
        sections = ((key, self._document.get(key)) for key in ("metadata", "spec"))
        return self._document | {key: self._walk(value, (key,)) for key, value in sections if isinstance(value, dict)}

    def traced(self, fault: Fault) -> Fault:
        """The fault, moved to the var that holds the bad value. That may be in another file."""
        key = self._origins.get(fault.path)
        if key is None or fault.at_key:
            return fault
        while ("vars", key) in self._origins:
            key = self._origins["vars", key]
        return Fault(("vars", key), f"{fault.message} (the value comes from vars.{key})")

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
            self._fail(path, "metadata is the job flow's identity, so it takes no ${{ }}")
            self.unfilled.add(path)
            return value
        failures = self._failures
        text = self._expand(value, path, ())
        for name in dict.fromkeys(PLACEHOLDER.findall(text)):
            if cause := self._misplaced(name, path):
                self._fail(path, cause)
        if self._failures > failures:
            self.unfilled.add(path)
        return text

    def _expand(self, text: str, path: FieldPath, trail: tuple[str, ...]) -> str:
        def replacement(match: re.Match[str]) -> str:
            name = match[1]
            if name in SLOT_NAMES or _SECRET_ID.fullmatch(name):
                return f"${{{{ {name} }}}}"
            key = name.removeprefix("vars.")
            if self._budget < 0 or len(self._faults) > MAX_FAULTS:
                return self._fail(path, None)
            if key == name or key not in self._vars:
                return self._fail(path, self._undefined(name))
            if key in trail or len(trail) >= MAX_VARS_DEPTH:
                return self._fail(path, f"{name} refers to itself, or through more than {MAX_VARS_DEPTH} others")
            return self._value(key, path, trail)

        if "${{" in PLACEHOLDER.sub("", text):
            return self._fail(path, "write a substitution as ${{ vars.name }}; there are no expressions")
        failures = self._failures
        expanded = PLACEHOLDER.sub(replacement, text)
        if self._failures == failures and (whole := _ONE_VAR.fullmatch(text)):
            self._origins[path] = whole[1]
        return expanded

    def _value(self, key: str, path: FieldPath, trail: tuple[str, ...]) -> str:
        if key in self._broken or not isinstance(self._vars[key], str):
            return self._fail(path, None)
        if key not in self._resolved:
            failures = self._failures
            self._resolved[key] = self._expand(self._vars[key], ("vars", key), (*trail, key))
            if self._failures > failures:
                self._broken.add(key)
                return ""
        self._budget -= len(self._resolved[key])
        if self._budget < 0:
            return self._fail(path, f"the vars expand to more than {MAX_CHARACTERS >> 20} MB; shorten them")
        return self._resolved[key]

    def _undefined(self, name: str) -> str:
        known = [*(f"vars.{key}" for key in islice(self._vars, MAX_SUGGESTED)), *SLOT_NAMES]
        if name.startswith("vars."):
            return f"${{{{ {name} }}}} is not defined{did_you_mean(name, known, '; add it to vars, beside spec')}"
        # Not quoted: this may be a password that happens to hold the braces.
        advice = did_you_mean(f"vars.{name}" if name in self._vars else name, known)
        return f"${{{{ }}}} takes vars.NAME, secrets.ID or a slot value such as slot.date{advice}"

    def _fail(self, path: FieldPath, message: str | None) -> str:
        """Without a message, the cause is reported elsewhere."""
        self._failures += 1
        if message:
            self._faults.append(Fault(path, message))
        return ""

    def _misplaced(self, name: str, path: FieldPath) -> str | None:
        if name not in SLOT_NAMES and not _SECRET_ID.fullmatch(name):
            return "vars cannot be joined into a further ${{ }}"
        in_step = path[1:2] == ("steps",) and len(path) > 3
        if path[1:2] == ("tags",) or (path[3] in _STEP_SETTINGS if in_step else _PAYLOADS.isdisjoint(path)):
            return f"${{{{ {name} }}}} works only in a step's work, and in arguments, properties and passwords"
        if name not in SLOT_NAMES:
            return None
        spec = self._document["spec"]
        holders = [spec.get("lifecycle"), spec["steps"][path[2]] if in_step else None]
        if path[1] == "instances":
            return f"${{{{ {name} }}}} does not work under instances"
        if not any(isinstance(holder, dict) and "schedule" in holder for holder in holders):
            return f"${{{{ {name} }}}} needs a schedule, on this step or under lifecycle"
        return None
