"""Puts pydantic's errors in the manifest's own words. A value is quoted only if it cannot be a secret."""

import re

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from emr_reconciler.model.base import FieldPath
from emr_reconciler.model.spelling import Fault, did_you_mean

_EXPECTED = {
    "bool": "true or false",
    "int": "a whole number",
    "float": "a number",
    "finite": "a number",
    "string": "text",
    "tuple": "a list",
    "dict": "a map",
    "model": "a map",
}
_ADVICE = {
    "keepJobFlowAliveWhenNoSteps": ": true for a long-running cluster, false for a transient job",
    "stages": ": one list for each of the script's steps, as in [[mapper, reducer], [reducer]]",
}


def explain(error: ValidationError) -> list[Fault]:
    faults = []
    for detail in error.errors(include_url=False):
        path = tuple(part for part in detail["loc"] if part not in ("<on>", "<off>"))
        faults.append(Fault(path, _message(detail, path)))
    return faults


def _message(detail: ErrorDetails, path: FieldPath) -> str:
    kind, given, context = detail["type"], detail["input"], detail.get("ctx", {})
    field = next((part for part in reversed(path) if isinstance(part, str)), "the document")
    subject = f"an item of {field}" if path and isinstance(path[-1], int) else field
    if kind == "missing":
        return f"{field} is required{_ADVICE.get(field, '')}"
    if kind == "value_error":
        return f"{field}: {context['error']}"
    if kind == "literal_error":
        choices = re.findall(r"'(.*?)'", context["expected"])
        if choices == ["off"]:
            return f"{field} must be a map, or `off` to remove it"
        return f"{subject} cannot be {_shown(given)}{did_you_mean(str(given), choices, '; use ' + ', '.join(choices))}"
    if kind == "string_pattern_mismatch":
        return f"{field} must be a cluster id, as in j-2AXXXXXXGAPLF"
    if kind.endswith(("_type", "_parsing", "_number")) and (expected := _EXPECTED.get(kind.partition("_")[0])):
        if expected == "text":
            return f"{subject} must be text, not {_shown(given)}; put it in quotes"
        if expected in ("a list", "a map") and isinstance(given, str):
            return f"{subject} must be {expected}, not text" + (", as in [ls, -l, /tmp]" if field == "command" else "")
        return f"{subject} must be {expected}, not {_shown(given)}"
    return subject + re.sub(r"^\w+ should", " must", detail["msg"]).replace(" after validation", "")


def _shown(value: object) -> str:
    if isinstance(value, str):
        return repr(value[:60])
    return "a map" if isinstance(value, dict) else "a list" if isinstance(value, list) else "empty"
