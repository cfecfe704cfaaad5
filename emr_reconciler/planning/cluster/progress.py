"""Where a job flow's clusters stand, before anything is decided about them."""

from emr_reconciler.emr.observed import Part
from emr_reconciler.planning.context import Context
from emr_reconciler.planning.decision import Conclusions
from emr_reconciler.state.cluster import Ending, Role
from emr_reconciler.state.findings import Finding, Kind, Reason


def is_changeable(ctx: Context) -> bool:
    """Whether the open cluster can take writes, and we know what it was launched with."""
    return ctx.cluster.is_active and ctx.cluster.spec.immutable is not None


def report_progress(ctx: Context) -> Conclusions:
    """For a cluster that we mean to keep."""
    yield from report_state(ctx)
    if ctx.cluster.is_active and ctx.cluster.spec.immutable is None:
        yield from ctx.unread(Part.CAPACITY, Part.BOOTSTRAP)


def report_state(ctx: Context) -> Conclusions:
    cluster = ctx.cluster
    if not cluster.is_active:
        message = f"{cluster.id} is terminating ({cluster.terminated_for or cluster.reason})"
        yield Finding(Kind.WAITING, Reason.CLUSTER_TERMINATING, ctx.cluster_id, message)
    elif not cluster.is_ready:
        message = f"{cluster.id} is {cluster.shown_state.lower()}"
        yield Finding(Kind.WAITING, Reason.CLUSTER_STARTING, ctx.cluster_id, message)


def report_duplicates(ctx: Context) -> Conclusions:
    for cluster in ctx.record.clusters_in(Role.DUPLICATE, Role.FOUND):
        message = f"{cluster.id} also bears this job flow's tags and is running"
        remedy = "we never touch it, so terminate it or remove its emr-reconciler tags"
        yield Finding(Kind.TWIN, Reason.DUPLICATE_CLUSTER, cluster.id or "", message, remedy)


def ended_while_idle(ctx: Context) -> bool:
    """EMR's reason text for an idle timeout is not documented, so we go by the policy and a clean end."""
    cluster = ctx.cluster
    declared = ctx.declared.spec.auto_termination_policy if ctx.declared else None
    has_timeout = cluster.spec.has_idle_timeout if declared is None else declared != "off"
    return has_timeout and cluster.ending is Ending.TERMINATED and not cluster.terminated_for
