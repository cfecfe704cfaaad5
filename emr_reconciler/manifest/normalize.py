"""Brings hand-written or pasted data into one spelling, guided by the models, before it is merged or checked."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any, get_args, get_origin

from emr_reconciler.aliases import FieldPath, Json
from emr_reconciler.manifest.base import Model
from emr_reconciler.manifest.problems import Fault
from emr_reconciler.manifest.spec import Application, Document
from emr_reconciler.redaction.secret_forms import NAME
from emr_reconciler.redaction.values import masked
from emr_reconciler.text import fold, suggestion

MAX_FAULTS = 100  # reported for one document; describing and locating a fault costs far more than finding it
MAX_SUGGESTED = 200  # of the user's own names that one typo is compared with

# What the console, the AWS CLI and Terraform call these fields.
_OTHER_NAMES = {
    "instanceprofile": "jobFlowRole",
    "keyname": "ec2KeyName",
    "subnetid": "ec2SubnetId",
    "primaryinstancetype": "masterInstanceType",
    "coreinstancetype": "slaveInstanceType",
    "release": "releaseLabel",
    "arguments": "args",
}


Tidy = Callable[[Any, FieldPath, list[Fault]], Any]


@dataclass(frozen=True)
class Field:
    name: str  # camelCase
    model: type[Model] | None  # of the value, or of its items
    tidy: Tidy | None


def tidy(model: type[Model], value: Any, path: FieldPath, faults: list[Fault]) -> Any:
    """`value` with camelCase keys, long forms for short ones, and nothing empty."""
    if model is Application and isinstance(value, str):
        return {"name": value}
    if not isinstance(value, dict):
        return value
    fields = fields_of(model)
    tidied: Json = {}
    for key, item in value.items():
        field = fields.get(key) or fields.get(fold(key))
        if field is None:
            if len(faults) > MAX_FAULTS:
                continue
            message, meant = _unknown(model, key)
            faults.append(Fault((*path, key), message, at_key=True))
            # Read it as what was meant, so that the typo is not also reported as a missing field.
            if meant and item and all(fold(other) != fold(meant.name) for other in value):
                tidied[meant.name] = meant.tidy(item, (*path, key), faults) if meant.tidy else item
            continue
        if field.name in tidied:
            faults.append(Fault((*path, key), f"{field.name} is given twice, in two spellings", at_key=True))
        if field.tidy:
            item = field.tidy(item, (*path, field.name), faults)
        if item or item in ("", 0):
            tidied[field.name] = item
    return tidied


@cache
def fields_of(model: type[Model]) -> dict[str, Field]:
    """By camelCase and by folded name."""
    fields = {}
    for info in model.model_fields.values():
        name = str(info.validation_alias)
        inner = model if name == "configurations" and "classification" in model.model_fields else None
        inner = inner or next((part for part in _parts(info.annotation) if _is_model(part)), None)
        origins = {get_origin(part) for part in _parts(info.annotation)}
        fields[name] = fields[fold(name)] = Field(name, inner, _tidier(inner, origins))
    return fields


def _parts(annotation: Any) -> Iterable[Any]:
    yield annotation
    for argument in get_args(annotation):
        yield from _parts(argument)


def _is_model(part: Any) -> bool:
    return isinstance(part, type) and issubclass(part, Model)


def _tidier(model: type[Model] | None, origins: set[Any]) -> Tidy | None:
    if model is None:
        return _tidy_map if dict in origins else None
    if tuple not in origins:
        return lambda value, path, faults: tidy(model, value, path, faults)
    return lambda value, path, faults: (
        [tidy(model, item, (*path, index), faults) for index, item in enumerate(value)]
        if isinstance(value, list)
        else value
    )


def _tidy_map(value: Any, path: FieldPath, faults: list[Fault]) -> Any:
    """A user's own map, or the API's list of Key and Value. Its keys are left alone."""
    if isinstance(value, list):
        entries = value
        value = {}
        for index, entry in enumerate(entries):
            pair = {fold(key): item for key, item in entry.items()} if isinstance(entry, dict) else {}
            if not isinstance(key := pair.get("key"), str) or set(pair) - {"key", "value"}:
                faults.append(Fault((*path, index), f"write {path[-1]} as a map, or as a list of Key and Value"))
            elif key in value:
                faults.append(Fault((*path, index), f"{excerpt(key)} is given twice; remove one"))
            else:
                value[key] = pair.get("value") or ""
    return {key: item for key, item in value.items() if item is not None} if isinstance(value, dict) else value


def excerpt(text: str) -> str:
    """Quoted for a message. What follows `=`, `:` or a secret's name is left out, since it may be a password."""
    # Masked before it is cut and escaped, either of which could hide what gives a secret away.
    safe = masked(text[:1000])
    end = re.search(rf"[=:]|{NAME}\s", safe[:60])
    shown = safe[: end.end() if end else 60]
    return repr(shown if shown == safe else f"{shown}...")


def _unknown(model: type[Model], key: str) -> tuple[str, Field | None]:
    fields = fields_of(model)
    names = list(dict.fromkeys(field.name for field in fields.values()))
    unknown = f"unknown field {excerpt(key)}"
    homes = _homes().get(fold(key))
    other = _OTHER_NAMES.get(fold(key))
    if key.endswith(".$"):
        return f"{unknown}; .$ is a Step Functions path, so drop it and give the value", fields.get(fold(key[:-2]))
    if siblings := [name for name in names if len(key) > 5 and fold(name).endswith(fold(key))]:
        return f"{unknown}; did you mean {' or '.join(siblings[:3])}?", fields[siblings[0]]
    if homes:
        return f"{unknown} here; it belongs under {' or '.join(homes[:2])} (check its indentation)", None
    if close := other if other in names else suggestion(key, names):
        return f"{unknown}; did you mean {close}?", fields[close]
    if other:
        return f"{unknown}; did you mean {other}, under {_homes()[fold(other)][0]}?", None
    if len(names) > 20:
        return f"{unknown}; `emr-reconciler schema` lists the fields", None
    return f"{unknown}; the fields here are {', '.join(names)}", None


@cache
def _homes() -> dict[str, list[str]]:
    """Where each field name is valid, shallowest first."""
    homes: dict[str, list[str]] = {}
    queue: list[tuple[str, type[Model]]] = [("", Document)]
    for path, model in queue:
        for name in dict.fromkeys(field.name for field in fields_of(model).values()):
            homes.setdefault(fold(name), []).append(path or "the top level")
            if (inner := fields_of(model)[name].model) and all(inner is not seen for _, seen in queue):
                queue.append((f"{path}.{name}".lstrip("."), inner))
    return homes
