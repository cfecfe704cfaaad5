"""Puts pydantic's errors in the manifest's own words. A value is quoted only if it cannot be a secret."""

import re

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from emr_reconciler.aliases import FieldPath
from emr_reconciler.manifest.normalize import MAX_FAULTS, excerpt
from emr_reconciler.manifest.problems import Fault
from emr_reconciler.text import did_you_mean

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
_WHEN_MISSING = {
    "keepJobFlowAliveWhenNoSteps": ": true for a long-running cluster, false for a transient job",
    "stages": ": one list for each of the script's steps, as in [[mapper, reducer], [reducer]]",
    "instances": ", with keepJobFlowAliveWhenNoSteps and the instance types and counts",
}
_EXAMPLES = {
    "applications": "[Spark, Hive]",
    "args": "[--day, monday]",
    "bootstrapActions": "[{scriptBootstrapAction: {path: s3://bucket/setup.sh}}]",
    "command": "[ls, -l, /tmp]",
    "configurations": "[{classification: spark-defaults, properties: {spark.executor.cores: 2}}]",
    "hive": "{script: s3://bucket/load.hql}",
    "idleTimeout": "3600 (seconds)",
    "lifecycle": "{state: absent}",
    "pig": "{script: s3://bucket/report.pig}",
    "script": "{path: s3://bucket/run.sh}",
    "spark": "{application: s3://bucket/job.py}",
    "steps": "[{name: list, command: [ls]}]",
}


def explain(error: ValidationError, partial: bool = False) -> list[Fault]:
    """A `partial` document is a template, which may lack fields and has its vars still to fill."""
    faults = []
    for detail in error.errors(include_url=False):
        if partial and (detail["type"] == "missing" or (isinstance(detail["input"], str) and "${{" in detail["input"])):
            continue
        path = tuple(part for part in detail["loc"] if part not in ("<on>", "<off>"))
        faults.append(Fault(path, _message(detail, path)))
        if len(faults) == MAX_FAULTS:
            break
    return faults


def _message(detail: ErrorDetails, path: FieldPath) -> str:
    kind = detail["type"]
    given = detail["input"]
    context = detail.get("ctx", {})
    field = next((part[:100] for part in reversed(path) if isinstance(part, str)), "the document")
    subject = f"an item of {field}" if path and isinstance(path[-1], int) else field
    if kind == "missing":
        return f"{'metadata.' * (path == ('metadata', 'name'))}{field} is required{_WHEN_MISSING.get(field, '')}"
    if kind == "value_error":
        return (
            f"{field}: {context['error']}" if isinstance(given, str) else f"{field} must be text, not {_shown(given)}"
        )
    if kind == "literal_error":
        choices = re.findall(r"'(.*?)'", context["expected"])
        if choices == ["off"]:
            return f"{field} must be a map, or `off` to remove it"
        advice = did_you_mean(given if isinstance(given, str) else "", choices, f"; use {', '.join(choices)}")
        return f"{subject} cannot be {_shown(given)}{advice}"
    if kind == "string_pattern_mismatch":
        return f"{field} must be a cluster id, as in j-2AXXXXXXGAPLF"
    if kind.endswith(("_type", "_parsing", "_number")) and (expected := _EXPECTED.get(kind.partition("_")[0])):
        if expected == "text":
            return f"{subject} must be text, not {_shown(given)}; put it in quotes"
        shown = "text" if expected in ("a list", "a map") and isinstance(given, str) else _shown(given)
        example = f"; for example, {field}: {_EXAMPLES[field]}" if field in _EXAMPLES else ""
        return f"{subject} must be {expected}, not {shown}{example}"
    return subject + re.sub(r"^\w+ should", " must", detail["msg"]).replace(" after validation", "")


def _shown(value: object) -> str:
    if isinstance(value, str):
        return excerpt(value)
    if isinstance(value, dict):
        return "a map"
    return "a list" if isinstance(value, list) else "empty"
