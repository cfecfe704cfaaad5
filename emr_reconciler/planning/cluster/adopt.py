"""Decides whether to take over a cluster that someone else launched. That takes one AddTags."""

from emr_reconciler.emr.observed import Observed, ObservedCluster, Part
from emr_reconciler.emr.ownership import Ownership
from emr_reconciler.emr.states import ACTIVE_STATES
from emr_reconciler.manifest.manifest import Manifest
from emr_reconciler.planning.actions import Adopt
from emr_reconciler.planning.claims import is_another_ledgers
from emr_reconciler.planning.context import Context
from emr_reconciler.planning.decision import Conclusions, RecheckAt
from emr_reconciler.planning.diff import immutable
from emr_reconciler.state.findings import Finding, Kind, Reason
from emr_reconciler.state.status import Change

RECHECK_SECONDS = 1800  # whatever stands in the way is on a cluster that we do not watch
PARTS_TO_ADOPT = (Part.CAPACITY, Part.BOOTSTRAP, Part.STEPS)


def is_pending(ctx: Context) -> bool:
    """Whether an adoption has to happen, or be given up, before anything else does."""
    return _is_asked_for(ctx) and not _has_another_cluster(ctx)


def report_conflict(ctx: Context) -> Conclusions:
    if _is_asked_for(ctx) and _has_another_cluster(ctx):
        wanted = ctx.manifest.lifecycle.adopt or ""
        message = f"cannot adopt {wanted} while this job flow has {ctx.cluster.id}"
        yield Finding(Kind.BLOCKED, Reason.CANNOT_ADOPT, wanted, message, "remove lifecycle.adopt")


def converge(ctx: Context) -> Conclusions:
    wanted = ctx.manifest.lifecycle.adopt
    assert wanted
    seen = ctx.seen_of(wanted)
    yield RecheckAt(ctx.now + RECHECK_SECONDS)
    if needs := ctx.unread(Part.CLUSTER, of=wanted):
        yield from needs
    elif obstacle := obstacle_to_adopting(ctx, seen):
        yield obstacle
    elif needs := ctx.unread(*PARTS_TO_ADOPT, of=wanted):
        yield from needs
    elif changes := _differences(ctx.manifest, seen):
        yield from changes
        remedy = f"`import {wanted}` prints a manifest that agrees"
        yield _cannot_adopt(wanted, f"it differs in {immutable.field_list(changes)}", remedy)
    else:
        change = Change("owner", None, ctx.situation.head.owner)
        yield Adopt(params={"ResourceId": wanted}, reason=f"lifecycle.adopt names {wanted}", changes=(change,))


def obstacle_to_adopting(ctx: Context, seen: Observed) -> Finding | None:
    id = seen.cluster_id
    described = seen.cluster
    if described is None:
        return _cannot_adopt(id, "EMR does not know it", "check the id, the account and the region")
    if described.state not in ACTIVE_STATES:
        return _cannot_adopt(
            id, "it has ended", "remove lifecycle.adopt to launch a new cluster, which runs every step"
        )
    holder = Ownership.read(described.tags)
    if holder is None or bears_our_tags(ctx, described):
        return None
    cause = f"it belongs to job flow {holder.id!r} of owner {holder.owner!r}"
    if (holder.owner, holder.id) == (ctx.situation.head.owner, ctx.record.id):
        cause += " in another ledger"
    return _cannot_adopt(id, cause, "release it there first")


def bears_our_tags(ctx: Context, described: ObservedCluster) -> bool:
    tags = Ownership.read(described.tags)
    head = ctx.situation.head
    if tags is None or (tags.owner, tags.id) != (head.owner, ctx.record.id):
        return False
    return not is_another_ledgers(head, ctx.record, tags, described.created_at or ctx.now)


def _is_asked_for(ctx: Context) -> bool:
    wanted = ctx.manifest.lifecycle.adopt
    return bool(wanted) and ctx.record.adopted != wanted and not ctx.record.likely_rename


def _has_another_cluster(ctx: Context) -> bool:
    cluster = ctx.record.open_cluster
    return cluster is not None and cluster.id != ctx.manifest.lifecycle.adopt


def _differences(manifest: Manifest, seen: Observed) -> list[Change]:
    return immutable.changes(manifest, immutable.as_reported(manifest, seen)) + immutable.undeclared(manifest, seen)


def _cannot_adopt(cluster_id: str, cause: str, remedy: str) -> Finding:
    return Finding(Kind.BLOCKED, Reason.CANNOT_ADOPT, cluster_id, f"cannot adopt {cluster_id}: {cause}", remedy)
