"""`extends`: which templates a job flow is made of, and how they merge."""

import re
from itertools import islice
from typing import Any

from pydantic import ValidationError

from emr_reconciler.aliases import Json
from emr_reconciler.loader.documents import Layer, place
from emr_reconciler.loader.field_errors import explain
from emr_reconciler.manifest.normalize import MAX_FAULTS, MAX_SUGGESTED, excerpt
from emr_reconciler.manifest.problems import Fault, Problem
from emr_reconciler.manifest.spec import Document
from emr_reconciler.text import did_you_mean

MAX_EXTENDS_DEPTH = 16
MAX_TEMPLATES = 64  # behind one job flow


class Templates:
    """A revision's templates. A fault in one is reported there, and not again at each job flow that extends it."""

    def __init__(self, layers: list[Layer], unreadable: list[bytes], problems: list[Problem]) -> None:
        self._problems = problems
        self._unreadable = {
            word for data in unreadable if b"template" in data.lower() for word in re.findall(rb"[\w.-]+", data)
        }
        self._by_name: dict[str, Layer] = {}
        self.faulty: set[Layer] = set()
        for layer in layers:
            faults = _faults(layer)
            problems += [place(fault, [layer]) for fault in faults[:MAX_FAULTS]]
            if faults:
                self.faulty.add(layer)
            if layer.identity:
                self._by_name[layer.identity] = layer

    def lineage(self, job_flow: Layer) -> tuple[Layer, ...]:
        """The layers in merge order, ending with the job flow, or none. A template reached twice counts once."""
        order: dict[Layer, None] = {}
        return tuple(order) if self._visit(job_flow, (), order) else ()

    def _visit(self, layer: Layer, trail: tuple[Layer, ...], order: dict[Layer, None]) -> bool:
        extends = layer.spec.get("extends", [])
        for index, name in enumerate(extends if isinstance(extends, list) else [extends]):
            if not isinstance(name, str):
                cause = "extends lists templates by name, as in [base, spark]"
            elif (parent := self._by_name.get(name)) is None:
                if name.encode() in self._unreadable:
                    return False  # it is probably in a file that does not parse
                advice = did_you_mean(name, islice(self._by_name, MAX_SUGGESTED), "; it must be in the same source")
                cause = f"no Template is called {excerpt(name)}{advice}"
            elif parent is layer or parent in trail:
                cause = f"{excerpt(name)} extends itself, by way of this template; break the circle"
            elif len(trail) >= MAX_EXTENDS_DEPTH:
                cause = f"extends goes more than {MAX_EXTENDS_DEPTH} templates deep; merge some of them"
            elif parent not in order and len(order) + len(trail) >= MAX_TEMPLATES:
                cause = f"a job flow can be made of at most {MAX_TEMPLATES} templates; merge some of them"
            elif parent in order or self._visit(parent, (*trail, layer), order):
                continue
            else:
                return False
            self._problems.append(place(Fault(("spec", "extends", index), cause), [layer]))
            return False
        order[layer] = None
        return True


def merge(layers: list[Layer]) -> Json:
    merged: Json = {}
    for layer in layers:
        merged = _merged(merged, layer.content)
    return merged | {"metadata": layers[-1].content.get("metadata", {})}


def _merged(base: Any, over: Any) -> Any:
    if not (base and isinstance(base, dict) and isinstance(over, dict)):
        return over
    return base | {key: _merged(base.get(key), value) for key, value in over.items()}


def _faults(template: Layer) -> list[Fault]:
    """The faults that a template has by itself, so that one that no job flow uses is checked too."""
    lifecycle = template.spec.get("lifecycle")
    faults = [
        Fault(("spec", "lifecycle", field), f"{field} cannot be shared; set it on each JobFlow", at_key=True)
        for field in ("state", "adopt")
        if isinstance(lifecycle, dict) and field in lifecycle
    ]
    if not template.identity:
        faults.append(Fault(("metadata",), "a Template needs a metadata.name"))
    try:
        Document.model_validate(template.content)
    except ValidationError as error:
        faults += explain(error, partial=True)
    return faults
