"""Compares immutable fields with what was launched. EMR's report serves only where we did not see the launch."""

import re
from collections.abc import Mapping, Sequence

from emr_reconciler.aliases import Json
from emr_reconciler.emr import sealed_values, to_request
from emr_reconciler.emr.flatten import FLEETS, GROUPS, SIMPLE_PATHS, flatten
from emr_reconciler.emr.observed import Observed, Part
from emr_reconciler.manifest.manifest import Manifest
from emr_reconciler.state.status import Change
from emr_reconciler.text import first_few

_TASK = re.compile(r"instances\.instance(?:Groups|Fleets)\[task(?::.*?)?\]\.")
_OPTIONAL_NAME = re.compile(r"instances\.instance(?:Groups|Fleets)\[\w+\]\.name")


def changes(manifest: Manifest, launched: Mapping[str, str] | None) -> list[Change]:
    declared = manifest.immutable
    if launched is None or launched == declared:
        return []
    shared_tasks = _tasks(launched) & _tasks(declared)  # the others are added, or set to zero
    short_paths = {}
    if manifest.spec.instances.master_instance_type:  # name the fields as this manifest does
        short_paths = {full: short for short, full in SIMPLE_PATHS.items()}
    found = []
    for path in dict.fromkeys([*declared, *launched]):
        old = launched.get(path)
        new = declared.get(path)
        if sealed_values.same(path, old, new) or _is_of_another_task(path, shared_tasks) or manifest.ignores(path):
            continue
        if not _is_defaulted_name(manifest, path, on_both_sides=old is not None and new is not None):
            found.append(Change(short_paths.get(path, path), sealed_values.shown(old), sealed_values.shown(new)))
    return found


def field_list(changes: Sequence[Change]) -> str:
    return first_few([change.path for change in changes])


def as_reported(manifest: Manifest, seen: Observed) -> dict[str, str]:
    """The declared fields, with EMR's value wherever its report shows that they are something else."""
    request = to_request.request_of(seen)
    _drop_names_that_emr_gave(manifest, request)
    reported = flatten(request)
    sealed = sealed_values.sealed(reported, manifest.redactor.knowing(request))
    tasks = _tasks(reported)
    unknowable = (*to_request.NEVER_REPORTED, *seen.unshown)
    result = {}
    for path, text in flatten(manifest.request).items():
        if _is_of_another_task(path, tasks) and Part.CAPACITY not in seen.refused:
            continue
        if _agrees(path, text, reported.get(path)) or path.startswith(unknowable):
            result[path] = manifest.immutable[path]
        elif path in reported and "${{ secrets." in text:  # EMR's value may be the secret that this refers to
            result[path] = sealed_values.concealed(path, reported[path])
        elif path in reported:
            result[path] = sealed[path]
    return result


def undeclared(manifest: Manifest, seen: Observed) -> list[Change]:
    """What a cluster was launched with and the manifest leaves out. Its next launch would lack these."""
    request = to_request.as_requested(seen)
    reported = sealed_values.sealed(flatten(request), manifest.redactor.knowing(request))
    declared_tasks = _tasks(manifest.immutable)
    return [
        Change(path, sealed_values.shown(text), None)
        for path, text in reported.items()
        if path not in manifest.immutable
        and not _is_of_another_task(path, declared_tasks)
        and not path.startswith(to_request.NEVER_REPORTED)
        and not _OPTIONAL_NAME.fullmatch(path)
        and not manifest.ignores(path)
    ]


def launched_task_keys(launched: Mapping[str, str] | None, collection: str) -> list[str]:
    """The task groups or fleets that we gave the cluster, at launch or since."""
    start = f"{collection}["
    end = "].market" if collection == GROUPS else "].instanceFleetType"  # a field that each of them has
    paths = (path for path in launched or () if path.startswith(f"{start}task") and path.endswith(end))
    return [path.removeprefix(start).removesuffix(end) for path in paths]


def _tasks(fields: Mapping[str, str]) -> set[str]:
    return {f"{each}[{key}]." for each in (GROUPS, FLEETS) for key in launched_task_keys(fields, each)}


def _is_of_another_task(path: str, tasks: set[str]) -> bool:
    task = _TASK.match(path)
    return task is not None and task[0] not in tasks


def _is_defaulted_name(manifest: Manifest, path: str, on_both_sides: bool) -> bool:
    if path == "name":
        return manifest.spec.name is None
    return bool(_OPTIONAL_NAME.fullmatch(path)) and not on_both_sides


def _agrees(path: str, declared: str, reported: str | None) -> bool:
    if path == "applications":  # EMR adds what an application depends on
        return set(declared.split(", ")) <= set((reported or "").split(", "))
    return to_request.could_be(declared, reported) or (declared == "false" and reported is None)


def _drop_names_that_emr_gave(manifest: Manifest, request: Json) -> None:
    """A task group that is declared without a name goes by its instance type."""
    unnamed_types = {group.instance_type for group in manifest.spec.instances.groups() if not group.name}
    declared_names = {group.name for group in manifest.spec.instances.instance_groups}
    for group in request["Instances"].get("InstanceGroups", ()):
        is_unnamed_task = group.get("InstanceRole") == "TASK" and group["InstanceType"] in unnamed_types
        if is_unnamed_task and group.get("Name") not in declared_names:
            group.pop("Name", None)
