"""Work that may already have run under another name, or before its record was lost, waits for `resolve`."""

from emr_reconciler.manifest.manifest import Step
from emr_reconciler.planning.draft import Draft
from emr_reconciler.planning.guards import JUST_LEFT
from emr_reconciler.state.record import JOB, JobRun, StepRun, Trigger, Verdict


def whole_job_flow(draft: Draft) -> bool:
    """Place the holds that are called for, and say whether one of them covers everything."""
    record = draft.record
    if record.renamed_from and not record.verdict:
        draft.report(
            "held",
            f"this looks like {record.renamed_from!r}, renamed. To keep its cluster and history, set "
            f"`metadata.id: {record.renamed_from}`; {draft.command('retry')} runs it as new, and "
            f"{draft.command('skip')} takes its work as done",
        )
        return True
    if record.renamed_from:
        if record.verdict == "skip":
            _hold_untraced(draft, f"it ran as {record.renamed_from!r}", "skip")
        record.renamed_from = ""
    if record.loss:
        _hold_untraced(draft, f"the {record.loss.of} was lost, and EMR shows no trace of it")
        record.loss = None
    if not draft.manifest.transient:
        _carry_over_a_held_run(draft)
        _hold_renamed_steps(draft)
    return False


def _carry_over_a_held_run(draft: Draft) -> None:
    """A held job that is declared long-running would otherwise run its steps on the new cluster."""
    record = draft.record
    run = record.runs.get(record.trigger(JOB).key)
    was_a_job = record.cluster is None or (record.cluster.closed and record.cluster.mode != "cluster")
    if was_a_job and run and run.outcome == "unknown" and run.verdict != "retry":
        _hold_untraced(draft, run.reason, run.verdict, only=run.step_names)


def _hold_untraced(draft: Draft, reason: str, verdict: Verdict | None = None, only: list[str] | None = None) -> None:
    record, manifest = draft.record, draft.manifest
    if manifest.transient:
        trigger = record.trigger(JOB)
        if _may_have_run(draft, trigger) and not (record.open_cluster and record.open_cluster.run_key == trigger.key):
            record.runs.setdefault(trigger.key, JobRun("unknown", manifest.work_digest, reason, verdict=verdict))
        return
    for step in (step for step in manifest.steps if not only or step.name in only):
        trigger = record.trigger(step.declared.name)
        if _may_have_run(draft, trigger) and not step.per_cluster and not record.step_run(step.name, trigger.key):
            _hold_step(draft, step, reason).verdict = verdict


def _may_have_run(draft: Draft, trigger: Trigger) -> bool:
    """A slot that came after the record was lost cannot have."""
    loss = draft.record.loss
    came_since = loss and loss.of == "record" and trigger.slot and trigger.slot > loss.until
    return trigger.armed and not came_since


def _hold_step(draft: Draft, step: Step, reason: str) -> StepRun:
    record = draft.record
    run = StepRun(step.name, record.trigger(step.declared.name).key, step.digest, "UNKNOWN", draft.now, reason=reason)
    run.launch = record.open_cluster.token if record.open_cluster else None
    record.put_step(run)
    return run


def _hold_renamed_steps(draft: Draft) -> None:
    record, digests = draft.record, {step.name: step.digest for step in draft.manifest.steps}
    record.steps = [
        run for run in record.steps if not run.renamed or run.verdict or digests.get(run.name) == run.digest
    ]
    left: dict[str, StepRun] = {}
    for run in record.steps:
        run.left_at = None if run.name in digests else run.left_at or draft.now
        if run.name in digests:
            run.edited_to = digests[run.name] if digests[run.name] != run.digest else None
        withdrawable = run.state in ("PENDING", "CANCEL_PENDING") and draft.manifest.release.cancels_pending_steps
        if run.left_at and run.left_at > draft.now - JUST_LEFT and run.state != "NOT_RUN" and not withdrawable:
            left[run.digest] = left[run.edited_to or run.digest] = run
    known = {run.name for run in record.steps}
    for step in draft.manifest.steps:
        old = left.get(step.digest)
        if old and step.name not in known and not step.declared.schedule:
            here = bool(record.open_cluster and old.launch == record.open_cluster.token)
            if here or not step.per_cluster:
                _hold_step(draft, step, f"it looks like step {old.name!r}, renamed").renamed = True
