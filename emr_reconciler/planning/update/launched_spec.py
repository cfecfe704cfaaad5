"""Keeps the record of what a running cluster was given up to date with the manifest and with EMR."""

from dataclasses import replace

from emr_reconciler.emr.mutable_fields import IDLE_TIMEOUT, PROTECTION
from emr_reconciler.emr.observed import Part
from emr_reconciler.emr.ownership import Purpose
from emr_reconciler.manifest.manifest import Manifest
from emr_reconciler.planning.cluster import keep_alive, permission
from emr_reconciler.planning.cluster.progress import is_changeable
from emr_reconciler.planning.context import Context
from emr_reconciler.planning.diff import immutable, nested
from emr_reconciler.state.cluster import Cluster, LaunchedSpec
from emr_reconciler.state.record import Record


def spec_at_launch(manifest: Manifest) -> LaunchedSpec:
    return LaunchedSpec(
        immutable=manifest.immutable,
        manifest_digest=manifest.digest,
        applied=nested.digests_at_launch(manifest),
        tag_keys=tuple(sorted(manifest.spec.tags or ())),
        protected=bool(manifest.spec.instances.termination_protected),
        has_idle_timeout=IDLE_TIMEOUT.field in manifest.request,
    )


def note_protection(ctx: Context) -> Record:
    """Declared protection is remembered, so that neither a removed manifest nor the console lifts it."""
    cluster = ctx.record.active_cluster
    declared = permission.declared_protection(ctx)
    if cluster is None or (declared is None and not ctx.manifest.ignores(PROTECTION.path)):
        return ctx.record
    if declared is False and ctx.described.termination_protected and ctx.guard.may_be_outdated:
        return ctx.record  # the policy withholds that write
    return ctx.record.with_cluster(replace(cluster, spec=replace(cluster.spec, protected=bool(declared))))


def note_spec(ctx: Context) -> Record:
    if not ctx.record.active_cluster:
        return ctx.record
    for rule in (_with_immutable_fields, _with_tags, _with_idle_timeout, _with_size, _with_purpose):
        ctx = ctx.with_record(ctx.record.with_cluster(rule(ctx, ctx.cluster)))
    return ctx.record


def _with_immutable_fields(ctx: Context, cluster: Cluster) -> Cluster:
    """A cluster that was recovered from its tags is compared once, unless they show that it is as declared."""
    if cluster.spec.immutable is not None:
        return cluster
    if cluster.work_digest == ctx.manifest.work_digest and not ctx.record.adopted:
        return replace(cluster, spec=replace(cluster.spec, immutable=ctx.manifest.immutable | {"name": cluster.name}))
    if ctx.unread(Part.CAPACITY, Part.BOOTSTRAP):
        return cluster
    reported = immutable.as_reported(ctx.manifest, ctx.seen)
    return replace(cluster, spec=replace(cluster.spec, immutable=reported, partly_reported=True))


def _with_tags(ctx: Context, cluster: Cluster) -> Cluster:
    """A tag is ours while it is declared, and after that until it has been removed."""
    if "tags" in ctx.seen.unshown:
        return cluster
    still_there = (key for key in cluster.spec.tag_keys if key in ctx.described.tags)
    keys = tuple(sorted({*(ctx.manifest.spec.tags or ()), *still_there}))
    return cluster if keys == cluster.spec.tag_keys else replace(cluster, spec=replace(cluster.spec, tag_keys=keys))


def _with_idle_timeout(ctx: Context, cluster: Cluster) -> Cluster:
    spec = cluster.spec
    declared = ctx.manifest.spec.auto_termination_policy
    if declared is not None:
        spec = replace(spec, has_idle_timeout=declared != "off")
    if keep_alive.may_have_idle_guard(ctx) and Part.IDLE in ctx.seen.read and not ctx.seen.policies.get(Part.IDLE):
        spec = replace(spec, idle_guard_removed=True)
    return cluster if spec is cluster.spec else replace(cluster, spec=spec)


def _with_size(ctx: Context, cluster: Cluster) -> Cluster:
    if Part.CAPACITY in ctx.seen.read and Part.CAPACITY not in ctx.seen.refused:
        return replace(cluster, size=ctx.seen.size)
    return cluster


def _with_purpose(ctx: Context, cluster: Cluster) -> Cluster:
    """A job that is declared long-running becomes so once nothing is left that would end it."""
    if ctx.manifest.transient or cluster.is_long_running or not is_changeable(ctx):
        return cluster
    if keep_alive.is_off(ctx) or keep_alive.may_have_idle_guard(ctx):
        return cluster
    return replace(cluster, purpose=Purpose.LONG_RUNNING)
