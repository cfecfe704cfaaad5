"""A record as people read it. Health (how the work is going) is kept apart from sync (whether EMR agrees)."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Literal

from emr_reconciler.aliases import Json
from emr_reconciler.state.record import (
    JOB,
    NEEDS_A_PERSON,
    STALLED_AFTER,
    TROUBLE,
    UNDER_WAY,
    Change,
    Finding,
    Head,
    Record,
)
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
        return any(finding.kind == "error" for finding in self.findings)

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
            "findings": [{"kind": finding.kind, "text": finding.text} for finding in self.findings],
            "changes": [asdict(change) for change in self.changes],
        }


def report(record: Record) -> Report:
    status, cluster = record.status, record.cluster
    kinds: set[str] = {finding.kind for finding in status.findings}
    slots = [trigger.next_slot for trigger in record.triggers.values() if trigger.next_slot]
    scheduled = not (record.suspended or record.absent or record.left_at)
    stopped = status.wake_at is None and not kinds.isdisjoint(("error", "unsourced", "blocked", "orphan"))
    next_slot = min(slots) if slots and scheduled and not stopped else None
    return Report(
        id=record.id,
        name=record.name,
        health=_health(record, kinds, next_slot),
        sync=_sync(record, kinds),
        needs_a_person=not kinds.isdisjoint(NEEDS_A_PERSON),
        cluster_id=cluster.id if cluster else None,
        state=cluster.state if cluster else None,
        size=record.baseline.size if record.open_cluster else None,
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


def _audit_warning(records: Iterable[Record], interval: float, now: float) -> str | None:
    """Says so if drift could have gone unseen for longer than --audit-interval."""
    active = (record for record in records if record.open_cluster and record.open_cluster.active)
    late = [age for record in active if (age := now - (record.audited_at or now)) > interval > 0]
    if not late:
        return None
    return (
        f"{len(late)} cluster{'s were' if late[1:] else ' was'} not audited within {span(interval)} (the oldest "
        f"{span(max(late))} ago): no controller is running, or EMR's quota cannot keep that --audit-interval"
    )


def _health(record: Record, kinds: set[str], next_slot: float | None) -> Health:
    if "failed" in kinds:
        return "failed"
    if "held" in kinds:
        return "held"
    if kinds & {"retrying", "twin", "overdue"}:
        return "degraded"
    if record.suspended:
        return "suspended"
    if "waiting" in kinds:
        return "progressing"
    if record.open_cluster:
        return "healthy"
    run = record.runs.get(record.trigger(JOB).key)
    if record.transient and run and run.outcome == "succeeded":
        return "succeeded"
    return "scheduled" if next_slot else "ended"


def _sync(record: Record, kinds: set[str]) -> Sync:
    if kinds & {"error", "unsourced"} or (record.suspended and not record.left_at):
        return "unknown"
    if "blocked" in kinds:
        return "blocked"
    if record.left_at or not record.declared:
        return "orphaned" if record.open_cluster or kinds else "removed"
    return "out of sync" if record.status.changes or not record.status.inputs or "held" in kinds else "in sync"
