"""Where the current run of a transient job stands, and what is said about it."""

from emr_reconciler.planning.context import Context
from emr_reconciler.planning.decision import Conclusions
from emr_reconciler.planning.runs.retry import Done, InProgress, Move, NeedsOperator, RetryPolicy, Start, Why, next_move
from emr_reconciler.state.findings import Finding, Kind, Reason
from emr_reconciler.state.run import RunState, has_started
from emr_reconciler.state.trigger import Trigger
from emr_reconciler.times import iso


def next_job_move(ctx: Context) -> Move:
    manifest = ctx.manifest
    declared_steps = ctx.manifest.spec.steps
    policy = RetryPolicy(
        retries=manifest.lifecycle.retries,
        retry_unknown=bool(declared_steps) and all(step.on_unknown == "retry" for step in declared_steps),
    )
    attempts = ctx.record.job_attempts(ctx.record.job_trigger.key)
    return next_move(attempts, manifest.work_digest, manifest.steps, policy)


def reason_to_start(ctx: Context, start: Start) -> str:
    what = _name_of_run(ctx.record.job_trigger)
    match start.why:
        case Why.NOT_RUN_YET:
            return f"{what} has not run"
        case Why.ASKED:
            return f"{what} is to be tried again"
        case Why.EDITED:
            return f"{what} failed, and the manifest was edited since"
        case Why.RETRIES_LEFT:
            return f"{what} failed; retry {start.attempt - 1} of {ctx.manifest.lifecycle.retries}"


def report_outcome(ctx: Context, move: InProgress | Done | NeedsOperator) -> Conclusions:
    run = move.run
    trigger = ctx.record.job_trigger
    if isinstance(move, Done) and run.work_digest != ctx.manifest.work_digest and not trigger.cron:
        remedy = "a new lifecycle.runId runs it again"
        yield Finding(Kind.NOTE, Reason.EDITED_AFTER_RUN, run.name, "edited since it ran", remedy)
    elif isinstance(move, NeedsOperator) and run.state is RunState.UNKNOWN:
        message = f"{_name_of_run(trigger)} may have run: {run.reason}"
        remedy = f"{ctx.retry_command} runs it, and {ctx.skip_command} takes it as done"
        yield Finding(Kind.HELD, Reason.RUN_MAY_HAVE_HAPPENED, run.name, message, remedy, run.occurrence)
    elif isinstance(move, NeedsOperator):
        if run.partly_done:
            remedy = f"some steps had succeeded, so only {ctx.retry_command} runs it all again"
        else:
            remedy = f"to try again, edit it or run {ctx.retry_command}"
        remedy += f". To accept the failure, run {ctx.skip_command}"
        yield Finding(Kind.FAILED, Reason.RUN_FAILED, run.name, run.reason, remedy, run.occurrence)


def report_edits(ctx: Context) -> Conclusions:
    """While a job runs, what has changed since its launch has to wait."""
    record = ctx.record
    trigger = ctx.record.job_trigger
    if trigger.armed and not has_started(record.job_attempts(trigger.key)):
        message = "the next run is due, and starts when this one has ended"
        yield Finding(Kind.NOTE, Reason.NEXT_RUN_DUE, record.id, message)
    elif ctx.cluster.work_digest != ctx.manifest.work_digest:
        message = "edited while it runs; steps that were sent and immutable fields stay as launched"
        yield Finding(Kind.NOTE, Reason.EDITED_WHILE_RUNNING, record.id, message)


def _name_of_run(trigger: Trigger) -> str:
    if trigger.slot:
        return f"slot {iso(trigger.slot)}"
    return f"runId {trigger.run_id}" if trigger.run_id else "the job"
