"""A transient job: it runs whole, once for each runId or slot, since its HDFS dies with it."""

from emr_reconciler.model.record import JOB, JobRun, Trigger
from emr_reconciler.model.times import iso
from emr_reconciler.planning import baseline, drift, ending, launching, steps
from emr_reconciler.planning.draft import Draft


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
    edited = run.work_digest != manifest.work_digest
    repeatable = manifest.spec.steps and all(step.on_unknown == "retry" for step in manifest.spec.steps)
    if run.outcome == "succeeded" or run.verdict == "skip":
        if edited and not trigger.cron:
            draft.report("note", "edited since it ran; a new lifecycle.runId runs it again")
    elif run.verdict == "retry" or (run.outcome == "unknown" and repeatable):
        launching.launch(draft, f"{what} is to be tried again", run.attempt + 1)
    elif run.outcome == "unknown":
        draft.report("held", f"{what} may have run: {run.reason}. {retry} runs it; {skip} takes it as done")
    elif edited and not run.partly_done:
        launching.launch(draft, f"{what} failed, and the manifest was edited since")
    elif run.attempt <= manifest.lifecycle.retries:
        launching.launch(draft, f"{what} failed; retry {run.attempt} of {manifest.lifecycle.retries}", run.attempt + 1)
    else:
        advice = (
            f"Some steps had succeeded, so only {retry} runs it all again"
            if run.partly_done
            else f"Edit it or run {retry}"
        )
        draft.report("failed", f"{run.reason}. {advice}; {skip} accepts the failure")


def _ran_as_a_cluster(draft: Draft, trigger: Trigger) -> JobRun | None:
    """Turning keep-alive off after the cluster has ended must not run its steps again."""
    record, manifest = draft.record, draft.manifest
    if not record.cluster or record.cluster.mode != "cluster" or trigger.slot or trigger.run_id:
        return None
    work = [step for step in manifest.steps if not step.per_cluster]
    runs = [record.step_run(step.name, record.trigger(step.declared.name).key) for step in work]
    if all(run is None or run.state == "NOT_RUN" for run in runs):
        return None
    reason = "its steps were sent while it was a long-running cluster"
    return record.runs.setdefault(trigger.key, JobRun("unknown", manifest.work_digest, reason))


def _wind_down(draft: Draft) -> None:
    """A long-running cluster was declared transient: it finishes its steps, and that counts as the run."""
    if steps.converge(draft) == "all sent":
        ending.release(draft, "keepJobFlowAliveWhenNoSteps is now false")


def _see_through(draft: Draft, trigger: Trigger) -> None:
    cluster = draft.cluster
    if trigger.armed and trigger.key != cluster.run_key and trigger.key not in draft.record.runs:
        draft.report("note", "the next run is due, and starts when this one has ended")
    elif cluster.work_digest != draft.manifest.work_digest:
        draft.report("note", "edited while it runs; steps that were sent and fixed fields stay as launched")
    feeding = steps.converge(draft) == "more to send"
    if all(finding.kind != "waiting" for finding in draft.findings):
        draft.report("waiting", f"{cluster.id} is running the job")
    if feeding:
        drift.keep_alive(draft)
    elif drift.is_kept_alive(draft):
        cause = "the job's last step has been sent" if cluster.mode == "fed" else "keep-alive was turned on"
        ending.release(draft, cause)
