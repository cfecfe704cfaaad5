"""One job flow's layers to a manifest, or to all of its faults at once."""

from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from emr_reconciler.aliases import FieldPath, Json
from emr_reconciler.loader.documents import Layer
from emr_reconciler.loader.field_errors import explain
from emr_reconciler.loader.job_files import JobFiles
from emr_reconciler.loader.templates import merge
from emr_reconciler.loader.variables import Substitution
from emr_reconciler.manifest import validate_cluster
from emr_reconciler.manifest.manifest import Manifest
from emr_reconciler.manifest.problems import Fault
from emr_reconciler.manifest.spec import Document
from emr_reconciler.sources.source import Tree
from emr_reconciler.text import fold


@dataclass(frozen=True)
class Compiled:
    manifest: Manifest
    hashes: dict[str, str]  # of its job files


def compile_job_flow(
    layers: list[Layer], tree: Tree, max_instances: int | None, can_stage: bool
) -> tuple[Compiled | None, list[Fault]]:
    faults: list[Fault] = []
    substitution = Substitution(merge(layers), faults)
    content = substitution.apply()
    files = JobFiles(tree, layers, faults, can_stage)
    if isinstance(content.get("spec"), dict):
        content["spec"] = files.apply(content["spec"])
    strays = [path for layer in layers for path in layer.strays]
    document, invalid = _validated(content)
    unread = {*strays, *substitution.unfilled, *(fault.path for fault in invalid)}
    # A field in the wrong place is not also reported as missing.
    misplaced = {fold(str(path[-1])) for path in strays}
    found = [
        fault
        for fault in invalid
        if fault.path not in substitution.unfilled
        and not (" is required" in fault.message and fold(str(fault.path[-1])) in misplaced)
    ]
    if invalid or substitution.unfilled:
        document, _ = _validated(_readable(content, unread))
    manifest = None
    if document:
        name = document.metadata.name
        manifest = Manifest(
            document.metadata.id or name, name, document.spec, layers[-1].file, files.by_address, content
        )
        found += validate_cluster.faults(manifest, max_instances, unread)
    faults += map(substitution.traced, found)
    return Compiled(manifest, files.hashes) if manifest and not (faults or unread) else None, faults


def _validated(content: Json) -> tuple[Document | None, list[Fault]]:
    try:
        return Document.model_validate(content), []
    except ValidationError as error:
        return None, explain(error)


def _readable(content: Json, unread: set[FieldPath]) -> Json:
    """The document without its faulty sections, so that the rules can still check the others."""
    spec = content.get("spec")
    if not isinstance(spec, dict):
        return content
    faulty = {path[:length] for path in unread for length in (1, 2, 3)}
    kept: dict[str, Any] = {field: value for field, value in spec.items() if ("spec", field) not in faulty}
    kept.setdefault("instances", {"keepJobFlowAliveWhenNoSteps": True})
    if isinstance(steps := spec.get("steps"), list):
        # Stand-ins keep each later step at its index.
        kept["steps"] = [
            {"name": f"step {index}", "command": ["true"]} if ("spec", "steps", index) in faulty else step
            for index, step in enumerate(steps)
        ]
    metadata = {"name": "unread"} if ("metadata",) in faulty else content["metadata"]
    return content | {"metadata": metadata, "vars": None, "spec": kept}
