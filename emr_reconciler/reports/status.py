"""A record as people read it. Health (how the work is going) is kept apart from sync (whether EMR agrees)."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Literal

from emr_reconciler.aliases import Json
from emr_reconciler.state.findings import NEEDS_A_PERSON, TROUBLE, UNDER_WAY, Finding, Kind
from emr_reconciler.state.head import STALLED_AFTER, Head
from emr_reconciler.state.record import Record
from emr_reconciler.state.run import RunState
from emr_reconciler.state.status import Change
from emr_reconciler.times import iso, span

Health = Literal["failed", "held", "degraded", "progressing", "healthy", "succeeded", "scheduled", "suspended", "ended"]
Sync = Literal["unknown", "blocked", "orphaned", "out of sync", "in sync", "removed"]


@dataclass(frozen=True)
class Report:
    id: str
    name: str
    health: Health
    sync: Sync
    needs_a_person: bool
    cluster_id: str | None
    state: str | None
    size: int | None
    steps_done: int
    steps_total: int
    revision: str
    checked_at: float | None
    next_slot: float | None
    findings: tuple[Finding, ...]
    changes: tuple[Change, ...]

    @property
    def has_error(self) -> bool:
        return any(finding.kind is Kind.ERROR for finding in self.findings)

    @property
    def under_way(self) -> bool:
        return any(finding.kind in UNDER_WAY for finding in self.findings)

    def to_json(self) -> Json:
        return {
            "id": self.id,
            "name": self.name,
            "health": self.health,
            "sync": self.sync,
            "needsAPerson": self.needs_a_person,
            "clusterId": self.cluster_id,
            "state": self.state,
            "size": self.size,
            "steps": {"done": self.steps_done, "total": self.steps_total},
            "revision": self.revision,
            "checkedAt": self.checked_at and iso(self.checked_at),
            "nextSlot": self.next_slot and iso(self.next_slot),
            "findings": [_finding_to_json(finding) for finding in self.findings],
            "changes": [asdict(change) for change in self.changes],
        }


def report(record: Record) -> Report:
    status = record.status
    cluster = record.cluster
    kinds = {finding.kind for finding in status.findings}
    # A schedule that is still running always has a time to be looked at again.
    has_stopped = status.recheck_at is None and bool(kinds & {Kind.ERROR, Kind.UNSOURCED, Kind.BLOCKED, Kind.ORPHAN})
    next_slot = None if has_stopped else record.next_slot
    return Report(
        id=record.id,
        name=record.name,
        health=_health(record, kinds, next_slot),
        sync=_sync(record, kinds),
        needs_a_person=not kinds.isdisjoint(NEEDS_A_PERSON),
        cluster_id=cluster.id if cluster else None,
        state=cluster.shown_state if cluster else None,
        size=record.open_cluster.size if record.open_cluster else None,
        steps_done=status.steps_done,
        steps_total=status.steps_total,
        revision=record.revision,
        checked_at=record.checked_at,
        next_slot=next_slot,
        findings=tuple(sorted(status.findings, key=lambda finding: finding.kind not in TROUBLE)),
        changes=tuple(status.changes),
    )


def reports(records: Iterable[Record]) -> list[Report]:
    """Problems first, then by name. Job flows that were removed and have nothing running are left out."""
    shown = (each for each in map(report, records) if each.sync != "removed")
    return sorted(shown, key=lambda each: (not (each.needs_a_person or each.has_error), each.name.lower(), each.id))


def controller_errors(head: Head) -> list[str]:
    """Those of the source, and of the controller as a whole."""
    return [*head.problems, *([f"the last pass failed: {head.failure}"] if head.failure else [])]


def warnings(head: Head, records: Iterable[Record], now: float) -> list[str]:
    found = [*head.warnings, _audit_warning(records, head.audit_interval, now)]
    if head.looked_at and now - head.next_look_at > STALLED_AFTER:
        found.append(f"no pass has looked at EMR for {span(now - head.looked_at)}, so nothing newer is known")
    return list(filter(None, found))


def audit_ages(records: Iterable[Record], now: float) -> list[float]:
    """How long each active cluster has gone without an audit."""
    return [now - (cluster.audited_at or now) for record in records if (cluster := record.active_cluster)]


def _audit_warning(records: Iterable[Record], interval: float, now: float) -> str | None:
    """Says so if drift could have gone unseen for longer than --audit-interval."""
    late = [age for age in audit_ages(records, now) if age > interval > 0]
    if not late:
        return None
    clusters = "1 cluster was" if len(late) == 1 else f"{len(late)} clusters were"
    return (
        f"{clusters} not audited within {span(interval)} (the oldest {span(max(late))} ago): no controller is "
        "running, or EMR's quota cannot keep that --audit-interval"
    )


def _finding_to_json(finding: Finding) -> Json:
    return {
        "kind": finding.kind,
        "code": finding.code,
        "subject": finding.subject,
        "text": finding.text,
        "remedy": finding.remedy or None,
    }


def _health(record: Record, kinds: set[Kind], next_slot: float | None) -> Health:
    if Kind.FAILED in kinds:
        return "failed"
    if Kind.HELD in kinds:
        return "held"
    if kinds & {Kind.RETRYING, Kind.TWIN, Kind.OVERDUE}:
        return "degraded"
    if record.is_suspended:
        return "suspended"
    if Kind.WAITING in kinds:
        return "progressing"
    if record.open_cluster:
        return "healthy"
    run = record.current_job_run if record.is_transient else None
    if run and run.state is RunState.SUCCEEDED:
        return "succeeded"
    return "scheduled" if next_slot else "ended"


def _sync(record: Record, kinds: set[Kind]) -> Sync:
    if kinds & {Kind.ERROR, Kind.UNSOURCED} or (record.is_suspended and not record.removed_at):
        return "unknown"
    if Kind.BLOCKED in kinds:
        return "blocked"
    if record.removed_at or not record.declared:
        return "orphaned" if record.open_cluster or kinds else "removed"
    if record.status.changes or not record.status.inputs or Kind.HELD in kinds:
        return "out of sync"
    return "in sync"
