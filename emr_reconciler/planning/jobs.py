"""A transient job: it runs whole, once for each runId or slot, since its HDFS dies with it."""

from emr_reconciler.manifest.schedule import slot_before
from emr_reconciler.planning import baseline, drift, ending, launching, steps
from emr_reconciler.planning.draft import Draft
from emr_reconciler.state.record import JOB, JobRun, Trigger
from emr_reconciler.times import iso


def converge(draft: Draft) -> None:
    trigger = draft.record.trigger(JOB)
    if not draft.record.open_cluster:
        if trigger.armed:
            _run_if_due(draft, trigger)
    elif ending.still_active(draft) and baseline.established(draft):
        drift.converge(draft)
        if draft.cluster.mode == "cluster":
            _wind_down(draft)
        else:
            _see_through(draft, trigger)


def _run_if_due(draft: Draft, trigger: Trigger) -> None:
    manifest, run = draft.manifest, draft.record.runs.get(trigger.key) or _ran_as_a_cluster(draft, trigger)
    what = f"slot {iso(trigger.slot)}" if trigger.slot else f"runId {trigger.run_id}" if trigger.run_id else "the job"
    retry, skip = draft.command("retry"), draft.command("skip")
    if run is None:
        launching.launch(draft, f"{what} has not run")
        return
    if run.outcome == "unknown":
        run.step_names = run.step_names or [step.name for step in manifest.steps]
    edited = run.work_digest != manifest.work_digest or _timeout_was_raised(draft, trigger)
    repeatable = manifest.spec.steps and all(step.on_unknown == "retry" for step in manifest.spec.steps)
    if run.outcome == "succeeded" or run.verdict == "skip":
        if edited and not trigger.cron:
            draft.report("note", "edited since it ran; a new lifecycle.runId runs it again")
    elif run.verdict == "retry" or (run.outcome == "unknown" and repeatable):
        launching.launch(draft, f"{what} is to be tried again", run.attempt + 1)
    elif run.outcome == "unknown":
        advice = f"{retry} runs it; {skip} takes it as done"
        draft.report("held", f"{what} may have run: {run.reason}. {advice}", about=run.identity)
    elif edited and not run.partly_done:
        launching.launch(draft, f"{what} failed, and the manifest was edited since")
    elif run.attempt <= manifest.lifecycle.retries:
        launching.launch(draft, f"{what} failed; retry {run.attempt} of {manifest.lifecycle.retries}", run.attempt + 1)
    else:
        whole = f"Some steps had succeeded, so only {retry} runs it all again"
        advice = whole if run.partly_done else f"Edit it or run {retry}"
        draft.report("failed", f"{run.reason}. {advice}; {skip} accepts the failure", about=run.identity)


def _timeout_was_raised(draft: Draft, trigger: Trigger) -> bool:
    last = draft.record.cluster
    runs = draft.record.steps_on(last) if last and last.run_key == trigger.key else []
    limits = {run.name: run.timed_out_after for run in runs if run.state == "FAILED"}
    return any(step.outlasts(limits.get(step.name)) for step in draft.manifest.steps)


def _ran_as_a_cluster(draft: Draft, trigger: Trigger) -> JobRun | None:
    """Turning keep-alive off after the cluster has ended must not run its steps again."""
    record, manifest = draft.record, draft.manifest
    if not record.cluster or record.cluster.mode != "cluster" or record.cluster.run_key or trigger.slot:
        return None
    work = [step for step in manifest.steps if not step.per_cluster]
    runs = [record.step_run(step.name, record.trigger(step.declared.name).key) for step in work]
    if all(run is None or run.state == "NOT_RUN" for run in runs):
        return None
    record.cluster.run_key = trigger.key  # so that a later runId is not held as well
    reason = "its steps were sent while it was a long-running cluster"
    return record.runs.setdefault(trigger.key, JobRun("unknown", manifest.work_digest, reason))


def _wind_down(draft: Draft) -> None:
    """A long-running cluster was declared transient: it finishes its steps, and that counts as the run."""
    if steps.converge(draft) == "all sent":
        ending.release(draft, "keepJobFlowAliveWhenNoSteps is now false")


def _see_through(draft: Draft, trigger: Trigger) -> None:
    cluster = draft.cluster
    if trigger.cron and cluster.slot is None:  # recovered from its tags, which hold only a digest of the slot
        slot = slot_before(trigger.cron, trigger.time_zone, cluster.sent_at + 1)
        cluster.slot = slot if Trigger(trigger.run_id, slot=slot).key == cluster.run_key else None
    if trigger.armed and trigger.key != cluster.run_key and trigger.key not in draft.record.runs:
        draft.report("note", "the next run is due, and starts when this one has ended")
    elif cluster.work_digest != draft.manifest.work_digest:
        draft.report("note", "edited while it runs; steps that were sent and fixed fields stay as launched")
    feeding = steps.converge(draft) == "more to send"
    if feeding:
        drift.keep_alive(draft)
    elif not drift.is_kept_alive(draft):
        drift.shed_idle_guard(draft, "the job ends by itself now")
    elif not ending.release(draft, "its last step is sent" if cluster.mode == "fed" else "keep-alive was turned on"):
        return
    if all(finding.kind != "waiting" for finding in draft.findings):
        draft.report("waiting", f"{cluster.id} is running the job")
