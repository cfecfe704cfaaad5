"""Closes the books on a cluster that has ended: its steps, its run, and whether its launch failed."""

from emr_reconciler.digest import digest
from emr_reconciler.emr.observed import ENDED_STATES
from emr_reconciler.planning.draft import Draft
from emr_reconciler.state.record import JOB, FailedLaunches, JobRun, Outcome, Record, StepRun
from emr_reconciler.times import iso

SHUTDOWN_SECONDS = 600  # EMR cancels the queue when it starts to shut down, minutes before the end
HEALTHY_SECONDS = 3600  # a long-running cluster that ends sooner counts as a failed launch


def close(draft: Draft, state: str, reason: str) -> None:
    record, cluster = draft.record, draft.cluster
    cluster.state, cluster.reason, cluster.closed = state, reason, True
    cluster.ended_at = cluster.ended_at or draft.now
    for run in record.steps_on(cluster):
        _close_step(run, state, reason, cluster.ended_at)
    if state == "RELEASED":
        record.adopted = None
    job = _job_run(draft) if cluster.run_key else None
    if job:
        record.runs[cluster.run_key], cluster.outcome, cluster.reason = job, job.outcome, job.reason or reason
    failure = _why_it_was_in_vain(draft) if cluster.mode == "cluster" else None if job else reason
    if failure is not None and not cluster.ended_for:
        cluster.outcome = "failed"
        at = cluster.sent_at if state == "LOST" else cluster.ended_at
        run_key = "" if cluster.mode == "cluster" else cluster.run_key
        count_failed_launch(record, at, failure, digest(record.baseline.manifest_digest, run_key))
    else:
        record.failed_launches = None
    if cluster.slot and not job and cluster.run_key != record.trigger(JOB).key:
        draft.log(
            "skipped",
            f"the job skipped 1 slot, as its launch failed and the schedule has moved on: {iso(cluster.slot)}",
        )
    ending = f"the run {job.outcome}" if job and job.outcome != "unknown" else state.lower().replace("_", " ")
    draft.log("ended", f"{cluster.id or 'the launch'}: {ending}" + (f" ({cluster.reason})" if cluster.reason else ""))


def count_failed_launch(record: Record, at: float, reason: str, inputs: str) -> None:
    earlier = record.failed_launches
    count = earlier.count + 1 if earlier and earlier.inputs == inputs else 1
    record.failed_launches = FailedLaunches(count, at, reason, inputs)


def idled_out(draft: Draft) -> bool:
    """EMR's reason text for an idle timeout is not documented, so it is not read."""
    declared = draft.manifest.spec.auto_termination_policy if draft.declared else None
    has_policy = draft.record.baseline.idle_policy if declared is None else declared != "off"
    return has_policy and draft.cluster.state == "TERMINATED" and not draft.cluster.ended_for


def _why_it_was_in_vain(draft: Draft) -> str | None:
    """Why launching this long-running cluster again might only repeat its end."""
    cluster, runs, awaited = draft.cluster, draft.record.steps_on(draft.cluster), draft.record.baseline.launched_for
    per_cluster = {step.name for step in draft.manifest.steps if step.per_cluster} if draft.declared else set()
    setup = next((run for run in runs if run.name in per_cluster and run.state == "FAILED"), None)
    cause = f"step {setup.name!r} failed: {setup.reason}" if setup else None
    if idled_out(draft):
        served = awaited is None or any(run.name == awaited and run.state != "NOT_RUN" for run in runs)
        return None if served else cause or f"it ended while idle, before step {awaited!r} had run"
    if cause and cluster.reason.startswith("STEP_FAILURE"):
        return cause
    lived = cluster.ready_at and (cluster.ended_at or draft.now) - cluster.ready_at >= HEALTHY_SECONDS
    return None if lived or cluster.state in ("FORGOTTEN", "RELEASED") else cluster.reason


def _close_step(run: StepRun, state: str, reason: str, ended_at: float) -> None:
    late = (run.ended_at or ended_at) >= ended_at - SHUTDOWN_SECONDS
    by_the_shutdown = late and not reason.startswith("ALL_STEPS_COMPLETED")
    if run.resize and run.open:
        run.state = "NOT_RUN"
    elif run.open and state not in ENDED_STATES:
        run.state, run.reason = "UNKNOWN", reason
    elif run.open and run.started_at:
        run.state, run.reason, run.ended_at = "FAILED", "its cluster ended while it ran", ended_at
    elif run.open or (run.state == "CANCELLED" and by_the_shutdown):
        run.state, run.reason = "NOT_RUN", "its cluster ended before it started"


def _job_run(draft: Draft) -> JobRun | None:
    """Read from the steps: EMR says "all steps completed" of failed ones too. None if no step started."""
    record, cluster = draft.record, draft.cluster
    runs = {run.name: run for run in record.steps_on(cluster)}
    expected = record.baseline.step_names
    if expected is None:  # recovered from its tags, where a resize step leaves no trace
        same = draft.declared and draft.manifest.work_digest == cluster.work_digest
        expected = [step.name for step in draft.manifest.steps if isinstance(step.work, dict)] if same else list(runs)
    setup = {step.name for step in draft.manifest.steps if step.setup} if draft.declared else set()
    work = [run for run in runs.values() if not run.setup and run.name not in setup]
    unfinished = [name for name in expected if name not in runs or runs[name].state != "COMPLETED"]
    unknown = next((run for run in work if run.state == "UNKNOWN"), None)
    outcome: Outcome
    if not unfinished and (expected or cluster.state == "TERMINATED"):
        outcome, reason = "succeeded", ""
    elif unknown or cluster.state not in ENDED_STATES:
        outcome, reason = "unknown", unknown.reason if unknown else cluster.reason
    elif all(run.state == "NOT_RUN" for run in work):
        return None
    elif failed := next((run for run in runs.values() if run.state in ("FAILED", "CANCELLED")), None):
        outcome, reason = "failed", f"step {failed.name!r} failed: {failed.reason}"
        if cluster.state == "TERMINATED_WITH_ERRORS" and not cluster.reason.startswith("STEP_FAILURE"):
            reason += f" ({cluster.reason})"
    else:
        outcome, reason = "failed", f"step {unfinished[0]!r} never ran: {cluster.reason}"
    # A long-running cluster that became this job may have had forerunners.
    forerunners = {launch.token for launch in record.past if launch.mode == "cluster"}
    earlier = [run for run in record.steps if run.launch in forerunners and run.name not in setup and not run.left_at]
    partly_done = any(run.state == "COMPLETED" for run in [*work, *earlier])
    return JobRun(
        outcome, cluster.work_digest, reason, cluster.attempt, partly_done, cluster.slot, identity=cluster.token
    )
