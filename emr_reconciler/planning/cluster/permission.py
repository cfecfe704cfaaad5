"""Whether a cluster would end, and whether it may. The guard over all job flows and each plan both ask here."""

from enum import Enum, auto

from emr_reconciler.emr.mutable_fields import KEEP_ALIVE, PROTECTION
from emr_reconciler.manifest.manifest import Manifest
from emr_reconciler.planning.context import Context, Guard
from emr_reconciler.planning.diff import immutable
from emr_reconciler.state.findings import Finding, Kind, Reason
from emr_reconciler.state.record import Record


class EndCause(Enum):
    """`state: absent` is not among these. It is an explicit order for one cluster, so it needs no guard."""

    PRUNE = auto()
    REPLACE = auto()
    WIND_DOWN = auto()  # a long-running cluster is declared transient


def end_cause(manifest: Manifest | None, record: Record, guard: Guard) -> EndCause | None:
    cluster = record.active_cluster
    if cluster is None:
        return None
    if manifest is None:
        is_removed = not (guard.source_trouble or guard.renamed_to)
        return EndCause.PRUNE if guard.prune and is_removed and not record.is_suspended else None
    if manifest.lifecycle.suspend or manifest.lifecycle.state == "absent":
        return None
    if manifest.transient:
        return EndCause.WIND_DOWN if cluster.is_long_running and not manifest.ignores(KEEP_ALIVE) else None
    if manifest.lifecycle.replace == "recreate" and immutable.changes(manifest, cluster.spec.immutable):
        return EndCause.REPLACE
    return None


def is_being_replaced(ctx: Context) -> bool:
    return end_cause(ctx.declared, ctx.record, ctx.guard) is EndCause.REPLACE and not obstacle_to_replacing(ctx)


def obstacle_to_replacing(ctx: Context) -> Finding | None:
    return approval_obstacle(ctx) or protection_obstacle(ctx, "replace it (protect the new one once it is up)")


def approval_obstacle(ctx: Context) -> Finding | None:
    guard = ctx.guard
    id = ctx.cluster_id
    if guard.approval:
        remedy = f"`approve {guard.approval}` allows it"
        return Finding(Kind.BLOCKED, Reason.AWAITS_APPROVAL, id, f"{id} {guard.approval_for}", remedy, guard.approval)
    if not guard.counted_as_ending:
        return Finding(Kind.WAITING, Reason.AWAITS_GUARD, id, f"{id} is waiting for the check on mass terminations")
    return None


def protection_obstacle(ctx: Context, goal: str = "end it") -> Finding | None:
    """Protection is lifted only by a manifest that says so, in a write of its own that comes first."""
    protected = declared_protection(ctx)
    if protected is None:
        protected = ctx.described.termination_protected or ctx.cluster.spec.protected
    if not protected:
        return None
    how = "set" if ctx.declared else "restore its manifest with `lifecycle.state: absent` and"
    remedy = f"to {goal}, {how} `terminationProtected: false`"
    return Finding(Kind.BLOCKED, Reason.PROTECTED, ctx.cluster_id, f"{ctx.cluster_id} is protected", remedy)


def declared_protection(ctx: Context) -> bool | None:
    if ctx.declared is None or ctx.declared.ignores(PROTECTION.path):
        return None
    return ctx.declared.spec.instances.termination_protected
