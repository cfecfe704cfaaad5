"""Puts the cluster's own live fields back as declared. A field that is not declared is left alone."""

from typing import Any

from emr_reconciler.aliases import Json
from emr_reconciler.emr.mutable_fields import IDLE_TIMEOUT, KEEP_ALIVE, POLICIES, PROTECTION, SWITCHES, Policy, Switch
from emr_reconciler.emr.observed import Part
from emr_reconciler.planning import capacity, outages, steps
from emr_reconciler.planning.actions import Action
from emr_reconciler.planning.comparing import compare
from emr_reconciler.planning.draft import Draft
from emr_reconciler.state.record import Change
from emr_reconciler.text import plural


def converge(draft: Draft) -> None:
    record, manifest = draft.record, draft.manifest
    for switch in SWITCHES:
        _switch(draft, switch)
    _tags(draft)
    if (idle := manifest.spec.auto_termination_policy) is not None:
        record.baseline.idle_policy = idle != "off"
    steps.start_resize(draft)
    # Groups and policies each cost a call, so they are read only after an edit, or when the audit comes round.
    if draft.situation.audit or record.audited_digest != manifest.digest or record.attempts or record.verdict:
        planned = len(draft.actions)
        draft.audited = True
        for policy in POLICIES:
            _policy(draft, policy)
        capacity.converge(draft)
        draft.unsettled |= len(draft.actions) > planned


def described(draft: Draft) -> Json:
    assert draft.seen.cluster
    return draft.seen.cluster.raw


def protection(draft: Draft) -> None:
    _switch(draft, next(switch for switch in SWITCHES if switch.path == PROTECTION))


def _switch(draft: Draft, switch: Switch) -> None:
    declared = None if draft.manifest.ignores(switch.path) else switch.declared(draft.manifest.request)
    actual = described(draft).get(switch.field, switch.unset)
    if switch.path == PROTECTION and actual and declared is False and outages.puts_off(draft, "lifting protection"):
        return
    if switch.path == PROTECTION and (declared is not None or draft.manifest.ignores(PROTECTION)):
        draft.record.baseline.protected = bool(declared)
    if declared is not None and declared != actual and not switch.path.startswith(draft.seen.unshown):
        change = Change(switch.path, _text(actual), _text(declared))
        reason = f"{switch.path} is {change.old} in EMR and {change.new} in the manifest"
        draft.act(Action("update", switch.operation, switch.params(draft.cluster_id, declared), reason, (change,)))


def _text(value: Any) -> str:
    return str(value).lower()


def is_kept_alive(draft: Draft) -> bool:
    return not described(draft).get("AutoTerminate", False)


def keep_alive(draft: Draft) -> bool:
    """Turn keep-alive back on, and say whether it was off."""
    if is_kept_alive(draft) or draft.manifest.ignores(KEEP_ALIVE):
        return False
    params = {"JobFlowIds": [draft.cluster_id], "KeepJobFlowAliveWhenNoSteps": True}
    reason, change = "the cluster would end after its last step", Change(KEEP_ALIVE, "false", "true")
    draft.act(Action("update", "SetKeepJobFlowAliveWhenNoSteps", params, reason, (change,)))
    return True


def shed_idle_guard(draft: Draft, reason: str) -> bool:
    """Remove the idle timeout that a fed job is given, and say whether it may still be there.

    EMR goes by YARN, so a long shell step can look idle.
    """
    manifest, baseline = draft.manifest, draft.record.baseline
    declared = IDLE_TIMEOUT.field in manifest.request
    if draft.cluster.mode != "fed" or baseline.idle_guard_gone or declared or not manifest.release.has_policies:
        return False
    if draft.has(Part.IDLE):
        baseline.idle_guard_gone = not draft.seen.policies.get(Part.IDLE)
        if not baseline.idle_guard_gone:
            params, change = {"ClusterId": draft.cluster_id}, Change(IDLE_TIMEOUT.path, "set while it was fed", None)
            draft.act(Action("update", f"Remove{IDLE_TIMEOUT.field}", params, reason, (change,), alters=Part.IDLE))
    return not baseline.idle_guard_gone


def _tags(draft: Draft) -> None:
    manifest, baseline = draft.manifest, draft.record.baseline
    assert draft.seen.cluster
    if "tags" in draft.seen.unshown:
        return
    declared, actual = manifest.spec.tags or {}, draft.seen.cluster.tags
    baseline.tag_keys = sorted({*declared, *(key for key in baseline.tag_keys if key in actual)})
    differing = [
        key for key in baseline.tag_keys if declared.get(key) != actual.get(key) and not manifest.ignores(f"tags.{key}")
    ]
    removed, added = ([key for key in differing if key not in declared], [key for key in differing if key in declared])
    # Removals go first, since a cluster has room for only 50 tags.
    for operation, keys, cause, params in (
        ("RemoveTags", removed, "no longer declared", {"TagKeys": removed}),
        ("AddTags", added, "not as declared", {"Tags": [{"Key": key, "Value": declared[key]} for key in added]}),
    ):
        if keys:
            old, new = manifest.redactor.data([actual, declared])
            changes = tuple(Change(f"tags.{key}", old.get(key), new.get(key)) for key in keys)
            reason = f"{plural('tag', len(keys))} {', '.join(keys)}: {cause}"
            draft.act(Action("update", operation, {"ResourceId": draft.cluster_id, **params}, reason, changes))


def _policy(draft: Draft, policy: Policy) -> None:
    declared = getattr(draft.manifest.spec, policy.attribute)
    guards_a_fed_job = declared == "off" and policy is IDLE_TIMEOUT and draft.cluster.mode == "fed"
    if declared is None or guards_a_fed_job or draft.manifest.ignores(policy.path) or not draft.has(policy.part):
        return
    if refusal := draft.seen.refused.get(policy.part):
        if declared != "off":
            draft.report("note", f"{policy.path} is left unmanaged, since it cannot be read: {refusal}")
            draft.unsettled = True
        return
    wanted, target = draft.manifest.request.get(policy.field), {"ClusterId": draft.cluster_id}
    difference = compare(draft, policy.path, wanted, draft.seen.policies.get(policy.part))
    if difference.changes and policy.part is Part.SCALING and not capacity.can_resize(draft, policy.path):
        draft.held_changes += difference.changes
    elif difference.changes and wanted:
        draft.act(difference.action(f"Put{policy.field}", target | {policy.field: difference.value}, policy.part))
    elif difference.changes:
        draft.act(difference.action(f"Remove{policy.field}", target, policy.part))
