"""Every way in which we end a cluster."""

from collections.abc import Sequence

from emr_reconciler.emr.mutable_fields import KEEP_ALIVE, PROTECTION
from emr_reconciler.emr.observed import Part
from emr_reconciler.emr.ownership import Purpose
from emr_reconciler.planning.actions import StopKeepAlive, Terminate
from emr_reconciler.planning.cluster import permission
from emr_reconciler.planning.cluster.progress import report_state
from emr_reconciler.planning.context import OVERDUE_SECONDS, Context, Fallback, SourceTrouble
from emr_reconciler.planning.decision import Conclusions, FollowUp, RecheckAt, Withheld
from emr_reconciler.planning.diff import immutable, settings
from emr_reconciler.planning.runs import cancel, step_list
from emr_reconciler.planning.runs.cancel import cancel_steps
from emr_reconciler.state.cluster import Approval, Wait, WaitKind
from emr_reconciler.state.findings import Finding, Kind, Reason
from emr_reconciler.state.run import RunState
from emr_reconciler.state.status import Change
from emr_reconciler.text import counted
from emr_reconciler.times import iso


def absent(ctx: Context) -> Conclusions:
    if not ctx.record.open_cluster:
        return
    yield from report_state(ctx)
    if not ctx.cluster.is_active:
        return
    yield from settings.converge_switch(ctx, PROTECTION)
    if obstacle := permission.protection_obstacle(ctx):
        yield obstacle
    else:
        yield from _drain_and_terminate(ctx, "lifecycle.state is absent")


def orphaned(ctx: Context) -> Conclusions:
    """The job flow has no manifest."""
    record = ctx.record
    guard = ctx.guard
    if guard.fallback is Fallback.NOTHING:
        return
    is_unreadable = guard.source_trouble in (SourceTrouble.UNREACHABLE, SourceTrouble.HAS_ERRORS)
    if is_unreadable and (record.open_cluster or not record.removed_at):
        message = "it has no valid manifest while the source has errors, so it is left as it is"
        yield Finding(Kind.UNSOURCED, Reason.MANIFEST_UNAVAILABLE, record.id, message)
    elif record.open_cluster:
        yield from report_state(ctx)
        if permission.end_cause(None, record, guard):
            yield from _prune(ctx)
        elif record.active_cluster:
            yield _why_not_pruned(ctx)


def for_replacement(ctx: Context, changes: Sequence[Change]) -> Conclusions:
    yield from settings.converge_switch(ctx, PROTECTION)
    cause = f"{immutable.field_list(changes)} changed"
    # A file that is still being written can be valid, and yet lack some fields or the ends of them.
    wait = ctx.wait(WaitKind.EDIT_GRACE, ctx.manifest.digest)
    yield wait
    if until := _end_of_grace(ctx, wait):
        message = f"{cause}; in case the file is incomplete, it is replaced at {iso(until)}"
        yield from _wait_out_grace(ctx, message, until, changes)
        return
    pending = [run for run in step_list.open_emr_steps(ctx) if run.state is RunState.PENDING]
    if pending and ctx.manifest.release.cancels_pending_steps:
        yield from cancel_steps(ctx, pending, "steps that have not started move to the new cluster", {})
    yield from _drain_and_terminate(ctx, f"{cause}, and lifecycle.replace is recreate; a new cluster follows", changes)


def stop_keep_alive(ctx: Context, reason: str) -> Conclusions:
    if may_stop_keep_alive(ctx):
        params = {"JobFlowIds": [ctx.cluster_id], "KeepJobFlowAliveWhenNoSteps": False}
        yield StopKeepAlive(params=params, reason=reason, changes=(Change(KEEP_ALIVE, "true", "false"),))
    elif not ctx.manifest.ignores(KEEP_ALIVE) and (obstacle := _obstacle_to_stopping_keep_alive(ctx)):
        yield obstacle


