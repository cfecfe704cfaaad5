"""What instance groups and fleets have in common: when they can be changed, and who decides their counts."""

from dataclasses import replace

from emr_reconciler.aliases import Json
from emr_reconciler.emr import sealed_values
from emr_reconciler.emr.flatten import leaves
from emr_reconciler.emr.observed import ObservedFleet, ObservedGroup, Part
from emr_reconciler.emr.operations import Operation
from emr_reconciler.emr.states import SUSPENDED_STATES, CapacityState
from emr_reconciler.planning.actions import Action, AddCapacity, Modify
from emr_reconciler.planning.context import Context
from emr_reconciler.planning.decision import CapacityClaimed, Conclusions, FollowUp, Need, Withheld
from emr_reconciler.state.findings import Finding, Kind, Reason
from emr_reconciler.state.status import Change


def once_ready(ctx: Context, action: Action, what: str | None = None) -> Conclusions:
    """EMR changes capacity only on a cluster that is up."""
    if ctx.cluster.is_ready:
        yield action
        return
    what = what or action.changes[0].path
    yield Withheld(action)
    yield Finding(Kind.WAITING, Reason.CLUSTER_NOT_READY, what, f"{what} changes once the cluster is ready")
    yield FollowUp.COMPARE_AGAIN


def scaling_needs(ctx: Context) -> list[Need]:
    """Asked only when a count differs. Someone may have attached a policy that the manifest does not mention."""
    if _declares_managed_scaling(ctx) or not ctx.manifest.release.has_policies:
        return []
    return ctx.unread(Part.SCALING)


def counts_are_ours(ctx: Context) -> bool:
    """False if managed scaling sets them, or if we do not know that yet."""
    return not (_declares_managed_scaling(ctx) or scaling_needs(ctx) or ctx.seen.policies.get(Part.SCALING))


def add(ctx: Context, operation: Operation, params: Json, path: str, sent: Json, fields: dict[str, str]) -> Conclusions:
    """There is no token to send, so the new group or fleet is looked for by name until the settle window is over."""
    if ctx.manifest.ignores(path):
        return
    action = AddCapacity(
        operation=operation,
        params=params,
        reason=f"{path} is new",
        changes=tuple(Change(leaf, None, ctx.redact(text)) for leaf, text in leaves(path, sent)),
        show_lag=ctx.situation.settle,
        path=path,
        immutable=sealed_values.sealed(fields, ctx.manifest.redactor),
    )
    yield from once_ready(ctx, action)


def claim(ctx: Context, path: str, fields: dict[str, str]) -> Conclusions:
    """A declared task group or fleet that someone else added becomes ours."""
    if not any(leaf.startswith(f"{path}.") for leaf in ctx.cluster.spec.immutable or ()):
        yield CapacityClaimed(sealed_values.sealed(fields, ctx.manifest.redactor))


def is_to_try_again(ctx: Context, path: str, actual: ObservedGroup | ObservedFleet) -> bool:
    """Sending its count again makes a suspended group try again. We do so only for the one that it was asked for."""
    return actual.state in SUSPENDED_STATES and path in ctx.cluster.capacity_retries


def report_suspension(ctx: Context, path: str, actual: ObservedGroup | ObservedFleet) -> Conclusions:
    if actual.state not in SUSPENDED_STATES:
        return
    yield FollowUp.COMPARE_AGAIN
    if not is_to_try_again(ctx, path, actual):
        message = f"{path} is suspended ({actual.reason or 'EMR could not get instances'})"
        remedy = f"change its count, or run {ctx.retry_command}"
        yield Finding(Kind.FAILED, Reason.CAPACITY_SUSPENDED, path, message, remedy)


def reconfigure(ctx: Context, path: str, action: Modify, actual: ObservedGroup | ObservedFleet) -> Conclusions:
    """It restarts daemons, so it is sent once. While it is under way, EMR's report proves nothing."""
    if actual.state is CapacityState.RECONFIGURING and action.fingerprint in ctx.record.pending_writes:
        yield from _wait_while_busy(path, action, "it is being reconfigured")
    elif not action.changes:
        return
    elif not ctx.manifest.release.reconfigures:
        message = f"{action.reason}, and changes live only from emr-5.21.0"
        yield Finding(Kind.BLOCKED, Reason.CANNOT_RECONFIGURE, path, message, "undo the edit")
        yield from action.changes
        yield FollowUp.COMPARE_AGAIN
    elif actual.state in (CapacityState.RECONFIGURING, CapacityState.RESIZING):
        yield from _wait_while_busy(path, action, f"the group is {actual.state.lower()}")
    else:
        yield from once_ready(ctx, replace(action, send_once=True))


def _wait_while_busy(path: str, action: Action, cause: str) -> Conclusions:
    yield Withheld(action)
    yield Finding(Kind.WAITING, Reason.CAPACITY_BUSY, path, f"{action.reason}; {cause}")
    yield FollowUp.POLL
    yield FollowUp.COMPARE_AGAIN


def _declares_managed_scaling(ctx: Context) -> bool:
    return ctx.manifest.spec.managed_scaling_policy not in (None, "off")
