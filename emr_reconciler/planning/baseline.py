"""Compares fixed fields with what was launched. EMR's echo serves only where the launch was not ours to see."""

import re

from emr_reconciler.emr import sealed_values, to_request
from emr_reconciler.emr.flatten import FLEETS, GROUPS, SIMPLE_PATHS, flatten
from emr_reconciler.emr.observed import Observed, Part
from emr_reconciler.manifest.manifest import Manifest
from emr_reconciler.planning.draft import Draft
from emr_reconciler.planning.matching import launched_task_keys
from emr_reconciler.state.record import Change, Record
from emr_reconciler.text import first_few

_TASK = re.compile(r"instances\.instance(?:Groups|Fleets)\[task(?::.*?)?\]\.")
_OPTIONAL_NAME = re.compile(r"instances\.instance(?:Groups|Fleets)\[\w+\]\.name")


def fixed_changes(manifest: Manifest, record: Record) -> list[Change]:
    launched, declared = record.baseline.fixed, manifest.fixed
    if launched is None or launched == declared:
        return []
    shared_tasks = _tasks(launched) & _tasks(declared)  # the others are added, or set to zero
    simple = (
        {full: short for short, full in SIMPLE_PATHS.items()} if manifest.spec.instances.master_instance_type else {}
    )
    return [
        Change(simple.get(path, path), sealed_values.shown(launched.get(path)), sealed_values.shown(declared.get(path)))
        for path in dict.fromkeys([*declared, *launched])
        if not sealed_values.same(path, launched.get(path), declared.get(path))
        and not ((task := _TASK.match(path)) and task[0] not in shared_tasks)
        and not _is_defaulted_name(manifest, path, path in launched and path in declared)
        and not manifest.ignores(path)
    ]


def _tasks(flat: dict[str, str]) -> set[str]:
    return {f"{each}[{key}]." for each in (GROUPS, FLEETS) for key in launched_task_keys(flat, each)}


def _is_defaulted_name(manifest: Manifest, path: str, on_both_sides: bool) -> bool:
    return manifest.spec.name is None if path == "name" else bool(_OPTIONAL_NAME.fullmatch(path) and not on_both_sides)


def field_list(changes: list[Change]) -> str:
    return first_few([change.path for change in changes])


def established(draft: Draft) -> bool:
    """Whether we know what the cluster was launched with. One that was recovered from its tags is compared once."""
    manifest, baseline = draft.manifest, draft.record.baseline
    if baseline.fixed is None and draft.cluster.work_digest == manifest.work_digest and not draft.record.adopted:
        baseline.fixed = manifest.fixed | {"name": draft.cluster.name}
    elif baseline.fixed is None and draft.has(Part.CAPACITY, Part.BOOTSTRAP):
        baseline.fixed, baseline.from_echo = as_echoed(draft, draft.seen), True
    return baseline.fixed is not None


def as_echoed(draft: Draft, seen: Observed) -> dict[str, str]:
    """The declared fields, with EMR's value wherever the echo shows that they are something else."""
    manifest, request = draft.manifest, to_request.request_of(seen)
    unnamed = {group.instance_type for group in manifest.spec.instances.groups() if not group.name}
    for group in request["Instances"].get("InstanceGroups", ()):
        names = {each.name for each in manifest.spec.instances.instance_groups}
        if group.get("InstanceRole") == "TASK" and group["InstanceType"] in unnamed and group.get("Name") not in names:
            group.pop("Name", None)
    echoed, result = flatten(request), {}
    masked = sealed_values.sealed(echoed, manifest.redactor.knowing(request))
    tasks, unknowable = _tasks(echoed), (*to_request.NEVER_ECHOED, *seen.unshown)
    for path, text in flatten(manifest.request).items():
        if (task := _TASK.match(path)) and task[0] not in tasks and Part.CAPACITY not in seen.refused:
            continue
        if path == "applications":  # EMR adds what an application depends on
            agrees = set(text.split(", ")) <= set(echoed.get(path, "").split(", "))
        else:
            agrees = to_request.echoes(text, echoed.get(path)) or (text == "false" and path not in echoed)
        if agrees or path.startswith(unknowable):
            result[path] = manifest.fixed[path]
        elif path in masked:
            # A value of EMR's may be a secret that the manifest only refers to.
            result[path] = sealed_values.concealed(path, echoed[path]) if "${{ secrets." in text else masked[path]
    return result


def undeclared(manifest: Manifest, seen: Observed) -> list[Change]:
    """What a cluster was launched with and a manifest leaves out, which its next launch would lack."""
    request = to_request.as_requested(seen)
    echoed = sealed_values.sealed(flatten(request), manifest.redactor.knowing(request))
    declared_tasks = _tasks(manifest.fixed)
    return [
        Change(path, sealed_values.shown(text), None)
        for path, text in echoed.items()
        if path not in manifest.fixed
        and not ((task := _TASK.match(path)) and task[0] not in declared_tasks)
        and not (path.startswith(to_request.NEVER_ECHOED) or _OPTIONAL_NAME.fullmatch(path) or manifest.ignores(path))
    ]
