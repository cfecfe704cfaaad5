"""Compares a nested setting (a policy, a group's configurations, a fleet's types) with EMR's report of it.

The report gains defaults and loses passwords. So drift is whatever is declared and not reported. An edit that only
takes something away would not show that way, so we also keep a digest of what we last sent.
"""

from dataclasses import dataclass

from emr_reconciler.aliases import Json
from emr_reconciler.digest import digest
from emr_reconciler.emr.flatten import FLEETS, GROUPS, leaves, overlaid
from emr_reconciler.emr.mutable_fields import POLICIES
from emr_reconciler.emr.observed import Part
from emr_reconciler.emr.operations import Operation
from emr_reconciler.emr.to_request import could_be
from emr_reconciler.manifest.manifest import Manifest
from emr_reconciler.planning.actions import SHOW_LAG, Modify
from emr_reconciler.planning.context import Context
from emr_reconciler.planning.decision import SettingInForce
from emr_reconciler.redaction.secret_forms import MASK
from emr_reconciler.state.status import Change

_NAMES_AN_ITEM = (".instanceType", ".metricName")  # one of these that we did not declare is somebody's addition


@dataclass(frozen=True)
class Difference:
    path: str
    changes: tuple[Change, ...]
    declared_digest: str
    value: object  # what to send
    facts: tuple[SettingInForce, ...]

    def write(self, operation: Operation, params: Json, alters: Part) -> Modify:
        return Modify(
            operation=operation,
            params=params,
            reason=f"{self.path} is not as declared",
            changes=self.changes,
            alters=alters,
            show_lag=SHOW_LAG,
            applies={self.path: self.declared_digest},
        )


def compare(ctx: Context, path: str, declared: object, reported: object, last_sent: str | None = None) -> Difference:
    """`declared` is None for `off`. `last_sent` overrides the digest that the record has for this path."""
    ignores = ctx.manifest.ignores
    last_sent = last_sent or ctx.cluster.spec.applied.get(path)
    declared_digest = digest(_flat(path, declared))
    want = {leaf: text for leaf, text in _flat(path, declared).items() if not ignores(leaf)}
    have = {leaf: text for leaf, text in _flat(path, reported).items() if not ignores(leaf)}

    extra = [leaf for leaf in have if leaf not in want]
    differing = [leaf for leaf in want if ".ebsConfiguration" not in leaf and not could_be(want[leaf], have.get(leaf))]
    differing += extra if declared is None else [leaf for leaf in extra if leaf.endswith(_NAMES_AN_ITEM)]
    is_in_force = want == have or (not differing and last_sent is None)
    if not differing and not is_in_force and last_sent != declared_digest:
        differing = extra or [leaf for leaf in want if want[leaf] != have.get(leaf)]

    value = overlaid(path, declared, reported, ignores, _api_key(path)) if ctx.manifest.lifecycle.ignore else declared
    facts = (SettingInForce(path, declared_digest),) if is_in_force else ()
    return Difference(path, _changes(ctx, differing, have, want, reported), declared_digest, value, facts)


def digests_at_launch(manifest: Manifest) -> dict[str, str]:
    """Of every nested setting that a launch sends, by path."""
    request = manifest.request
    instances = manifest.spec.instances
    values = {policy.path: request.get(policy.field) for policy in POLICIES}
    for group, sent in zip(instances.instance_groups, request["Instances"].get("InstanceGroups", ()), strict=True):
        values[f"{GROUPS}[{group.key}].autoScalingPolicy"] = sent.get("AutoScalingPolicy")
        values[f"{GROUPS}[{group.key}].configurations"] = sent.get("Configurations")
    for fleet, sent in zip(instances.instance_fleets, request["Instances"].get("InstanceFleets", ()), strict=True):
        values[f"{FLEETS}[{fleet.key}].instanceTypeConfigs"] = sent.get("InstanceTypeConfigs")
        values[f"{FLEETS}[{fleet.key}].resizeSpecifications"] = sent.get("ResizeSpecifications")
    return {path: digest(_flat(path, value)) for path, value in values.items() if value}


def _changes(
    ctx: Context, differing: list[str], have: dict[str, str], want: dict[str, str], reported: object
) -> tuple[Change, ...]:
    if not differing:
        return ()
    redactor = ctx.manifest.redactor.knowing(reported)

    def shown(text: str | None) -> str | None:
        return text and ctx.redact(redactor.text(text))

    changes = []
    for leaf in differing:
        # Any property in EMR may hold a secret that the manifest once referred to.
        may_be_secret = have.get(leaf) and ".properties." in leaf and ctx.record.secret_ids
        changes.append(Change(leaf, MASK if may_be_secret else shown(have.get(leaf)), shown(want.get(leaf))))
    return tuple(changes)


def _api_key(path: str) -> str:
    field = path.rpartition(".")[2]
    return field[0].upper() + field[1:]


def _flat(path: str, value: object) -> dict[str, str]:
    return dict(leaves(path, value, _api_key(path)))
