"""What `plan` found: each job flow's actions, the summary and the exit code."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from emr_reconciler.planning.actions import Action
from emr_reconciler.planning.planner import Plan
from emr_reconciler.reports.exit_codes import Exit
from emr_reconciler.reports.status import Report, reports
from emr_reconciler.state.events import EventKind
from emr_reconciler.state.record import Record
from emr_reconciler.state.status import Change
from emr_reconciler.text import plural

if TYPE_CHECKING:
    from emr_reconciler.controller.reconciler import Reconciler
    from emr_reconciler.loader.loader import Snapshot

# Each verb's sign, and how the summary counts the job flows that have it.
VERBS: dict[EventKind, tuple[str, str]] = {
    EventKind.LAUNCH: ("+", "to launch"),
    EventKind.ADOPT: ("~", "to adopt"),
    EventKind.UPDATE: ("~", "to update"),
    EventKind.ADD: ("+", "to update"),
    EventKind.SUBMIT: ("+", "with steps to send"),
    EventKind.CANCEL: ("-", "with steps to cancel"),
    EventKind.STOP_KEEP_ALIVE: ("-", "to wind down"),
    EventKind.TERMINATE: ("-", "to terminate"),
}
Schedules = Mapping[str, Mapping[str, str]]  # by job flow, then by the field's path


def schedules(records: Iterable[Record]) -> Schedules:
    return {record.id: _schedules_of(record) for record in records}


def _schedules_of(record: Record) -> dict[str, str]:
    triggers = {"lifecycle.schedule": record.job_trigger}
    triggers |= {f"steps[{name}].schedule": trigger for name, trigger in record.step_triggers.items()}
    return {path: f"{trigger.cron} ({trigger.time_zone})" for path, trigger in triggers.items() if trigger.cron}


@dataclass(frozen=True)
class Entry:
    flow: Report
    actions: tuple[Action, ...]
    new_schedules: tuple[Change, ...] = ()  # they send nothing now, but will

    @property
    def held_changes(self) -> list[Change]:
        """Differences that no action covers yet: they are blocked, or wait for something."""
        covered = {change for action in self.actions for change in action.changes}
        return [change for change in self.flow.changes if change not in covered]

    @property
    def differs(self) -> bool:
        return bool(self.actions or self.flow.changes or self.new_schedules)

    @property
    def ends_cluster(self) -> bool:
        return any(action.ends_cluster for action in self.actions)

    @property
    def counted_as(self) -> str | None:
        """How the summary counts it, apart from its actions."""
        if self.flow.has_error:
            return "in error"
        if self.flow.needs_a_person:
            return "needing a person"
        if self.actions or self.new_schedules:
            return None
        return "suspended" if self.flow.health == "suspended" else self.flow.sync.replace("unknown", "not compared")


@dataclass(frozen=True)
class Preview:
    revision: str
    entries: list[Entry]
    problems: list[str]
    notes: Sequence[str] = ()

    @classmethod
    def of(cls, reconciler: "Reconciler", before: Schedules | None = None) -> "Preview":
        records = reconciler.ledger.records.values()
        preview = cls.of_plans(reconciler.snapshot, reconciler.plans, records)
        return preview if before is None else preview._with_new_schedules(before, schedules(records))

    def _with_new_schedules(self, before: Schedules, after: Schedules) -> "Preview":
        def changes(id: str) -> tuple[Change, ...]:
            old = before.get(id, {})
            return tuple(Change(path, old.get(path), new) for path, new in after[id].items() if new != old.get(path))

        return replace(self, entries=[replace(each, new_schedules=changes(each.flow.id)) for each in self.entries])

    @classmethod
    def of_plans(
        cls, snapshot: "Snapshot", plans: Mapping[str, Plan], records: Iterable[Record], notes: Sequence[str] = ()
    ) -> "Preview":
        entries = [Entry(flow, plans[flow.id].actions if flow.id in plans else ()) for flow in reports(records)]
        entries.sort(key=lambda entry: not entry.ends_cluster)
        return cls(snapshot.revision, entries, list(map(str, snapshot.problems)), notes)

    def exit_code(self, on_changes: bool) -> Exit:
        error = bool(self.problems) or any(entry.flow.has_error for entry in self.entries)
        changes = on_changes and any(entry.differs for entry in self.entries)
        return Exit.of(error, any(entry.flow.needs_a_person for entry in self.entries), changes)

    @property
    def summary(self) -> str:
        counts = Counter(dict.fromkeys((what for _, what in VERBS.values()), 0))
        for entry in self.entries:
            counts.update({VERBS[action.verb][1] for action in entry.actions})
        counts["to schedule"] = sum(bool(entry.new_schedules) for entry in self.entries)
        if counts.total():
            lead = "Plan"
        else:
            lead = "No changes" if self.exit_code(on_changes=True) is Exit.FINE else "No action"
        counts.update(filter(None, (entry.counted_as for entry in self.entries)))
        counts["in sync"] = counts.pop("in sync", 0)  # so that it is listed after the others
        counts[f"{plural('error', len(self.problems))} in the source"] = len(self.problems)
        parts = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
        return f"{lead}: {parts}." if parts else f"{lead}."
