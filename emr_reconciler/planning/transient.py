"""A transient job. It runs whole, once for each runId or slot, since its HDFS dies with its cluster."""

from emr_reconciler.emr.ownership import Purpose
from emr_reconciler.planning.cluster import keep_alive, terminate
from emr_reconciler.planning.cluster.launch import launch
from emr_reconciler.planning.cluster.progress import is_changeable, report_progress
from emr_reconciler.planning.context import Context
from emr_reconciler.planning.decision import Conclusions, Decision
from emr_reconciler.planning.diff import settings
from emr_reconciler.planning.runs import jobs, steps
from emr_reconciler.planning.runs.queue import StepQueue, step_queue
from emr_reconciler.planning.runs.retry import Start
from emr_reconciler.state.findings import Finding, Kind, Reason


def converge(ctx: Context) -> Conclusions:
    if not ctx.record.open_cluster:
        yield from _start_if_due(ctx)
    elif not is_changeable(ctx):
        yield from report_progress(ctx)
    elif ctx.cluster.is_long_running:
        yield from _wind_down(ctx)
    else:
        queue = step_queue(ctx)
        decision = Decision.of(_run(ctx, queue))
        yield from decision.conclusions
        is_explained = any(finding.kind is Kind.WAITING for finding in decision.findings)
        # If keep-alive is on and we may not turn it off, the job is not on its way to an end.
        will_end = not ctx.described.keep_alive or terminate.may_stop_keep_alive(ctx) or queue.has_more
        if will_end and not is_explained:
            yield Finding(Kind.WAITING, Reason.JOB_RUNNING, ctx.cluster_id, f"{ctx.cluster_id} is running the job")


def _start_if_due(ctx: Context) -> Conclusions:
    if not ctx.record.job_trigger.armed:
        return
    move = jobs.next_job_move(ctx)
    if isinstance(move, Start):
        yield from launch(ctx, jobs.reason_to_start(ctx, move), move.attempt)
    else:
        yield from jobs.report_outcome(ctx, move)


def _wind_down(ctx: Context) -> Conclusions:
    """A long-running cluster was declared transient. It finishes its steps, and that counts as the job's run."""
    queue = step_queue(ctx)
    yield from report_progress(ctx)
    yield from settings.converge(ctx)
    yield from steps.converge(ctx, queue)
    if queue.is_all_sent:
        yield from terminate.stop_keep_alive(ctx, "keepJobFlowAliveWhenNoSteps is now false")


def _run(ctx: Context, queue: StepQueue) -> Conclusions:
    yield from report_progress(ctx)
    yield from settings.converge(ctx)
    yield from jobs.report_edits(ctx)
    yield from steps.converge(ctx, queue)
    if queue.has_more:
        yield from keep_alive.restore(ctx)
    elif not ctx.described.keep_alive:
        yield from keep_alive.remove_idle_guard(ctx, "the job ends by itself now")
    elif ctx.cluster.purpose is Purpose.FED_JOB:
        yield from terminate.stop_keep_alive(ctx, "its last step is sent")
    else:
        yield from terminate.stop_keep_alive(ctx, "keep-alive was turned on")
