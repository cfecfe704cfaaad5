"""Records the end of a cluster: what became of its steps and its job, and whether its launch counts as failed."""

from collections.abc import Iterator
from dataclasses import replace

from emr_reconciler.emr.states import EndCode
from emr_reconciler.planning.cluster.launch import launch_inputs
from emr_reconciler.planning.cluster.progress import ended_while_idle
from emr_reconciler.planning.context import Context
from emr_reconciler.planning.update.job_runs import ended_job_run
from emr_reconciler.state.cluster import Cluster, Ending, Phase
from emr_reconciler.state.events import Event, EventKind
from emr_reconciler.state.record import LaunchFailures, Record
from emr_reconciler.state.run import Cause, Run, RunState, Work, has_started
from emr_reconciler.text import in_words
from emr_reconciler.times import iso

SHUTDOWN_SECONDS = 600  # EMR cancels the queue when it starts to shut down, minutes before the end
HEALTHY_SECONDS = 3600  # a long-running cluster that ends sooner than this counts as a failed launch


def close(ctx: Context, ending: Ending, reason: str) -> Record:
    cluster = replace(ctx.cluster.advance(Phase.ENDED, ending), reason=reason, ended_at=ctx.cluster.ended_at or ctx.now)
    record = ctx.record.with_cluster(cluster)
    record = record.with_runs(_closed_step_run(run, cluster) for run in record.step_runs_on(cluster))
    if ending is Ending.UNTAGGED:
        record = replace(record, adopted=None)
    job = record.job_run_on(cluster)
    if job and job.is_open:
        job = ended_job_run(ctx.with_record(record), job)
        record = record.with_runs([job])
    record = _count_if_launch_failed(ctx.with_record(record), job)
    return record.with_events(*_events(ctx, cluster, job))


def with_launch_failure(record: Record, at: float, reason: str, inputs: str) -> Record:
    earlier = record.launch_failures
    count = earlier.count + 1 if earlier and earlier.inputs == inputs else 1
    return replace(record, launch_failures=LaunchFailures(count, at, reason, inputs))


def _closed_step_run(run: Run, cluster: Cluster) -> Run:
    assert cluster.ended_at
    never_started = (RunState.NOT_STARTED, Cause.CLUSTER_ENDED, "its cluster ended before it started")
    if run.state is RunState.STOPPED:
        near_the_end = (run.ended_at or cluster.ended_at) >= cluster.ended_at - SHUTDOWN_SECONDS
        by_the_shutdown = near_the_end and cluster.end_code is not EndCode.ALL_STEPS_COMPLETED
        return run.advance(*never_started) if by_the_shutdown else run
    if not run.is_open:
        return run
    if run.work is Work.RESIZE_STEP:
        return run.advance(RunState.NOT_STARTED, Cause.CLUSTER_ENDED)
    if not cluster.was_seen_to_end:
        return run.advance(RunState.UNKNOWN, Cause.CLUSTER_LOST, cluster.reason)
    if run.started_at:
        run = replace(run, ended_at=cluster.ended_at)
        return run.advance(RunState.FAILED, Cause.CLUSTER_ENDED, "its cluster ended while it ran")
    return run.advance(*never_started)


def _count_if_launch_failed(ctx: Context, job: Run | None) -> Record:
    cluster = ctx.cluster
    if cluster.terminated_for:
        failure = None
    elif cluster.is_long_running:
        failure = _why_another_launch_may_fail_too(ctx)
    else:
        failure = cluster.reason if job is None or job.state is RunState.NOT_STARTED else None
    if failure is None:
        return replace(ctx.record, launch_failures=None)
    record = ctx.record.with_cluster(replace(cluster, launch_failure=failure))
    # A launch that never appeared has already waited out the settle window.
    failed_at = cluster.sent_at if cluster.ending is Ending.NEVER_APPEARED else cluster.ended_at
    inputs = launch_inputs(cluster.spec.manifest_digest, "" if cluster.is_long_running else cluster.run_key)
    return with_launch_failure(record, failed_at or ctx.now, failure, inputs)


def _why_another_launch_may_fail_too(ctx: Context) -> str | None:
    """For a long-running cluster. None if it did its work, so that its end says nothing about the next one."""
    cluster = ctx.cluster
    runs = ctx.record.step_runs_on(ctx.cluster)
    per_cluster = {step.name for step in ctx.declared.steps if step.per_cluster} if ctx.declared else set()
    failed_setup = next((run for run in runs if run.name in per_cluster and run.state is RunState.FAILED), None)
    setup_failure = f"{failed_setup.label} failed: {failed_setup.reason}" if failed_setup else None
    if ended_while_idle(ctx):
        awaited = cluster.awaited_by
        if awaited is None or has_started([run for run in runs if run.name == awaited]):
            return None
        return setup_failure or f"it ended while idle, before step {awaited!r} had run"
    if setup_failure and cluster.end_code is EndCode.STEP_FAILURE:
        return setup_failure
    if cluster.ending in (Ending.FORGOTTEN, Ending.UNTAGGED):
        return None
    if cluster.ready_at and (cluster.ended_at or ctx.now) - cluster.ready_at >= HEALTHY_SECONDS:
        return None
    return cluster.reason


def _events(ctx: Context, cluster: Cluster, job: Run | None) -> Iterator[Event]:
    if job and job.slot and job.state is RunState.NOT_STARTED and job.key != ctx.record.job_trigger.key:
        text = f"the job skipped 1 slot, as its launch failed and the schedule has moved on: {iso(job.slot)}"
        yield ctx.event(EventKind.SKIPPED, text)
    if job and job.state in (RunState.SUCCEEDED, RunState.FAILED):
        how = f"the run {job.outcome}"
    else:
        how = in_words(cluster.shown_state)
    reason = (job and job.reason) or cluster.reason
    text = f"{cluster.id or 'the launch'}: {how}"
    yield ctx.event(EventKind.ENDED, f"{text} ({reason})" if reason else text)
