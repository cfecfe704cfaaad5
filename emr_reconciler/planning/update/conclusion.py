"""Stores what a decision found: its facts, its status, and the end of whatever it no longer needs."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from emr_reconciler.planning import outages
from emr_reconciler.planning.actions import Launch, Modify
from emr_reconciler.planning.context import Context
from emr_reconciler.planning.decision import CapacityClaimed, Compared, Decision, Fact, FollowUp, SettingInForce
from emr_reconciler.planning.inputs import inputs_digest
from emr_reconciler.planning.runs.step_status import step_progress
from emr_reconciler.planning.update.retention import retire_the_oldest
from emr_reconciler.state.cluster import Approval, Cluster, Phase, Wait, WaitKind
from emr_reconciler.state.findings import Finding
from emr_reconciler.state.record import PendingWrite, Record
from emr_reconciler.state.status import Status

MAX_SHOWN_CHANGES = 100


def conclude(ctx: Context, decision: Decision, decided: bool) -> Record:
    """`decided` is false if the record did not say enough to decide on. Then no wait, retry or approval lapses."""
    record = ctx.record
    if record.cluster:
        cluster = _with_facts(record.cluster, decision.facts)
        if not decision.needs:
            cluster = _with_audit(ctx, cluster, decision)
        if decided and not decision.needs:
            cluster = _without_what_lapsed(ctx, cluster, decision)
        record = record.with_cluster(_in_phase_with_its_drain(cluster))
    record = replace(record, status=_status(ctx, decision), pending_writes=_pending_writes(ctx, decision))
    return retire_the_oldest(record)


def _with_facts(cluster: Cluster, facts: Iterable[Fact]) -> Cluster:
    spec = cluster.spec
    waits = cluster.waits
    for fact in facts:
        if isinstance(fact, Wait) and fact not in waits:
            waits = (*waits, fact)
        elif isinstance(fact, SettingInForce):
            spec = replace(spec, applied={**spec.applied, fact.path: fact.digest})
        elif isinstance(fact, CapacityClaimed):
            spec = replace(spec, immutable={**(spec.immutable or {}), **fact.fields})
    return replace(cluster, spec=spec, waits=waits)


def _with_audit(ctx: Context, cluster: Cluster, decision: Decision) -> Cluster:
    if Compared() in decision.facts:
        agrees = FollowUp.COMPARE_AGAIN not in decision.follow_ups
        return replace(cluster, audited_at=ctx.now, audited_digest=ctx.manifest.digest if agrees else "")
    if ctx.situation.audit and ctx.record.open_cluster:
        return replace(cluster, audited_at=ctx.now)
    return cluster


def _without_what_lapsed(ctx: Context, cluster: Cluster, decision: Decision) -> Cluster:
    waits = cluster.waits
    if not outages.hides_the_manifest(ctx):  # an outage does not start a wait again
        waits = tuple(wait for wait in waits if wait in decision.facts)
    retried = {action.retries for action in decision.wanted_actions if isinstance(action, Modify)}
    retries = tuple(path for path in cluster.capacity_retries if path in retried)
    launches = any(isinstance(action, Launch) for action in decision.wanted_actions)
    resolution = cluster.resolution if launches else None
    return replace(
        cluster, waits=waits, capacity_retries=retries, resolution=resolution, approval=_approval(ctx, cluster)
    )


def _approval(ctx: Context, cluster: Cluster) -> Approval:
    """Neither the need for an approval nor the approval itself outlives its cause."""
    guard = ctx.guard
    if not guard.counted_as_ending:
        cause_is_gone = ctx.declared or not guard.source_trouble
        return Approval.NOT_NEEDED if cause_is_gone else cluster.approval
    if cluster.approval is Approval.GIVEN:
        return Approval.GIVEN
    return Approval.AWAITED if guard.approval else Approval.NOT_NEEDED


def _in_phase_with_its_drain(cluster: Cluster) -> Cluster:
    if not cluster.is_active:
        return cluster
    is_draining = any(wait.kind is WaitKind.DRAIN for wait in cluster.waits)
    return cluster.advance(Phase.DRAINING if is_draining else Phase.ACTIVE)


def _pending_writes(ctx: Context, decision: Decision) -> Mapping[str, PendingWrite]:
    """A write is forgotten once a plan that has compared everything no longer wants it."""
    pending = ctx.record.pending_writes
    if not pending or decision.needs or (ctx.record.open_cluster and Compared() not in decision.facts):
        return pending
    wanted = {action.fingerprint for action in decision.wanted_actions}
    return {fingerprint: write for fingerprint, write in pending.items() if fingerprint in wanted}


def _status(ctx: Context, decision: Decision) -> Status:
    earlier = ctx.record.status
    guard = ctx.guard
    steps_done, steps_total = step_progress(ctx) if ctx.declared else (earlier.steps_done, earlier.steps_total)
    is_final = not (decision.actions or decision.needs or FollowUp.AFTER_DISCOVERY in decision.follow_ups)
    return Status(
        findings=tuple(_redacted(ctx, finding) for finding in decision.findings),
        changes=tuple(decision.changes[:MAX_SHOWN_CHANGES]),
        inputs=inputs_digest(ctx.declared, ctx.record, guard) if is_final else "",
        recheck_at=decision.recheck_at,
        poll=FollowUp.POLL in decision.follow_ups,
        steps_done=steps_done,
        steps_total=steps_total,
        approval=guard.dispute.approval if guard.dispute else guard.approval,
    )


def _redacted(ctx: Context, finding: Finding) -> Finding:
    return replace(finding, message=ctx.redact(finding.message), remedy=ctx.redact(finding.remedy))
