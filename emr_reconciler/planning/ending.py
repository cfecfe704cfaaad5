"""Every way in which we end a cluster. All of them pass through here, and through the same guards."""

from emr_reconciler.emr.mutable_fields import KEEP_ALIVE, PROTECTION
from emr_reconciler.emr.observed import Part
from emr_reconciler.planning import cancelling, drift, outages, step_history
from emr_reconciler.planning.actions import Action
from emr_reconciler.planning.draft import OVERDUE_SECONDS, Draft
from emr_reconciler.state.record import Change
from emr_reconciler.text import counted
from emr_reconciler.times import iso


def still_active(draft: Draft) -> bool:
    cluster = draft.cluster
    if not cluster.active:
        draft.report("waiting", f"{cluster.id} is terminating ({cluster.ended_for or cluster.reason})")
    elif cluster.state in ("STARTING", "BOOTSTRAPPING"):
        draft.report("waiting", f"{cluster.id} is {cluster.state.lower()}")
    return cluster.active


def absent(draft: Draft) -> None:
    if draft.record.open_cluster and still_active(draft):
        drift.protection(draft)
        if _unprotected(draft):
            _terminate(draft, "lifecycle.state is absent", [])


def orphan(draft: Draft) -> None:
    record, guard = draft.record, draft.guard
    if guard.last_valid == "missing":
        return
    if guard.distrust in ("unfetched", "broken") and (record.open_cluster or not record.left_at):
        draft.report("unsourced", "it has no valid manifest while the source has errors, so it is left as it is")
        return
    if not record.open_cluster or not still_active(draft):
        return
    on_purpose = "restore its manifest with `lifecycle.state: absent`"
    subject = f"{draft.cluster_id} is running without a manifest"
    if guard.distrust:
        draft.report("orphan", f"{subject}, and the source is empty, so nothing is pruned. To end it, {on_purpose}")
    elif guard.renamed_to:
        draft.report("orphan", f"{subject}; it looks renamed to {guard.renamed_to!r}, and stays until that is settled")
    elif record.suspended:
        draft.report("orphan", f"{subject}, and was suspended, so it is not pruned. To end it, {on_purpose}")
    elif not guard.prune:
        draft.report("orphan", f"{subject}. To end it, {on_purpose}, or run with --prune")
    else:
        believed_at = draft.since("removed") + guard.grace
        if not (_approved(draft) and _unprotected(draft)):
            return
        if record.approved != draft.cluster_id and draft.waits_until(believed_at):
            draft.report("waiting", f"{subject}, and is pruned at {iso(believed_at)} unless it comes back")
            draft.held_changes.append(_ending(draft))
        else:
            _terminate(draft, "its manifest was removed, and --prune is on", [])


def replace(draft: Draft, cause: str, changes: list[Change]) -> bool:
    """Whether the replacement can go ahead."""
    if not (_approved(draft) and _unprotected(draft, "replace it (protect the new one once it is up)")):
        return False
    drift.protection(draft)
    # A file that is still being written can be valid, and lack fields or the ends of some.
    believed_at = draft.since(f"edited:{draft.manifest.digest}") + draft.guard.grace
    if draft.record.approved != draft.cluster_id and draft.waits_until(believed_at):
        draft.report("waiting", f"{cause}; in case the file is incomplete, it is replaced at {iso(believed_at)}")
        draft.held_changes += [*changes, _ending(draft)]
        return True
    pending = [run for run in draft.record.steps_on(draft.cluster) if run.state == "PENDING"]
    if pending and draft.manifest.release.cancels_pending_steps:
        cancelling.cancel(draft, pending, "steps that have not started move to the new cluster", {})
    _terminate(draft, f"{cause}, and lifecycle.replace is recreate; a new cluster follows", changes)
    return True


def release(draft: Draft, reason: str) -> bool:
    """Turn keep-alive off, which ends a cluster after its last step even if it is protected. False if it may not."""
    mode = draft.cluster.mode
    # A fed job's keep-alive was ours, and only for as long as the feeding took.
    allowed = mode == "fed" or (
        not draft.manifest.ignores(KEEP_ALIVE) and (mode == "job" or _approved(draft)) and _unprotected(draft)
    )
    if allowed and mode == "cluster" and outages.puts_off(draft, f"ending {draft.cluster_id}"):
        return False
    if allowed:
        params = {"JobFlowIds": [draft.cluster_id], "KeepJobFlowAliveWhenNoSteps": False}
        change = Change(KEEP_ALIVE, "true", "false")
        draft.act(Action("release", "SetKeepJobFlowAliveWhenNoSteps", params, reason, (change,)))
    return allowed


def _approved(draft: Draft) -> bool:
    if digest := draft.guard.approval:
        draft.report("blocked", f"{draft.cluster_id} {draft.guard.approval_for}; `approve {digest}` allows it")
    elif not draft.guard.may_end:
        draft.report("waiting", f"{draft.cluster_id} is yet to be weighed with the other clusters that would end")
        return False
    return not digest


def _unprotected(draft: Draft, purpose: str = "end it") -> bool:
    """Protection is lifted only by a manifest that says so, in a write of its own that comes first."""
    declared = None
    if draft.declared and not draft.manifest.ignores(PROTECTION):
        declared = draft.manifest.spec.instances.termination_protected
    actual = drift.described(draft).get("TerminationProtected") or draft.record.baseline.protected
    if protected := actual if declared is None else declared:
        how = "set" if draft.declared else "restore its manifest with `lifecycle.state: absent` and"
        draft.report("blocked", f"{draft.cluster_id} is protected; to {purpose}, {how} `terminationProtected: false`")
    return not protected


def _ending(draft: Draft) -> Change:
    return Change("cluster", draft.cluster_id, None)


def _terminate(draft: Draft, reason: str, changes: list[Change]) -> None:
    changes = [*changes, _ending(draft)]
    since, limit = draft.since("draining"), draft.record.drain_timeout
    if not draft.has(Part.STEPS):
        return
    active = len(step_history.active_step_ids(draft))
    if active and (limit is None or draft.waits_until(since + limit)):
        waiting = f"{reason}; waiting for {counted(active, 'step')} to end"
        if draft.waits_until(since + OVERDUE_SECONDS):
            draft.report("waiting", waiting)
        else:
            draft.report("overdue", f"{waiting}, since {iso(since)}. Cancel them, or set lifecycle.drainTimeout")
        draft.held_changes += changes
        draft.poll = True
        if draft.declared:
            cancelling.converge(draft, only_timeouts=True)
        return
    if outages.puts_off(draft, f"ending {draft.cluster_id}"):
        draft.held_changes += changes
        return
    draft.act(Action("terminate", "TerminateJobFlows", {"JobFlowIds": [draft.cluster_id]}, reason, tuple(changes)))
