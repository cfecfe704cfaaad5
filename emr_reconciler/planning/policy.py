"""Withholds actions that the rules want, each with a finding that says why."""

from emr_reconciler.backoff import pause_after
from emr_reconciler.emr.mutable_fields import PROTECTION
from emr_reconciler.planning.actions import Action, Modify, StopKeepAlive, Terminate
from emr_reconciler.planning.context import Context
from emr_reconciler.planning.decision import Conclusion, Conclusions, Decision, FollowUp, RecheckAt, Withheld
from emr_reconciler.state.findings import Finding, Kind, Reason
from emr_reconciler.times import iso

FIRST_PAUSE_AFTER_REFUSAL = 60
LONGEST_PAUSE = 1800
SENDS_BEFORE_OVERDUE = 4


def apply(ctx: Context, decision: Decision) -> Decision:
    conclusions: list[Conclusion] = []
    has_withheld = False
    for conclusion in decision.conclusions:
        if not isinstance(conclusion, Action):
            conclusions.append(conclusion)
            continue
        objections = list(_wait_for_the_source(ctx, conclusion)) or list(_back_off(ctx, conclusion))
        # A cluster ends only after everything that was to come before its end.
        if objections or (has_withheld and conclusion.ends_cluster):
            conclusions += [Withheld(conclusion), *objections]
            has_withheld = True
        else:
            conclusions.append(conclusion)
    return Decision.of(conclusions)


def _wait_for_the_source(ctx: Context, action: Action) -> Conclusions:
    """The edit that we cannot read may be the one that calls this off, and there is no undoing it."""
    if not ctx.guard.may_be_outdated:
        return
    if isinstance(action, Terminate) or (isinstance(action, StopKeepAlive) and ctx.cluster.is_long_running):
        what = f"ending {ctx.cluster_id}"
    elif action.operation is PROTECTION.operation and not action.params[PROTECTION.field]:
        what = "lifting protection"
    else:
        return
    message = f"{what} waits until the source can be read again"
    yield Finding(Kind.UNSOURCED, Reason.AWAITS_SOURCE, ctx.cluster_id, message)
    yield FollowUp.POLL


def _back_off(ctx: Context, action: Action) -> Conclusions:
    """For a write that EMR has just refused, or has accepted and does not show yet."""
    pending = ctx.record.pending_writes.get(action.fingerprint)
    if pending is None:
        return
    first = FIRST_PAUSE_AFTER_REFUSAL if pending.error else action.show_lag
    again_at = pending.at + pause_after(pending.count, first, max(first, LONGEST_PAUSE))

    def finding(kind: Kind, code: Reason, message: str, remedy: str = "") -> Finding:
        return Finding(kind, code, action.operation.value, message, remedy, action.fingerprint)

    if ctx.now >= again_at:
        if isinstance(action, Modify) and action.send_once and not pending.error:
            message = f"{action.reason}: this was sent, but did not take effect"
            yield finding(Kind.FAILED, Reason.WRITE_HAD_NO_EFFECT, message, f"edit it, or run {ctx.retry_command}")
        return
    yield RecheckAt(again_at)
    if pending.error:
        message = f"EMR refused {action.operation} ({pending.error})"
        yield finding(Kind.FAILED, Reason.WRITE_REFUSED, message, f"next try at {iso(again_at)}")
    elif pending.count >= SENDS_BEFORE_OVERDUE:
        message = f"{action.reason}: sent several times, to no effect"
        yield finding(Kind.OVERDUE, Reason.WRITE_NOT_SHOWN, message, "look at the cluster in the EMR console")
    else:
        yield finding(Kind.WAITING, Reason.WRITE_NOT_SHOWN, f"{action.reason}: sent, and EMR does not show it yet")
        yield FollowUp.POLL
