"""Keeps instance groups as declared, and leaves their counts to scaling where it is on."""

from dataclasses import replace

from emr_reconciler.aliases import Json
from emr_reconciler.emr.flatten import GROUPS, flatten_group
from emr_reconciler.emr.observed import ObservedGroup, Part
from emr_reconciler.emr.operations import Operation
from emr_reconciler.emr.states import GONE_STATES
from emr_reconciler.manifest.instances import InstanceGroup
from emr_reconciler.planning.actions import SHOW_LAG, Modify
from emr_reconciler.planning.context import Context
from emr_reconciler.planning.decision import Conclusions, SettingInForce
from emr_reconciler.planning.diff import capacity, immutable, nested
from emr_reconciler.state.status import Change


def converge(ctx: Context) -> Conclusions:
    matched = match_groups(ctx)
    declared = {group.key: group for group in ctx.manifest.spec.instances.groups()}
    for key, group in declared.items():
        if key in matched:
            yield from _converge_group(ctx, group, matched[key])
        elif key.startswith("task") and "core" in matched:
            sent = group.to_request()
            params = {"JobFlowId": ctx.cluster_id, "InstanceGroups": [sent]}
            operation = Operation.ADD_INSTANCE_GROUPS
            yield from capacity.add(ctx, operation, params, group_path(key), sent, flatten_group(sent))
    for key in immutable.launched_task_keys(ctx.cluster.spec.immutable, GROUPS):
        if key not in declared and key in matched:
            yield from _empty(ctx, group_path(key), matched[key])


def group_path(key: str) -> str:
    return f"{GROUPS}[{key}]"


def match_groups(ctx: Context) -> dict[str, ObservedGroup]:
    """Pairs EMR's groups with ours, which have no ids: the declared ones, and task groups that left the manifest."""
    launched = ctx.cluster.spec.immutable or {}
    has_name = {key: f"{group_path(key)}.name" in launched for key in immutable.launched_task_keys(launched, GROUPS)}
    has_name |= {group.key: bool(group.name) for group in ctx.manifest.spec.instances.groups()}
    free = [group for group in ctx.seen.groups if group.state not in GONE_STATES]
    free.sort(key=lambda group: bool(group.name))
    matched = {}
    for key in sorted(has_name, key=lambda key: not has_name[key]):  # a name is the stronger claim, so it goes first
        role, _, label = key.partition(":")
        for group in free:
            if group.role == role and label in ("", group.name if has_name[key] else group.instance_type):
                matched[key] = group
                free.remove(group)
                break
    return matched


def _converge_group(ctx: Context, group: InstanceGroup, actual: ObservedGroup) -> Conclusions:
    path = group_path(group.key)
    sent = group.to_request()
    if group.key.startswith("task"):
        really = {f"{path}.instanceType": actual.instance_type, f"{path}.market": actual.market}
        fields = flatten_group(sent) | {leaf: text for leaf, text in really.items() if text}
        yield from capacity.claim(ctx, path, fields)
    if group.auto_scaling_policy == "off":
        yield from _converge_auto_scaling(ctx, path, None, actual)
    elif group.auto_scaling_policy and "autoScalingPolicy" not in ctx.seen.unshown:
        yield from _converge_auto_scaling(ctx, path, sent.get("AutoScalingPolicy"), actual)
    yield from capacity.report_suspension(ctx, path, actual)
    yield from _converge_count(ctx, path, group, actual)
    if sent.get("Configurations") and "configurations" not in ctx.seen.unshown:
        yield from _converge_configurations(ctx, f"{path}.configurations", sent["Configurations"], actual)


def _empty(ctx: Context, path: str, actual: ObservedGroup) -> Conclusions:
    if ctx.manifest.ignores(f"{path}.instanceCount"):
        return
    yield from _converge_auto_scaling(ctx, path, None, actual)
    if actual.requested_count:
        yield from capacity.scaling_needs(ctx)
        if capacity.counts_are_ours(ctx):
            yield from _resize(ctx, path, actual, 0, f"{path} left the manifest, and EMR cannot delete a group")


def _converge_count(ctx: Context, path: str, group: InstanceGroup, actual: ObservedGroup) -> Conclusions:
    resized = ctx.cluster.spec.resized.get(group.key)
    wanted = resized[1] if resized else group.instance_count
    scales_itself = group.auto_scaling_policy not in (None, "off") or actual.auto_scaling_policy is not None
    is_left_alone = group.key == "master" or scales_itself or ctx.manifest.ignores(f"{path}.instanceCount")
    if wanted != actual.requested_count and not is_left_alone:
        yield from capacity.scaling_needs(ctx)
        if capacity.counts_are_ours(ctx):
            reason = f"{path} has {actual.requested_count} instances and should have {wanted}"
            yield from _resize(ctx, path, actual, wanted, reason)
            return
    if capacity.is_to_try_again(ctx, path, actual):
        yield from _resize(ctx, path, actual, actual.requested_count, f"{path} is suspended, and is to try again")


def _resize(ctx: Context, path: str, actual: ObservedGroup, count: int, reason: str) -> Conclusions:
    action = Modify(
        operation=Operation.MODIFY_INSTANCE_GROUPS,
        params={
            "ClusterId": ctx.cluster_id,
            "InstanceGroups": [{"InstanceGroupId": actual.id, "InstanceCount": count}],
        },
        reason=reason,
        changes=(Change(f"{path}.instanceCount", str(actual.requested_count), str(count)),),
        alters=Part.CAPACITY,
        show_lag=SHOW_LAG,
        retries=path if capacity.is_to_try_again(ctx, path, actual) else None,
    )
    yield from capacity.once_ready(ctx, action)


def _converge_auto_scaling(ctx: Context, path: str, declared: Json | None, actual: ObservedGroup) -> Conclusions:
    difference = nested.compare(ctx, f"{path}.autoScalingPolicy", declared, actual.auto_scaling_policy)
    yield from difference.facts
    if not difference.changes:
        return
    params: Json = {"ClusterId": ctx.cluster_id, "InstanceGroupId": actual.id}
    if declared is None:
        action = difference.write(Operation.REMOVE_AUTO_SCALING_POLICY, params, Part.CAPACITY)
    else:
        params["AutoScalingPolicy"] = difference.value
        action = replace(difference.write(Operation.PUT_AUTO_SCALING_POLICY, params, Part.CAPACITY), send_once=True)
    yield from capacity.once_ready(ctx, action)


def _converge_configurations(ctx: Context, path: str, declared: list[Json], actual: ObservedGroup) -> Conclusions:
    difference = nested.compare(ctx, path, declared, actual.configurations)
    yield from difference.facts
    change = {"InstanceGroupId": actual.id, "Configurations": difference.value, "ReconfigurationType": "OVERWRITE"}
    params = {"ClusterId": ctx.cluster_id, "InstanceGroups": [change]}
    action = difference.write(Operation.MODIFY_INSTANCE_GROUPS, params, Part.CAPACITY)
    # EMR masks passwords, so only a newer version shows that a changed one has been applied.
    if actual.requested_version is not None:
        pending = ctx.record.pending_writes.get(action.fingerprint)
        if pending and pending.version is not None and (actual.applied_version or 0) > pending.version:
            yield SettingInForce(path, difference.declared_digest)
            difference = nested.compare(ctx, path, declared, actual.configurations, difference.declared_digest)
        action = replace(action, changes=difference.changes, applies={}, version=actual.requested_version)
    yield from capacity.reconfigure(ctx, path, action, actual)
