"""Keeps a transient job's run in step with its cluster. Its outcome comes from its steps, and not from the cluster."""

from dataclasses import replace
from itertools import takewhile

from emr_reconciler.emr.states import EndCode
from emr_reconciler.manifest.schedule import slot_before
from emr_reconciler.manifest.step_types import Resize
from emr_reconciler.planning.context import Context
from emr_reconciler.state.cluster import Cluster, Ending, Role
from emr_reconciler.state.record import Record
from emr_reconciler.state.run import Cause, Run, RunState, Work
from emr_reconciler.state.trigger import Trigger


def new_job_run(record: Record, cluster: Cluster, state: RunState, attempt: int = 1) -> Run:
    return Run(
        work=Work.JOB,
        name=record.id,
        key=cluster.run_key,
        work_digest=cluster.work_digest,
        state=state,
        sent_at=cluster.sent_at,
        attempt=attempt,
        revision=cluster.revision,
        token=cluster.token,
        cluster_token=cluster.token,
    )


def follow_job_run(ctx: Context) -> Record:
    job = ctx.record.job_run_on(ctx.cluster)
    if job and job.state is RunState.PENDING and ctx.cluster.ready_at:
        return ctx.record.with_runs([replace(job.advance(RunState.RUNNING), started_at=ctx.cluster.ready_at)])
    return ctx.record


def recover_slot(ctx: Context) -> Record:
    """A token tag holds only a digest of the slot. So try the last slot before the cluster was created."""
    trigger = ctx.record.job_trigger
    job = ctx.record.job_run_on(ctx.cluster) if ctx.record.open_cluster else None
    if job is None or job.slot or not trigger.cron:
        return ctx.record
    slot = slot_before(trigger.cron, trigger.time_zone, job.sent_at + 1)
    if Trigger(trigger.run_id, slot=slot).key != job.key:
        return ctx.record
    return ctx.record.with_runs([replace(job, slot=slot)])


def ended_job_run(ctx: Context, job: Run) -> Run:
    """EMR says "all steps completed" of a cluster whose steps failed, so only the steps can say how the job went."""
    cluster = ctx.cluster
    runs = {run.name: run for run in ctx.record.step_runs_on(cluster)}
    work = [run for run in runs.values() if not _is_setup(ctx, run)]
    expected = job.steps if job.steps is not None else _expected_of_recovered_job(ctx, list(runs))
    unfinished = [name for name in expected if name not in runs or runs[name].state is not RunState.SUCCEEDED]
    unknown = next((run for run in work if run.state is RunState.UNKNOWN), None)
    failed = [run for run in runs.values() if run.state in (RunState.FAILED, RunState.STOPPED)]
    job = replace(job, started_at=cluster.ready_at, ended_at=cluster.ended_at or ctx.now)

    if not unfinished and (expected or cluster.ending is Ending.TERMINATED):
        return job.advance(RunState.SUCCEEDED)
    if unknown:
        return job.advance(RunState.UNKNOWN, unknown.cause if not unknown.is_hold else Cause.NOT_LISTED, unknown.reason)
    if not cluster.was_seen_to_end:
        return job.advance(RunState.UNKNOWN, Cause.CLUSTER_LOST, cluster.reason)
    if all(run.state is RunState.NOT_STARTED for run in work):
        return job.advance(RunState.NOT_STARTED, Cause.CLUSTER_ENDED, cluster.reason)

    if failed:
        cause = failed[0].cause
        reason = f"{failed[0].label} failed: {failed[0].reason}"
        if cluster.ending is Ending.FAILED and cluster.end_code is not EndCode.STEP_FAILURE:
            reason += f" ({cluster.reason})"
    else:
        cause = Cause.CLUSTER_ENDED
        reason = f"step {unfinished[0]!r} never ran: {cluster.reason}"
    return replace(
        job.advance(RunState.FAILED, cause, reason),
        timeouts={name: limit for run in failed for name, limit in run.timeouts.items()},
        partly_done=any(run.state is RunState.SUCCEEDED for run in [*work, *_work_on_earlier_clusters(ctx)]),
    )


def _expected_of_recovered_job(ctx: Context, listed: list[str]) -> list[str]:
    """The declared steps, if the tags show that they are what was launched. A resize step leaves no trace in EMR."""
    if ctx.declared and ctx.declared.work_digest == ctx.cluster.work_digest:
        return [step.name for step in ctx.declared.steps if not isinstance(step.work, Resize)]
    return listed


def _is_setup(ctx: Context, run: Run) -> bool:
    """A step that was recovered from its marker does not say what it is, so the manifest is asked too."""
    steps = ctx.declared.steps if ctx.declared else ()
    return run.work is Work.SETUP_STEP or any(
        step.name == run.name for step in takewhile(lambda step: step.setup, steps)
    )


def _work_on_earlier_clusters(ctx: Context) -> list[Run]:
    """A long-running cluster that became this job may have replaced others, which ran some of its steps."""
    record = ctx.record
    earlier = {cluster.token for cluster in record.clusters_in(Role.PAST) if cluster.is_long_running}
    return [
        run
        for run in record.deciding_runs
        if run.cluster_token in earlier and not (run.is_job or _is_setup(ctx, run) or record.step_was_removed(run.name))
    ]
