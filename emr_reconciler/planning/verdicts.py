"""What `resolve` and `approve` write. They change only the record; the next pass acts on it."""

from emr_reconciler.errors import UserError
from emr_reconciler.planning.triggers import overtaken_failures
from emr_reconciler.state.record import DISMISS_CLAIMS, JOB, Finding, Record, StepRun, Verdict
from emr_reconciler.text import did_you_mean
from emr_reconciler.times import iso


class Busy(Exception):
    """A call is on the wire. Changing the record now would cost the controller that call's answer."""


def _editable(record: Record, now: float) -> Record:
    if (record.sending_until or 0) > now:
        raise Busy
    return record.copy()


def resolve(before: Record, verdict: Verdict, step: str | None, now: float) -> tuple[Record, list[str]]:
    """The new record, and what was resolved."""
    record = _editable(before, now)
    if step is None and verdict == "retry" and any(each.retry == DISMISS_CLAIMS for each in record.status.findings):
        record.claims_dismissed_at = now
        record.log(now, "resolved", "retry: the other ledger has moved away", record.revision)
        return _due_at_once(record, "resolved with --retry"), ["its work, now that the other ledger has moved away"]
    stuck = stuck_steps(record)
    if step is not None and step not in stuck:
        advice = did_you_mean(step, stuck, f"; these are: {', '.join(stuck)}" if stuck else "")
        raise UserError(f"{record.id} has no failed or held step called {step!r}{advice}")
    resolved = []
    for run in stuck.values() if step is None else [stuck[step]]:
        run.verdict = verdict
        resolved.append(f"step {run.name!r}")
    if step is None:
        resolved += _resolve_job_flow(record, verdict)
    if not resolved:
        findings = "; ".join(finding.text for finding in record.status.findings)
        raise UserError(f"{record.id} has nothing that --{verdict} applies to" + (f": {findings}" if findings else ""))
    record.log(now, "resolved", f"{verdict}: {', '.join(resolved)}", record.revision)
    return _due_at_once(record, f"resolved with --{verdict}"), resolved


def approve(before: Record, now: float) -> Record:
    record = _editable(before, now)
    record.approved = record.cluster.id if record.cluster else None
    record.log(now, "approved", f"{record.approved} may end (approval {record.status.approval})", record.revision)
    record.status.approval = None
    return _due_at_once(record, "approved")


def note_approved_dispute(before: Record, now: float) -> Record:
    record = _editable(before, now)
    text = f"the claim of another ledger is settled (approval {record.status.approval})"
    record.log(now, "approved", text, record.revision)
    record.status.approval = None
    return _due_at_once(record, "approved")


def _due_at_once(record: Record, what: str) -> Record:
    record.status.inputs = ""
    record.status.findings = [Finding("waiting", f"{what}; the next pass acts on it")]
    return record


def stuck_steps(record: Record) -> dict[str, StepRun]:
    """The current run of each declared step, where it failed or is held. A transient job is resolved whole."""
    if record.transient and not (record.open_cluster and record.open_cluster.mode == "cluster"):
        return {}
    current = (run for run in record.steps if run.left_at is None and run.key == record.trigger_of(run).key)
    return {run.name: run for run in current if run.went_wrong and not run.verdict}


def _resolve_job_flow(record: Record, verdict: Verdict) -> list[str]:
    resolved, cluster = [], record.cluster
    run = record.runs.get(record.trigger(JOB).key) if record.transient else None
    running = cluster and not cluster.closed and cluster.run_key == record.trigger(JOB).key
    if run and run.went_wrong and not running:
        run.verdict = verdict
        resolved.append("the job's last run")
    if record.renamed_from:
        record.verdict = verdict
        resolved.append(f"its likeness to {record.renamed_from!r}")
    if verdict == "skip":
        for _, earlier in overtaken_failures(record):
            earlier.verdict = verdict
            resolved.append(f"slot {iso(earlier.slot or 0)}")
    else:
        if record.failed_launches and not record.open_cluster:
            record.failed_launches = None
            resolved.append("the failed launches")
        if retryable := [finding for finding in record.status.findings if finding.retry]:
            record.verdict = verdict
            record.attempts = {
                key: each for key, each in record.attempts.items() if key not in {f.retry for f in retryable}
            }
            resolved += [finding.text.partition(";")[0] for finding in retryable]
    return resolved
