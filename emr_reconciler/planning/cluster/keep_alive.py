"""Keeps a cluster from ending by itself while it still has work to get."""

from emr_reconciler.emr.mutable_fields import IDLE_TIMEOUT, KEEP_ALIVE
from emr_reconciler.emr.observed import Part
from emr_reconciler.emr.operations import Operation
from emr_reconciler.emr.ownership import Purpose
from emr_reconciler.planning.actions import Modify
from emr_reconciler.planning.context import Context
from emr_reconciler.planning.decision import Conclusions
from emr_reconciler.state.status import Change


def is_off(ctx: Context) -> bool:
    return not ctx.described.keep_alive and not ctx.manifest.ignores(KEEP_ALIVE)


def restore(ctx: Context) -> Conclusions:
    if is_off(ctx):
        yield Modify(
            operation=Operation.SET_KEEP_ALIVE,
            params={"JobFlowIds": [ctx.cluster_id], "KeepJobFlowAliveWhenNoSteps": True},
            reason="the cluster would end after its last step",
            changes=(Change(KEEP_ALIVE, "false", "true"),),
        )


def may_have_idle_guard(ctx: Context) -> bool:
    """Whether the idle timeout that we give a fed job may still be on the cluster."""
    was_given = ctx.manifest.release.has_policies and IDLE_TIMEOUT.field not in ctx.manifest.request
    return was_given and ctx.cluster.purpose is Purpose.FED_JOB and not ctx.cluster.spec.idle_guard_removed


def remove_idle_guard(ctx: Context, reason: str) -> Conclusions:
    """EMR judges idleness by YARN, so the guard could end the cluster under a long shell step."""
    if not may_have_idle_guard(ctx):
        return
    if needs := ctx.unread(Part.IDLE):
        yield from needs
        return
    yield Modify(
        operation=IDLE_TIMEOUT.remove,
        params={"ClusterId": ctx.cluster_id},
        reason=reason,
        changes=(Change(IDLE_TIMEOUT.path, "set while it was fed", None),),
        alters=Part.IDLE,
    )
