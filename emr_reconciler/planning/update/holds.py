"""Holds work that may already have run, under another name or before a loss. Only `resolve` lets it go on.

A hold is a run in the state UNKNOWN that this record never sent.
"""

from dataclasses import replace

from emr_reconciler.manifest.manifest import Step
from emr_reconciler.planning.context import Context
from emr_reconciler.planning.guards import RENAME_WINDOW
from emr_reconciler.planning.update.step_runs import new_step_run
from emr_reconciler.state.record import Lost, Record, RenameState, StepEdit
from emr_reconciler.state.run import Cause, Resolution, Run, RunState, Work, has_started
from emr_reconciler.state.trigger import Trigger


def place_holds(ctx: Context) -> Record:
    rules = [_settle_rename, _hold_after_loss]
    if ctx.manifest.transient:
        rules += [_note_step_edits, _hold_job_that_ran_as_a_cluster]
    else:
        rules += [_hold_steps_of_a_held_job, _note_step_edits, _hold_renamed_steps]
    for rule in rules:
        ctx = ctx.with_record(rule(ctx))
    return ctx.record


def _settle_rename(ctx: Context) -> Record:
    rename = ctx.record.likely_rename
    record = ctx.record
    if rename is None:
        return record
    if rename.state is RenameState.TAKE_AS_DONE:
        holds = _holds_on_untraced_work(ctx, Cause.RAN_AS_OTHER_WORK, f"it ran as {rename.old_id!r}")
        record = record.with_runs(replace(hold, resolution=Resolution.SKIP) for hold in holds)
    return replace(record, rename=replace(rename, state=RenameState.SETTLED))


def _hold_after_loss(ctx: Context) -> Record:
    loss = ctx.record.loss
    if loss is None:
        return ctx.record
    holds = _holds_on_untraced_work(ctx, Cause.NO_TRACE, f"the {loss.of} was lost, and EMR shows no trace of it")
    return replace(ctx.record.with_runs(holds), loss=None)


def _hold_job_that_ran_as_a_cluster(ctx: Context) -> Record:
    """Turning keep-alive off after the cluster has ended must not run its steps again."""
    record = ctx.record
    cluster = ctx.record.cluster
    trigger = ctx.record.job_trigger
    if cluster is None or record.open_cluster or not cluster.is_long_running:
        return record
    if trigger.slot or not trigger.armed or has_started(record.job_attempts(trigger.key)):
        return record
    if any(run.is_job and run.cluster_token == cluster.token for run in record.runs):  # so a later runId is not held
        return record
    work = (step for step in ctx.manifest.steps if not step.per_cluster)
    if not any(has_started(record.step_attempts(step.name, _key_of(ctx, step))) for step in work):
        return record
    hold = _job_hold(ctx, Cause.RAN_AS_OTHER_WORK, "its steps were sent while it was a long-running cluster")
    return record.with_runs([replace(hold, cluster_token=cluster.token)])


def _hold_steps_of_a_held_job(ctx: Context) -> Record:
    """A held job that is declared long-running would otherwise run its steps on the new cluster."""
    record = ctx.record
    job = ctx.record.current_job_run
    was_a_job = record.cluster is None or not (record.open_cluster or record.cluster.is_long_running)
    if not (was_a_job and job and job.state is RunState.UNKNOWN) or job.resolution is Resolution.RETRY:
        return record
    holds = _holds_on_untraced_work(ctx, Cause.RAN_AS_OTHER_WORK, job.reason)
    of_that_job = (hold for hold in holds if not job.steps or hold.name in job.steps)
    return record.with_runs(replace(hold, resolution=job.resolution) for hold in of_that_job)


