"""Compares a live map (a policy, a group's configurations, a fleet's types) with EMR's altered echo of it.

The echo gains defaults and loses passwords. So drift is what is declared and not echoed, and an edit that
only takes something away shows in a digest of what we last sent.
"""

from dataclasses import dataclass

from emr_reconciler.model.actions import Action
from emr_reconciler.model.base import Json, digest
from emr_reconciler.model.echo import echoes
from emr_reconciler.model.fixed import FLEETS, GROUPS, leaves
from emr_reconciler.model.live import POLICIES
from emr_reconciler.model.manifest import Manifest
from emr_reconciler.model.observed import Part
from emr_reconciler.model.record import Change
from emr_reconciler.model.redaction import MASK
from emr_reconciler.planning.draft import Draft

ECHO_LAG = 60
_NAMES_AN_ITEM = (".instanceType", ".metricName")  # one of these that we did not declare is somebody's addition


@dataclass(frozen=True)
class Difference:
    path: str
    changes: tuple[Change, ...]
    declared_digest: str

    def action(self, operation: str, params: Json, part: Part) -> Action:
        reason, applies = f"{self.path} is not as declared", {self.path: self.declared_digest}
        return Action(
            "update", operation, params, reason, self.changes, alters=part, echo_lag=ECHO_LAG, applies=applies
        )


def _flat(path: str, value: object) -> dict[str, str]:
    field = path.rpartition(".")[2]
    return dict(leaves(path, value, field[0].upper() + field[1:]))


def compare(draft: Draft, path: str, declared: object, echoed: object) -> Difference:
    """`declared` is None for `off`."""
    want, have = _flat(path, declared), _flat(path, echoed)
    mark, applied = digest(want), draft.record.baseline.applied
    differing = [
        leaf for leaf, text in want.items() if ".ebsConfiguration" not in leaf and not echoes(text, have.get(leaf))
    ]
    extra = [leaf for leaf in have if leaf not in want]
    differing += extra if declared is None else [leaf for leaf in extra if leaf.endswith(_NAMES_AN_ITEM)]
    if want == have or (not differing and path not in applied):
        applied[path] = mark
    if not differing and applied[path] != mark:
        differing = extra or [leaf for leaf in want if want[leaf] != have.get(leaf)]
    redactor = draft.manifest.redactor.knowing(echoed)

    def shown(leaf: str, values: dict[str, str]) -> str | None:
        secret = values is have and "${{ secrets." in want.get(leaf, "")
        return values.get(leaf) and (MASK if secret else draft.redact(redactor.text(values[leaf])))

    changes = (
        Change(leaf, shown(leaf, have), shown(leaf, want)) for leaf in differing if not draft.manifest.ignores(leaf)
    )
    return Difference(path, tuple(changes), mark)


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
