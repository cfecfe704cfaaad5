"""Compares a live map (a policy, a group's configurations, a fleet's types) with EMR's altered echo of it.

The echo gains defaults and loses passwords. So drift is what is declared and not echoed, and an edit that
only takes something away shows in a digest of what we last sent.
"""

from dataclasses import dataclass, replace

from emr_reconciler.aliases import Json
from emr_reconciler.digest import digest
from emr_reconciler.emr.flatten import FLEETS, GROUPS, leaves, overlaid
from emr_reconciler.emr.mutable_fields import POLICIES
from emr_reconciler.emr.observed import Part
from emr_reconciler.emr.to_request import echoes
from emr_reconciler.manifest.manifest import Manifest
from emr_reconciler.planning.actions import Action
from emr_reconciler.planning.draft import Draft
from emr_reconciler.redaction.secret_forms import MASK
from emr_reconciler.state.record import Change

ECHO_LAG = 60
_NAMES_AN_ITEM = (".instanceType", ".metricName")  # one of these that we did not declare is somebody's addition


@dataclass(frozen=True)
class Difference:
    path: str
    changes: tuple[Change, ...]
    declared_digest: str
    value: object  # what to send

    def action(self, operation: str, params: Json, part: Part) -> Action:
        action = Action("update", operation, params, f"{self.path} is not as declared", self.changes, alters=part)
        return replace(action, echo_lag=ECHO_LAG, applies={self.path: self.declared_digest})


def _api_key(path: str) -> str:
    field = path.rpartition(".")[2]
    return field[0].upper() + field[1:]


def _flat(path: str, value: object) -> dict[str, str]:
    return dict(leaves(path, value, _api_key(path)))


def compare(draft: Draft, path: str, declared: object, echoed: object) -> Difference:
    """`declared` is None for `off`."""
    ignored, applied = draft.manifest.ignores, draft.record.baseline.applied
    mark = digest(_flat(path, declared))
    want, have = (
        {leaf: text for leaf, text in _flat(path, each).items() if not ignored(leaf)} for each in (declared, echoed)
    )
    differing = [leaf for leaf in want if ".ebsConfiguration" not in leaf and not echoes(want[leaf], have.get(leaf))]
    extra = [leaf for leaf in have if leaf not in want]
    differing += extra if declared is None else [leaf for leaf in extra if leaf.endswith(_NAMES_AN_ITEM)]
    if want == have or (not differing and path not in applied):
        applied[path] = mark
    if not differing and applied[path] != mark:
        differing = extra or [leaf for leaf in want if want[leaf] != have.get(leaf)]
    redactor = draft.manifest.redactor.knowing(echoed)

    def shown(leaf: str, values: dict[str, str]) -> str | None:
        # Any property of EMR's may be a secret that the manifest once referred to.
        secret = values is have and ".properties." in leaf and draft.record.secret_ids
        return values.get(leaf) and (MASK if secret else draft.redact(redactor.text(values[leaf])))

    changes = tuple(Change(leaf, shown(leaf, have), shown(leaf, want)) for leaf in differing)
    value = overlaid(path, declared, echoed, ignored, _api_key(path)) if draft.manifest.lifecycle.ignore else declared
    return Difference(path, changes, mark, value)


def live_digests(manifest: Manifest) -> dict[str, str]:
    """Of every live map that a launch sends."""
    request, instances = manifest.request, manifest.spec.instances
    maps = {policy.path: request.get(policy.field) for policy in POLICIES}
    for group, sent in zip(instances.instance_groups, request["Instances"].get("InstanceGroups", ()), strict=True):
        maps[f"{GROUPS}[{group.key}].autoScalingPolicy"] = sent.get("AutoScalingPolicy")
        maps[f"{GROUPS}[{group.key}].configurations"] = sent.get("Configurations")
    for fleet, sent in zip(instances.instance_fleets, request["Instances"].get("InstanceFleets", ()), strict=True):
        maps[f"{FLEETS}[{fleet.key}].instanceTypeConfigs"] = sent.get("InstanceTypeConfigs")
        maps[f"{FLEETS}[{fleet.key}].resizeSpecifications"] = sent.get("ResizeSpecifications")
    return {path: digest(_flat(path, value)) for path, value in maps.items() if value}
