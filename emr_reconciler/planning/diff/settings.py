"""Puts the cluster's mutable settings back as declared. A setting that is not declared is left alone."""

from emr_reconciler.aliases import Json
from emr_reconciler.emr.mutable_fields import IDLE_TIMEOUT, MANAGED_SCALING, POLICIES, SWITCHES, Policy, Switch
from emr_reconciler.emr.observed import Part
from emr_reconciler.emr.operations import Operation
from emr_reconciler.emr.ownership import Purpose
from emr_reconciler.planning.actions import Modify
from emr_reconciler.planning.context import Context
from emr_reconciler.planning.decision import Compared, Conclusions, Decision, FollowUp
from emr_reconciler.planning.diff import capacity, fleets, groups, nested
from emr_reconciler.planning.runs import resize_step
from emr_reconciler.state.findings import Finding, Kind, Reason
from emr_reconciler.state.status import Change
from emr_reconciler.text import plural


def converge(ctx: Context) -> Conclusions:
    for switch in SWITCHES:
        yield from converge_switch(ctx, switch)
    yield from _converge_tags(ctx)
    yield from resize_step.report(ctx)
    if _is_time_to_compare(ctx):
        decision = Decision.of(_compare_policies_and_capacity(ctx))
        yield from decision.conclusions
        yield Compared()
        if decision.actions:
            yield FollowUp.COMPARE_AGAIN


def converge_switch(ctx: Context, switch: Switch) -> Conclusions:
    if ctx.manifest.ignores(switch.path) or switch.path.startswith(ctx.seen.unshown):
        return
    declared = switch.declared(ctx.manifest.request)
    actual = switch.actual(ctx.described)
    if declared is not None and declared != actual:
        change = Change(switch.path, str(actual).lower(), str(declared).lower())
        yield Modify(
            operation=switch.operation,
            params=switch.params(ctx.cluster_id, declared),
            reason=f"{switch.path} is {change.old} in EMR and {change.new} in the manifest",
            changes=(change,),
        )


def _is_time_to_compare(ctx: Context) -> bool:
    """Groups and policies each cost a call, so they are read only when there is cause to."""
    was_edited = ctx.cluster.audited_digest != ctx.manifest.digest
    return ctx.situation.audit or was_edited or bool(ctx.record.pending_writes or ctx.cluster.capacity_retries)


def _compare_policies_and_capacity(ctx: Context) -> Conclusions:
    for policy in POLICIES:
        yield from _converge_policy(ctx, policy)
    if needs := ctx.unread(Part.CAPACITY):
        yield from needs
    elif Part.CAPACITY not in ctx.seen.refused and ctx.seen.has_fleets == bool(
        ctx.manifest.spec.instances.instance_fleets
    ):
        yield from fleets.converge(ctx) if ctx.seen.has_fleets else groups.converge(ctx)


def _converge_tags(ctx: Context) -> Conclusions:
    """Only tags that we have set are ours to remove."""
    if "tags" in ctx.seen.unshown:
        return
    declared = ctx.manifest.spec.tags or {}
    actual = ctx.described.tags
    differing = [
        key
        for key in ctx.cluster.spec.tag_keys
        if declared.get(key) != actual.get(key) and not ctx.manifest.ignores(f"tags.{key}")
    ]

    def write(operation: Operation, keys: list[str], cause: str, params: Json) -> Modify:
        old, new = ctx.manifest.redactor.data([actual, declared])
        return Modify(
            operation=operation,
            params={"ResourceId": ctx.cluster_id, **params},
            reason=f"{plural('tag', len(keys))} {', '.join(keys)}: {cause}",
            changes=tuple(Change(f"tags.{key}", old.get(key), new.get(key)) for key in keys),
        )

    # Removals go first, since a cluster has room for only 50 tags.
    if removed := [key for key in differing if key not in declared]:
        yield write(Operation.REMOVE_TAGS, removed, "no longer declared", {"TagKeys": removed})
    if added := [key for key in differing if key in declared]:
        tags = [{"Key": key, "Value": declared[key]} for key in added]
        yield write(Operation.ADD_TAGS, added, "not as declared", {"Tags": tags})


def _converge_policy(ctx: Context, policy: Policy) -> Conclusions:
    declared = getattr(ctx.manifest.spec, policy.attribute)
    is_idle_guard = declared == "off" and policy is IDLE_TIMEOUT and ctx.cluster.purpose is Purpose.FED_JOB
    if declared is None or is_idle_guard or ctx.manifest.ignores(policy.path):
        return
    if needs := ctx.unread(policy.part):
        yield from needs
        return
    if refusal := ctx.seen.refused.get(policy.part):
        if declared != "off":
            message = f"{policy.path} is left unmanaged, since it cannot be read: {refusal}"
            yield Finding(Kind.NOTE, Reason.POLICY_UNREADABLE, policy.path, message)
            yield FollowUp.COMPARE_AGAIN
        return
    wanted = ctx.manifest.request.get(policy.field)
    difference = nested.compare(ctx, policy.path, wanted, ctx.seen.policies.get(policy.part))
    yield from difference.facts
    if not difference.changes:
        return
    if wanted:
        action = difference.write(
            policy.put, {"ClusterId": ctx.cluster_id, policy.field: difference.value}, policy.part
        )
    else:
        action = difference.write(policy.remove, {"ClusterId": ctx.cluster_id}, policy.part)
    if policy is MANAGED_SCALING:
        yield from capacity.once_ready(ctx, action, policy.path)
    else:
        yield action
