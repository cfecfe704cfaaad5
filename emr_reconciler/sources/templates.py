"""`extends`: which templates a job flow is made of, and how they merge."""

from collections.abc import Mapping
from typing import Any

from emr_reconciler.model.base import Json
from emr_reconciler.model.problems import Problem
from emr_reconciler.model.spelling import Fault, did_you_mean
from emr_reconciler.sources.documents import Layer, place

MAX_EXTENDS_DEPTH = 16


def lineage(job_flow: Layer, templates: Mapping[str, Layer], problems: list[Problem]) -> list[Layer] | None:
    """The layers in merge order, ending with the job flow. A template that is reached twice counts once."""
    order: dict[Layer, None] = {}

    def visit(layer: Layer, trail: tuple[Layer, ...]) -> bool:
        extends = layer.spec.get("extends", [])
        for index, name in enumerate(extends if isinstance(extends, list) else [extends]):
            parent = templates.get(name) if isinstance(name, str) else None
            if parent is None:
                cause = f"no valid Template is called {name!r}{did_you_mean(str(name), templates)}"
            elif parent is layer or parent in trail:
                cause = f"{name!r} extends itself, by way of this template"
            elif len(trail) >= MAX_EXTENDS_DEPTH:
                cause = f"extends goes more than {MAX_EXTENDS_DEPTH} templates deep"
            elif parent in order or visit(parent, (*trail, layer)):
                continue
            else:
                return False
            problems.append(place(Fault(("spec", "extends", index), cause), [layer]))
            return False
        order[layer] = None
        return True

    return list(order) if visit(job_flow, ()) else None


def merge(layers: list[Layer]) -> Json:
    merged: Json = {}
    for layer in layers:
        merged = _merged(merged, layer.content)
    return merged | {"metadata": layers[-1].content.get("metadata", {})}


def _merged(base: Any, over: Any) -> Any:
    if not (base and isinstance(base, dict) and isinstance(over, dict)):
        return over
    return base | {key: _merged(base.get(key), value) for key, value in over.items()}


def template_faults(template: Layer) -> list[Fault]:
    lifecycle = template.spec.get("lifecycle")
    faults = [] if template.identity else [Fault(("metadata",), "a Template needs a metadata.name")]
    return faults + [
        Fault(("spec", "lifecycle", field), f"{field} cannot be shared; set it on each JobFlow", at_key=True)
        for field in ("state", "adopt")
        if isinstance(lifecycle, dict) and field in lifecycle
    ]
