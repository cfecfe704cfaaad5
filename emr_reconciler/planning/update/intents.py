"""What the record says before a write is sent, and after EMR has answered.

Launches, steps and added groups have no idempotency token. So the record shows each as sent, with a random token of
ours, before it is. Only a definite refusal takes that back.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from emr_reconciler.aliases import Json
from emr_reconciler.digest import digest
from emr_reconciler.emr.observed import WriteReply
from emr_reconciler.emr.ownership import Marker, Ownership, Purpose
from emr_reconciler.emr.states import ClusterState
from emr_reconciler.manifest.schedule import slot_before
from emr_reconciler.manifest.sizes import declared_size
from emr_reconciler.placeholders import fill, slot_values
from emr_reconciler.planning.actions import (
    Action,
    AddCapacity,
    Adopt,
    CancelSteps,
    DueStep,
    Launch,
    Modify,
    StopKeepAlive,
    SubmitSteps,
    Terminate,
)
from emr_reconciler.planning.cluster.launch import next_launch_inputs
from emr_reconciler.planning.context import Context
from emr_reconciler.planning.update.closing import with_launch_failure
from emr_reconciler.planning.update.job_runs import ended_job_run, new_job_run
from emr_reconciler.planning.update.launched_spec import spec_at_launch
from emr_reconciler.planning.update.step_runs import new_step_run
from emr_reconciler.state.cluster import Cluster, Phase, Role
from emr_reconciler.state.events import Event, EventKind
from emr_reconciler.state.record import PendingWrite, Record
from emr_reconciler.state.run import Cause, Resolution, Run, RunState
from emr_reconciler.state.trigger import Trigger

LONGEST_CALL = 60  # the deadlines of the call and of the ledger writes on either side of it


def intend(ctx: Context, action: Action, token: str) -> tuple[Record, Json]:
    """The record to store, and the parameters to send once it is stored."""
    record = ctx.record
    params = action.params
    match action:
        case Launch():
            record = _with_launch(ctx, action, token)
            params = _with_our_tags(ctx, _with_slot(params, _job_trigger(ctx), _job_trigger(ctx).slot), token)
        case Adopt():
            params = _with_our_tags(ctx, params, token)
        case CancelSteps():
            record = record.with_runs(_as_cancelled(run, action.timeouts) for run in action.runs)
        case AddCapacity():
            spec = replace(ctx.cluster.spec, immutable={**(ctx.cluster.spec.immutable or {}), **action.immutable})
            record = record.with_cluster(replace(ctx.cluster, spec=spec))
        case StopKeepAlive() if ctx.cluster.is_long_running:
            record = _as_a_job(ctx)
        case Terminate():
            record = record.with_cluster(replace(ctx.cluster, terminated_for=action.reason))
    if action.due_steps:
        record, configs = _with_steps(ctx.with_record(record), action.due_steps, token)
        params = params | {"Steps": configs}
    if action.show_lag:
        record = _with_pending_write(record, action, ctx.now)
    event = Event(ctx.now, action.verb, action.reason, ctx.situation.revision)
    return replace(record.with_events(event), sending_until=ctx.now + LONGEST_CALL), params


def accepted(intended: Record, action: Action, reply: WriteReply, now: float) -> Record:
    record = replace(intended, sending_until=None)
    if isinstance(action, Launch | SubmitSteps):
        record = replace(_with_steps_accepted(record, action, reply), last_sent=max(record.last_sent, now))
    if isinstance(action, Launch):
        record = _with_launch_accepted(record, reply)
    if isinstance(action, Modify) and record.cluster:
        cluster = record.cluster
        spec = replace(cluster.spec, applied={**cluster.spec.applied, **action.applies})
        retries = tuple(path for path in cluster.capacity_retries if path != action.retries)
        record = record.with_cluster(replace(cluster, spec=spec, capacity_retries=retries))
    pending = dict(record.pending_writes)
    if reply.cancel_refusal:
        pending[action.fingerprint] = replace(pending[action.fingerprint], error=reply.cancel_refusal)
    elif not action.show_lag:
        pending.pop(action.fingerprint, None)
    return replace(record, pending_writes=pending)


def refused(ctx: Context, action: Action, error: str) -> Record:
    """EMR found the request invalid. So it is as if it had never been sent, except that we back off."""
    if isinstance(action, Launch):
        inputs = next_launch_inputs(ctx.manifest, ctx.record)
        record = with_launch_failure(ctx.record, ctx.now, f"EMR refused it: {error}", inputs)
    else:
        record = _with_pending_write(ctx.record, action, ctx.now, error)
    return record.with_events(ctx.event(EventKind.REFUSED, f"{action.operation}: {error}"))


def _with_pending_write(record: Record, action: Action, now: float, error: str | None = None) -> Record:
    earlier = record.pending_writes.get(action.fingerprint)
    version = action.version if isinstance(action, Modify) else None
    write = PendingWrite(now, earlier.count + 1 if earlier else 1, error, version)
    return replace(record, pending_writes={**record.pending_writes, action.fingerprint: write})


def _job_trigger(ctx: Context) -> Trigger:
    return ctx.record.job_trigger if ctx.manifest.transient else Trigger()


def _ownership(ctx: Context, token: str) -> Ownership:
    manifest = ctx.manifest
    head = ctx.situation.head
    if not manifest.transient:
        purpose = Purpose.LONG_RUNNING
        run_key = ""
    else:
        purpose = Purpose.FED_JOB if manifest.fed else Purpose.JOB
        run_key = ctx.record.job_trigger.key
    return Ownership(head.owner, ctx.record.id, token, purpose, run_key, manifest.work_digest, head.id)


def _with_our_tags(ctx: Context, params: Json, token: str) -> Json:
    return params | {"Tags": [*params.get("Tags", ()), *_ownership(ctx, token).tags()]}


def _with_launch(ctx: Context, action: Launch, token: str) -> Record:
    manifest = ctx.manifest
    ownership = _ownership(ctx, token)
    cluster = Cluster(
        token=token,
        name=manifest.cluster_name,
        purpose=ownership.purpose,
        sent_at=ctx.now,
        role=Role.CURRENT,
        phase=Phase.SENDING,
        run_key=ownership.run_key,
        work_digest=manifest.work_digest,
        revision=ctx.situation.revision,
        log_uri=manifest.spec.log_uri,
        awaited_by=action.awaited_by,
        spec=spec_at_launch(manifest),
        size=declared_size(manifest.spec.instances),
        audited_at=ctx.now,
        audited_digest=manifest.digest,
    )
    record = ctx.record.with_new_cluster(cluster)
    if not manifest.transient:
        return record
    job = new_job_run(record, cluster, RunState.SENDING, action.attempt)
    trigger = record.job_trigger
    names = tuple(step.name for step in manifest.steps)
    return record.with_runs([replace(job, run_id=trigger.run_id, slot=trigger.slot, steps=names)])


def _with_launch_accepted(record: Record, reply: WriteReply) -> Record:
    assert record.cluster and reply.cluster_id
    cluster = replace(record.cluster.advance(Phase.ACTIVE), id=reply.cluster_id, emr_state=ClusterState.STARTING)
    job = record.job_run_on(cluster)
    return record.with_cluster(cluster).with_runs([job.advance(RunState.PENDING)] if job else [])


def _with_steps(ctx: Context, steps: Sequence[DueStep], token: str) -> tuple[Record, list[Json]]:
    """The record with a run for each step, and the steps as they are sent, with markers and slots."""
    job = ctx.record.job_run_on(ctx.cluster)
    runs = []
    configs = []
    for index, due in enumerate(steps):
        step = due.step
        trigger = due.trigger
        marker = Marker(step.name, trigger.key, step.digest, digest(token, index, length=8))
        run = replace(
            new_step_run(step, trigger.key, RunState.SENDING, ctx.now, due.attempt),
            run_id=trigger.run_id,
            slot=trigger.slot,
            revision=ctx.situation.revision,
            token=marker.token,
            cluster_token=ctx.cluster.token,
        )
        runs.append(run)
        if trigger.cron:
            config = _with_slot(step.to_api(), trigger, trigger.slot)
        else:  # a job's step gets the slot that the job was launched for, which may no longer be the current one
            config = _with_slot(step.to_api(), ctx.record.job_trigger, job.slot if job else None)
        configs.append(config | {"Name": str(marker)})
    return ctx.record.with_runs(runs), configs


def _with_steps_accepted(record: Record, action: Launch | SubmitSteps, reply: WriteReply) -> Record:
    """RunJobFlow returns no step ids. The markers bind those steps when they are first listed."""
    sent = record.runs[len(record.runs) - len(action.steps) :]  # the intent put them last
    ids: Sequence[str | None] = reply.step_ids if len(reply.step_ids) == len(sent) else [None] * len(sent)
    return record.with_runs(
        replace(run.advance(RunState.PENDING), step_id=id) for run, id in zip(sent, ids, strict=True)
    )


def _with_slot(value: Json, trigger: Trigger, slot: float | None) -> Json:
    if not (trigger.cron and slot):
        return value
    previous = slot_before(trigger.cron, trigger.time_zone, slot)
    return fill(value, slot_values(slot, previous, trigger.time_zone).get)


def _as_cancelled(run: Run, timeouts: Mapping[str, float]) -> Run:
    if run.state is RunState.RUNNING and run.name in timeouts:
        return replace(run, cancelled_for=Cause.TIMED_OUT, timeouts={run.name: timeouts[run.name]})
    return replace(run, cancelled_for=Cause.WITHDRAWN)


def _as_a_job(ctx: Context) -> Record:
    """A long-running cluster that loses keep-alive is the job's current run from then on."""
    record = ctx.record
    trigger = ctx.record.job_trigger
    earlier = record.job_run_on(ctx.cluster)  # it may have been launched as a job, and been kept alive since
    if earlier and earlier.is_open and earlier.key != trigger.key:
        record = record.with_runs([ended_job_run(ctx, earlier)])
    cluster = replace(ctx.cluster, purpose=Purpose.JOB, run_key=trigger.key, work_digest=ctx.manifest.work_digest)
    job = record.job_run_on(cluster)
    if job is None or not job.is_open:
        job = new_job_run(record, cluster, RunState.PENDING, job.attempt + 1 if job else 1)

    declared = {step.name for step in ctx.manifest.steps}
    latest = {run.name: run for run in record.step_runs_on(cluster) if run.name in declared}
    names = tuple(name for name, run in latest.items() if run.resolution is not Resolution.SKIP)
    job = replace(job, work_digest=cluster.work_digest, run_id=trigger.run_id, slot=trigger.slot, steps=names)
    return record.with_cluster(cluster).with_runs([job])