def _note_step_edits(ctx: Context) -> Record:
    """Also lifts the hold on a step that looked renamed, if it has been edited or removed since."""
    record = ctx.record
    digests = {step.name: step.digest for step in ctx.manifest.steps}
    runs = tuple(
        run
        for run in record.runs
        if run.cause is not Cause.LOOKS_RENAMED or run.resolution or digests.get(run.name) == run.work_digest
    )
    edits = {}
    for run in runs:
        if run.is_job:
            continue
        if run.name not in digests:
            earlier = record.step_edits.get(run.name, StepEdit())
            # A job's steps are never held one by one, so the time counts only from when it is long-running.
            noticed_at = None if ctx.manifest.transient else ctx.now
            edits[run.name] = StepEdit(earlier.digest, earlier.removed_at or noticed_at)
        elif digests[run.name] != run.work_digest:
            edits[run.name] = StepEdit(digests[run.name])
    if len(runs) == len(record.runs) and edits == record.step_edits:
        return record
    return replace(record, runs=runs, step_edits=edits)


def _hold_renamed_steps(ctx: Context) -> Record:
    record = ctx.record
    just_removed = _just_removed(ctx)
    if not just_removed:
        return record
    known_names = {run.name for run in record.runs if not run.is_job}
    holds = []
    for step in ctx.manifest.steps:
        old = just_removed.get(step.digest)
        if old is None or step.name in known_names or step.declared.schedule:
            continue
        ran_on_this_cluster = record.open_cluster and old.cluster_token == record.open_cluster.token
        if ran_on_this_cluster or not step.per_cluster:
            holds.append(_step_hold(ctx, step, Cause.LOOKS_RENAMED, f"it looks like {old.label}, renamed"))
    return record.with_runs(holds)


def _just_removed(ctx: Context) -> dict[str, Run]:
    """Steps that ran and have just left the manifest, by the digest that they ran with and the one last declared."""
    found = {}
    for run in ctx.record.deciding_runs:
        edit = None if run.is_job else ctx.record.step_edits.get(run.name)
        if not (edit and edit.removed_at and edit.removed_at > ctx.now - RENAME_WINDOW):
            continue
        is_waiting = run.state in (RunState.PENDING, RunState.CANCELLING)
        will_be_withdrawn = is_waiting and ctx.manifest.release.cancels_pending_steps
        if run.state is not RunState.NOT_STARTED and not will_be_withdrawn:
            found[run.work_digest] = found[edit.digest or run.work_digest] = run
    return found


def _holds_on_untraced_work(ctx: Context, cause: Cause, reason: str) -> list[Run]:
    record = ctx.record
    if ctx.manifest.transient:
        is_traced = has_started(record.job_attempts(record.job_trigger.key))
        return [_job_hold(ctx, cause, reason)] if _may_have_run(ctx, record.job_trigger) and not is_traced else []
    return [
        _step_hold(ctx, step, cause, reason)
        for step in ctx.manifest.steps
        if not step.per_cluster
        and _may_have_run(ctx, record.step_trigger(step.declared.name))
        and not record.step_attempts(step.name, _key_of(ctx, step))
    ]


def _may_have_run(ctx: Context, trigger: Trigger) -> bool:
    """A slot that came after the record was lost cannot have run."""
    loss = ctx.record.loss
    came_since = loss and loss.of is Lost.RECORD and trigger.slot and trigger.slot > loss.until
    return trigger.armed and not came_since


def _key_of(ctx: Context, step: Step) -> str:
    return ctx.record.step_trigger(step.declared.name).key


def _job_hold(ctx: Context, cause: Cause, reason: str) -> Run:
    record = ctx.record
    manifest = ctx.manifest
    run = Run(Work.JOB, record.id, record.job_trigger.key, manifest.work_digest, RunState.UNKNOWN, ctx.now)
    return replace(run, cause=cause, reason=reason, steps=tuple(step.name for step in manifest.steps))


def _step_hold(ctx: Context, step: Step, cause: Cause, reason: str) -> Run:
    cluster = ctx.record.open_cluster
    run = new_step_run(step, _key_of(ctx, step), RunState.UNKNOWN, ctx.now)
    return replace(run, cause=cause, reason=reason, cluster_token=cluster.token if cluster else None)
