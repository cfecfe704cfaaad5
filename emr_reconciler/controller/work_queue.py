"""Keeps one task at most on each job flow, and starts those that are due."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from emr_reconciler.aws.emr import Emr
from emr_reconciler.aws.rate_limit import BACKGROUND_SHARE
from emr_reconciler.aws.scheduler import ScheduledTask, Task
from emr_reconciler.backoff import pause_after
from emr_reconciler.clock import Clock
from emr_reconciler.controller import priorities
from emr_reconciler.controller.priorities import Priority
from emr_reconciler.controller.settings import Settings
from emr_reconciler.emr.states import ClusterState
from emr_reconciler.ledger.ledger import Ledger
from emr_reconciler.loader.loader import Snapshot
from emr_reconciler.planning.context import Guard
from emr_reconciler.planning.inputs import inputs_digest
from emr_reconciler.state.record import Record

LONGEST_BACKOFF = 600


@dataclass
class _LastVisit:
    task: ScheduledTask
    inputs: str
    errors: int = 0  # in a row, with these inputs
    not_before: float = 0  # monotonic


class WorkQueue:
    def __init__(self, emr: Emr, ledger: Ledger, settings: Settings, clock: Clock) -> None:
        self._emr = emr
        self._ledger = ledger
        self._settings = settings
        self._clock = clock
        self._visits: dict[str, _LastVisit] = {}
        self._seen_this_round: dict[str, Record | None] = {}  # each record as its visit left it
        self._background = False
        self.audits: set[str] = set()
        self.started = self.finished = 0

    def audits_for_one_run(self, snapshot: Snapshot, opportunistic: bool = True) -> set[str]:
        if self._settings.full and opportunistic:
            return {*snapshot.manifests, *self._ledger.records}
        now = self._clock.now()
        interval = self._settings.audit_interval
        head = self._ledger.head
        # What would be overdue by the next run is read now. Cron will most likely come back as soon as it last did.
        until_next_run = min(now - ((head and head.discovered_at) or now), interval / 6)
        overdue_before = now + until_next_run - interval
        records = self._ledger.records.values()
        quota = self._emr.rate_limiter.quota
        return priorities.audits_for_one_run(
            records, snapshot.manifests, overdue_before, lambda call: quota(call)[0] if opportunistic else 0
        )

    def audits_for_a_daemon(self, snapshot: Snapshot) -> set[str]:
        overdue_before = self._clock.now() - self._settings.audit_interval
        records = self._ledger.records.values()
        quota = self._emr.rate_limiter.quota
        return priorities.audits_for_a_daemon(
            records,
            snapshot.manifests,
            overdue_before,
            lambda call: quota(call)[1] * BACKGROUND_SHARE,
            2 * self._settings.interval,
        )

    def open_round(self, audits: set[str], background: bool) -> None:
        self._seen_this_round.clear()
        self._background = background
        self.audits |= audits

    def start_due(
        self,
        snapshot: Snapshot,
        guard: Callable[[str], Guard],
        converge: Callable[[str], Task[None]],
        listed: dict[str, ClusterState] | None,
        is_discovered: Callable[[str], bool],
    ) -> None:
        now = self._clock.monotonic()
        for id, inputs, priority in self._wanted(snapshot, guard, listed, is_discovered):
            last = self._visits.get(id)
            same = last if last and last.inputs == inputs else None
            if same and same.not_before > now and self._background:
                continue
            if last and not last.task.done:
                is_more_urgent = last.task.background and priority < last.task.priority
                if last.task.writing or (same and not is_more_urgent):
                    continue  # after a write it plans again, from what is new by then
                self._emr.scheduler.cancel(last.task)  # between two writes, where all that it did is in the ledger
            else:
                self.started += 1
            background = self._background and priority > Priority.LAUNCH
            task = self._emr.scheduler.spawn(converge(id), priority, background)
            self._visits[id] = _LastVisit(task, inputs, same.errors if same else 0)

    def visited(self, id: str, failed: bool) -> None:
        visit = self._visits[id]
        visit.errors = visit.errors + 1 if failed else 0
        if failed:
            pause = pause_after(visit.errors, self._settings.interval, LONGEST_BACKOFF)
            visit.not_before = self._clock.monotonic() + pause
        self._seen_this_round[id] = self._ledger.records.get(id)
        self.audits.discard(id)
        self.finished += 1

    def discovery_done(self) -> None:
        """Lets job flows without a known cluster be visited again in this round, since they may now launch."""
        seen = self._seen_this_round.items()
        self._seen_this_round = {id: each for id, each in seen if each and each.open_cluster and each.open_cluster.id}

    def next_wake(self, after: float) -> float:
        wakes = (record.status.recheck_at for record in self._ledger.records.values())
        return min((at for at in wakes if at and at > after), default=math.inf)

    def _wanted(
        self,
        snapshot: Snapshot,
        guard: Callable[[str], Guard],
        listed: dict[str, ClusterState] | None,
        is_discovered: Callable[[str], bool],
    ) -> Iterator[tuple[str, str, Priority]]:
        now = self._clock.now()
        records = self._ledger.records
        due = []
        for id in {**snapshot.manifests, **records}:
            record = records.get(id)
            inputs = inputs_digest(snapshot.manifests.get(id), record, guard(id))
            # With no cluster on record, only discovery can tell that there is none.
            if not ((record and record.open_cluster) or is_discovered(id)):
                continue
            untouched = id in self._seen_this_round and self._seen_this_round[id] is record
            if untouched and self._visits[id].inputs == inputs and not _woke(record, now):
                continue
            priority = priorities.priority(record, inputs, listed, now)
            if priority is None and id in self.audits:
                priority = Priority.AUDIT
            if priority is not None:
                due.append(((record and record.checked_at) or 0, id, inputs, priority))
        return (each[1:] for each in sorted(due))


def _woke(record: Record | None, now: float) -> bool:
    return bool(record and record.status.recheck_at and record.status.recheck_at <= now)
