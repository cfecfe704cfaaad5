"""What `resolve` and `approve` write. They change only the record, and the next pass acts on it."""

from dataclasses import replace
from typing import NamedTuple

from emr_reconciler.errors import UserError
from emr_reconciler.planning.runs.schedules import overtaken_failures
from emr_reconciler.planning.runs.step_status import stuck_steps
from emr_reconciler.state.cluster import Approval, with_capacity_retry
from emr_reconciler.state.events import Event, EventKind
from emr_reconciler.state.findings import Finding, Kind, Reason
from emr_reconciler.state.record import Record, RenameState
from emr_reconciler.state.run import Resolution
from emr_reconciler.text import did_you_mean
from emr_reconciler.times import iso

_LEFT_ENDED = (Reason.ENDED_WHILE_IDLE, Reason.TAGS_REMOVED)
_FAILED_WRITES = (Reason.WRITE_REFUSED, Reason.WRITE_HAD_NO_EFFECT)


class Busy(Exception):
    """A call is on the wire. Changing the record now would make the controller lose that call's answer."""


class Resolved(NamedTuple):
    record: Record
    what: list[str]  # in words


def resolve(record: Record, resolution: Resolution, step: str | None, now: float) -> Resolved:
    _check_not_busy(record, now)
    if step is not None:
        resolved = _resolve_step(record, resolution, step)
    elif resolution is Resolution.RETRY and _has_finding(record, Reason.CLAIMED_BY_ANOTHER_LEDGER):
        what = ["its work, now that the other ledger has moved away"]
        resolved = Resolved(replace(record, claims_dismissed_at=now), what)
    else:
        resolved = _resolve_job_flow(record, resolution)
    if not resolved.what:
        message = f"{record.id} has nothing that --{resolution} applies to"
        findings = "; ".join(finding.text for finding in record.status.findings)
        raise UserError(f"{message}: {findings}" if findings else message)
    event = Event(now, EventKind.RESOLVED, f"{resolution}: {', '.join(resolved.what)}", record.revision)
    return Resolved(_due_at_once(resolved.record, event, f"resolved with --{resolution}"), resolved.what)


def approve_end(record: Record, now: float) -> Record:
    assert record.cluster
    approved = record.with_cluster(replace(record.cluster, approval=Approval.GIVEN))
    return _note_approval(approved, f"{record.cluster.id} may end", now)


def note_settled_dispute(record: Record, now: float) -> Record:
    return _note_approval(record, "the claim of another ledger is settled", now)


def _note_approval(record: Record, what: str, now: float) -> Record:
    _check_not_busy(record, now)
    event = Event(now, EventKind.APPROVED, f"{what} (approval {record.status.approval})", record.revision)
    return _due_at_once(replace(record, status=replace(record.status, approval=None)), event, "approved")


def _check_not_busy(record: Record, now: float) -> None:
    if (record.sending_until or 0) > now:
        raise Busy


def _has_finding(record: Record, code: Reason) -> bool:
    return any(finding.code is code for finding in record.status.findings)


def _due_at_once(record: Record, event: Event, what: str) -> Record:
    finding = Finding(Kind.WAITING, Reason.AWAITS_NEXT_PASS, record.id, f"{what}; the next pass acts on it")
    return replace(record.with_events(event), status=replace(record.status, findings=(finding,), inputs=""))


def _resolve_step(record: Record, resolution: Resolution, name: str) -> Resolved:
    stuck = stuck_steps(record)
    if name not in stuck:
        advice = did_you_mean(name, stuck, f"; these are: {', '.join(stuck)}" if stuck else "")
        raise UserError(f"{record.id} has no failed or held step called {name!r}{advice}")
    return Resolved(record.with_runs([replace(stuck[name], resolution=resolution)]), [stuck[name].label])


def _resolve_job_flow(record: Record, resolution: Resolution) -> Resolved:
    runs = [(run, run.label) for run in stuck_steps(record).values()]
    job = record.current_job_run if record.is_transient else None
    if job and job.went_wrong:
        runs.append((job, "the job's last run"))
    if resolution is Resolution.SKIP:
        runs += [(run, f"slot {iso(run.slot or 0)}") for run in overtaken_failures(record)]
    what = [words for _, words in runs]
    record = record.with_runs(replace(run, resolution=resolution) for run, _ in runs)

    if rename := record.likely_rename:
        state = RenameState.RUN_AS_NEW if resolution is Resolution.RETRY else RenameState.TAKE_AS_DONE
        record = replace(record, rename=replace(rename, state=state))
        what.append(f"its likeness to {rename.old_id!r}")
    if resolution is Resolution.RETRY:
        if record.launch_failures and not record.open_cluster:
            record = replace(record, launch_failures=None)
            what.append("the failed launches")
        for finding in record.status.findings:
            if retried := _retry(record, finding):
                record = retried
                what.append(finding.message)
    return Resolved(record, what)


def _retry(record: Record, finding: Finding) -> Record | None:
    """Asks for exactly the thing that the finding is about. None if it is not about anything that can be retried."""
    cluster = record.cluster
    if finding.code in _FAILED_WRITES:
        pending = {key: write for key, write in record.pending_writes.items() if key != finding.occurrence}
        record = replace(record, pending_writes=pending)
        return record.with_cluster(replace(cluster, audited_digest="")) if cluster else record
    if cluster and finding.code in _LEFT_ENDED:
        return record.with_cluster(replace(cluster, resolution=Resolution.RETRY))
    if cluster and finding.code is Reason.CAPACITY_SUSPENDED:
        return record.with_cluster(with_capacity_retry(cluster, finding.subject))
    return None
