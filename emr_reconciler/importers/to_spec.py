"""A request in any spelling as a `spec`: camelCase, short forms, nothing empty, and only what a manifest has."""

from typing import Any

from emr_reconciler.aliases import FieldPath, Json
from emr_reconciler.manifest.base import Model
from emr_reconciler.manifest.normalize import fields_of, tidy
from emr_reconciler.manifest.problems import Fault
from emr_reconciler.manifest.spec import Spec
from emr_reconciler.text import did_you_mean, dotted, fold

_LISTS = ("args", "ec2subnetids", "additionalmastersecuritygroups", "additionalslavesecuritygroups")


def spec_of(request: Json, notes: list[str]) -> Json:
    faults: list[Fault] = []
    spec: Json = tidy(Spec, _known(Spec, _with_paths_named(request), (), notes), (), faults)
    notes += [f"left out part of {dotted(fault.path)}: {fault.message}" for fault in faults]
    if isinstance(applications := spec.get("applications"), list):
        spec["applications"] = [
            each["name"] if isinstance(each, dict) and list(each) == ["name"] else each for each in applications
        ]
    return spec


def _with_paths_named(value: Any) -> Any:
    """Step Functions computes `Key.$` from its input, so the value is a placeholder for Key."""
    if isinstance(value, list):
        return [_with_paths_named(item) for item in value]
    if not isinstance(value, dict):
        return value
    named = {}
    for key, item in value.items():
        if key.endswith(".$") and isinstance(item, str):
            key = key[:-2]
            item = f"{{{{ {item} }}}}"
            item = [item] if fold(key) in _LISTS else item
        named[key] = _with_paths_named(item)
    return named


def _known(model: type[Model], value: Any, path: FieldPath, notes: list[str]) -> Any:
    if isinstance(value, list):
        return [_known(model, item, (*path, index), notes) for index, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    fields = fields_of(model)
    known = {}
    for key, item in value.items():
        if field := fields.get(fold(key)):
            if item != "" or field.name == "value":
                known[key] = _known(field.model, item, (*path, key), notes) if field.model else item
        elif item:
            advice = did_you_mean(key, [each.name for each in fields.values()])
            notes.append(f"left out {dotted((*path, key))}: a manifest has no such field{advice}")
    return known