def may_stop_keep_alive(ctx: Context) -> bool:
    if ctx.cluster.purpose is Purpose.FED_JOB:  # its keep-alive was ours, and only for as long as the feeding took
        return True
    return not (ctx.manifest.ignores(KEEP_ALIVE) or _obstacle_to_stopping_keep_alive(ctx))


def _obstacle_to_stopping_keep_alive(ctx: Context) -> Finding | None:
    if ctx.cluster.is_long_running:
        return permission.approval_obstacle(ctx) or permission.protection_obstacle(ctx)
    return permission.protection_obstacle(ctx)


def _why_not_pruned(ctx: Context) -> Finding:
    message = f"{ctx.cluster_id} is running without a manifest"
    remedy = "to end it, restore its manifest with `lifecycle.state: absent`"
    if ctx.guard.source_trouble:
        message += ", and the source is empty, so nothing is pruned"
    elif ctx.guard.renamed_to:
        message += f", and looks renamed to {ctx.guard.renamed_to!r}"
        remedy = "it stays until that is settled"
    elif ctx.record.is_suspended:
        message += ", and was suspended, so it is not pruned"
    else:
        remedy += ", or run with --prune"
    return Finding(Kind.ORPHAN, Reason.NO_MANIFEST, ctx.cluster_id, message, remedy)


def _prune(ctx: Context) -> Conclusions:
    wait = ctx.wait(WaitKind.REMOVAL_GRACE)
    yield wait
    if obstacle := permission.approval_obstacle(ctx) or permission.protection_obstacle(ctx):
        yield obstacle
    elif until := _end_of_grace(ctx, wait):
        message = f"{ctx.cluster_id} is running without a manifest, and is pruned at {iso(until)} unless it comes back"
        yield from _wait_out_grace(ctx, message, until)
    else:
        yield from _drain_and_terminate(ctx, "its manifest was removed, and --prune is on")


def _end_of_grace(ctx: Context, wait: Wait) -> float | None:
    """None if it is over. An approval shows that the change was meant, so it ends the grace period too."""
    until = wait.since + ctx.guard.grace
    return until if ctx.now < until and ctx.cluster.approval is not Approval.GIVEN else None


def _wait_out_grace(ctx: Context, message: str, until: float, changes: Sequence[Change] = ()) -> Conclusions:
    yield Finding(Kind.WAITING, Reason.GRACE_PERIOD, ctx.cluster_id, message)
    yield RecheckAt(until)
    yield from changes
    yield _removal(ctx)


def _removal(ctx: Context) -> Change:
    return Change("cluster", ctx.cluster_id, None)


def _drain_and_terminate(ctx: Context, reason: str, changes: Sequence[Change] = ()) -> Conclusions:
    wait = ctx.wait(WaitKind.DRAIN)
    yield wait
    if needs := ctx.unread(Part.STEPS):
        yield from needs
        return
    terminate = Terminate(params={"JobFlowIds": [ctx.cluster_id]}, reason=reason, changes=(*changes, _removal(ctx)))
    active_steps = step_list.active_count(ctx)
    timeout = ctx.record.declared.drain_timeout if ctx.record.declared else None
    if not active_steps or (timeout is not None and ctx.now >= wait.since + timeout):
        yield terminate
        return
    yield Withheld(terminate)
    yield FollowUp.POLL
    if timeout is not None:
        yield RecheckAt(wait.since + timeout)
    message = f"{reason}; waiting for {counted(active_steps, 'step')} to end"
    if ctx.now < wait.since + OVERDUE_SECONDS:
        yield RecheckAt(wait.since + OVERDUE_SECONDS)
        yield Finding(Kind.WAITING, Reason.DRAINING, ctx.cluster_id, message)
    else:
        remedy = "cancel them, or set lifecycle.drainTimeout"
        yield Finding(Kind.OVERDUE, Reason.DRAINING, ctx.cluster_id, f"{message}, since {iso(wait.since)}", remedy)
    if ctx.declared:
        yield from cancel.wanted(ctx, only_timeouts=True).conclusions
