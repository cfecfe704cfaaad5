"""Checks documents against botocore's model of EMR.

botocore's own validator leaves enums, upper limits and patterns to the service, so they are checked here.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import botocore.session

from emr_reconciler.simulator.errors import invalid

Json = dict[str, Any]

_TYPES: dict[str, tuple[type, ...]] = {
    "structure": (dict,),
    "map": (dict,),
    "list": (list,),
    "string": (str,),
    "boolean": (bool,),
    "integer": (int,),
    "long": (int,),
    "double": (int, float),
    "timestamp": (int, float),
}


def present(**members: Any) -> Json:
    """A structure as EMR sends it: unset members are left out."""
    return {name: value for name, value in members.items() if value is not None}


def pick(source: Json, *names: str) -> Json:
    return {name: source[name] for name in names if name in source}


@cache
def service_model() -> Any:
    return botocore.session.get_session().get_service_model("emr")


def check_request(operation: str, params: Any) -> None:
    found = list(violations(service_model().operation_model(operation).input_shape, params))
    if found:
        errors = "error" if len(found) == 1 else "errors"
        raise invalid(f"{len(found)} validation {errors} detected: {'; '.join(found)}")


def violations(shape: Any, value: Any, path: str = "") -> Iterator[str]:
    kind = shape.type_name
    if type(value) not in _TYPES[kind]:
        yield _violation(path, f"be of type {kind}")
    elif kind == "structure":
        for name in shape.required_members:
            if name not in value:
                yield _violation(_member(path, name), "not be null")
        for name, member in value.items():
            if name in shape.members:
                yield from violations(shape.members[name], member, _member(path, name))
            else:
                yield _violation(_member(path, name), "be part of the API")
    elif kind == "list":
        for position, item in enumerate(value, 1):
            yield from violations(shape.member, item, f"{path}.{position}.member")
    elif kind == "map":
        for key, item in value.items():
            yield from violations(shape.value, item, f"{path}.{key}")
    else:
        for constraint in _broken_constraints(shape.metadata, value):
            yield _violation(path, constraint)


def _broken_constraints(limits: Json, value: Any) -> Iterator[str]:
    measure, size = ("length", len(value)) if isinstance(value, str) else ("value", value)
    if "min" in limits and size < limits["min"]:
        yield f"have {measure} greater than or equal to {limits['min']}"
    if "max" in limits and size > limits["max"]:
        yield f"have {measure} less than or equal to {limits['max']}"
    if "enum" in limits and value not in limits["enum"]:
        yield f"satisfy enum value set: [{', '.join(limits['enum'])}]"
    if "pattern" in limits and not _compiled(limits["pattern"]).fullmatch(value):
        yield f"satisfy regular expression pattern: {limits['pattern']}"


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    # The model spells the characters above U+FFFF as Java's surrogate pairs.
    return re.compile(pattern.replace(r"\uD800\uDC00-\uDBFF\uDFFF", r"\U00010000-\U0010FFFF"))


def _member(path: str, name: str) -> str:
    return f"{path}.{name[:1].lower()}{name[1:]}".removeprefix(".")


def _violation(path: str, constraint: str) -> str:
    return f"Value at '{path}' failed to satisfy constraint: Member must {constraint}"
