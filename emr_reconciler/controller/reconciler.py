"""The pass that `--once`, `plan` and the daemon share.

source -> snapshot --+
ledger -> records ---+-> guards -> plan (pure) -> apply -> report
EMR    -> clusters --+
"""

import threading
from collections.abc import Mapping
from dataclasses import replace

import structlog

from emr_reconciler.aws.emr import Emr
from emr_reconciler.aws.errors import Unavailable
from emr_reconciler.aws.scheduler import ScheduledTask, Task
from emr_reconciler.aws.secrets import Secrets
from emr_reconciler.aws.session import Aws
from emr_reconciler.aws.staging import Staging
from emr_reconciler.clock import Clock
from emr_reconciler.controller.desired_state import PATIENCE, DesiredState, InForce
from emr_reconciler.controller.discovery import Discovery
from emr_reconciler.controller.ended_search import needs_full_search
from emr_reconciler.controller.event_log import narrate
from emr_reconciler.controller.head_writer import HeadWriter
from emr_reconciler.controller.pass_result import PassResult
from emr_reconciler.controller.priorities import Priority
from emr_reconciler.controller.progress import Progress
from emr_reconciler.controller.sender import Sender
from emr_reconciler.controller.settings import Settings
from emr_reconciler.controller.visit import Visit
from emr_reconciler.controller.work_queue import WorkQueue
from emr_reconciler.emr.operations import Operation
from emr_reconciler.emr.states import ClusterState
from emr_reconciler.errors import UserError
from emr_reconciler.ledger.ledger import Ledger
from emr_reconciler.ledger.store import Conflict, LockTaken, StoreError
from emr_reconciler.loader.loader import Snapshot
from emr_reconciler.manifest.manifest import Manifest
from emr_reconciler.planning import claims, guards
from emr_reconciler.planning.context import Fallback, Guard, Situation
from emr_reconciler.planning.inputs import inputs_digest
from emr_reconciler.planning.planner import Plan
from emr_reconciler.sources.source import Source
from emr_reconciler.state.events import EventKind
from emr_reconciler.state.findings import Finding, Kind, Reason
from emr_reconciler.state.record import Record

log = structlog.get_logger()

CONFLICT_ATTEMPTS = 3
LONGEST_PASS = 30  # then progress is noted, and the tasks carry on


class Reconciler:
    def __init__(self, source: Source, ledger: Ledger, aws: Aws, settings: Settings, clock: Clock) -> None:
        self.ledger = ledger
        self.aws = aws
        self.settings = settings
        self.clock = clock
        self.emr = Emr(aws, clock, settings.quota_scale)
        self.scheduler, workers = self.emr.scheduler, self.emr.scheduler.workers
        self.desired = DesiredState(source, settings, ledger, workers, clock)
        self.head_writer = HeadWriter(ledger, self.desired, aws, settings, clock)
        self.progress = Progress(clock)
        staging = Staging(aws, settings.staging, workers) if settings.staging else None
        self.sender = Sender(self.emr, ledger, Secrets(aws), staging, aws.region)
        self.work_queue = WorkQueue(self.emr, ledger, settings, clock)
        self.discovery: Discovery | None = None
        self.plans: dict[str, Plan] = {}  # kept by a dry run only
        self.discovered_at: float | None = None  # by this process, with the lock held ever since
        self._discovery_task: ScheduledTask | None = None
        self._source_task: ScheduledTask | None = None
        self._has_revision = False  # until the source is read again, what was in force may be long out of date
        self._conflicted = self._rejudge = False
        self._answers_counted = 0
        self._usual = Guard()
        self._guards = dict[str, Guard]()

    def once(self, stop: threading.Event | None = None, opportunistic: bool = True, next_in: float = 0) -> None:
        """Does all that can be done now. `opportunistic` also audits clusters that are not yet overdue.

        `next_in` is when this process will do so again, if it will.
        """
        try:
            for _ in range(CONFLICT_ATTEMPTS):
                self._has_revision = False
                if not self.begin(interrupt=stop):
                    return
                at_first = self._in_force
                self.poll(self.work_queue.audits_for_one_run(self.snapshot, opportunistic))
                self._run_to_the_end(stop)
                if self._awaits_own_launch() or self._rejudge or self._in_force is not at_first:
                    self._judge()
                    self.poll(set())
                    self._run_to_the_end(stop)
                if not self._conflicted:
                    break
            if self.record_progress(finished=True, next_in=next_in):
                self.ledger.store_head()
        except Exception as error:
            self.fail(error)
            raise
        finally:
            self.close()

    def begin(self, fetch: bool = True, interrupt: threading.Event | None = None) -> bool:
        """Take in the ledger, and start a fetch. Tasks from the last pass carry on, with what is new.

        Returns False if it was interrupted before there was any revision to apply.
        """
        self._conflicted, before = False, self.ledger.records
        if self.ledger.refresh():
            self.reset()
        self.head_writer.settle_scope()
        for id in sorted(self.ledger.stand_ins):
            log.warning("the record is missing, damaged or out of date; rebuilding it from EMR", job_flow=id)
            self.ledger.save(self.ledger.records[id])
        if self._source_task is None or self._source_task.done:
            self.desired.fetcher.forget_if_ended()  # while nobody was following it, so it may be long out of date
            self._source_task = self.scheduler.spawn(self.desired.follow(self._on_revision), Priority.INTENT)
        # People push a fix and then run `resolve`, so a record that someone else changed calls for a fetch too.
        resolved = any(record is not before.get(id) for id, record in self.ledger.records.items())
        if fetch or resolved or not self._has_revision:
            self.desired.request_fetch()
        if not self._has_revision:
            self._await_revision(interrupt)
        if self._has_revision:
            self._put_in_force()
        return self._has_revision

    def poll(self, audits: set[str], background: bool = False) -> None:
        """Start on all that is due, and list the clusters to find out what else is."""
        self.work_queue.open_round(audits, background)
        if self._discovery_task is None or self._discovery_task.done:
            in_background = background and self.discovered_at is not None
            self._discovery_task = self.scheduler.spawn(self._run_discovery(), Priority.INTENT, in_background)
        self.start_due()

    def start_due(self, listed: dict[str, ClusterState] | None = None) -> None:
        self.work_queue.start_due(self.snapshot, self.guard, self._converge, listed, self._is_discovered)

    def record_progress(self, finished: bool, next_in: float = 0) -> bool:
        """Records a good pass if EMR has answered since the last call, and returns whether it did."""
        answered = self.emr.answers > self._answers_counted
        self._answers_counted = self.emr.answers
        head = self.ledger.head
        has_seen_it_all = finished or self.discovered_at is not None
        # The call that failed last time may only be slow to fail again, so a few answers are no recovery.
        if not answered or head is None or (head.failure and not has_seen_it_all):
            return False
        self.head_writer.note_pass(next_in)
        self.progress.made(next_in)
        return True

    def fail(self, error: Exception) -> None:
        self.reset()
        self._answers_counted = self.emr.answers
        self.head_writer.note_failure(error)

    def reset(self) -> None:
        """Forgets what this process has assumed, since another controller may have been in charge. A fetch goes on."""
        self.scheduler.cancel_all()
        self.discovered_at = None
        self._has_revision = False

    def close(self) -> None:
        """Store the answers to the writes that are on the wire, and cut off everything else."""
        try:
            self.scheduler.cancel_all()
        finally:
            self.scheduler.workers.abandon()
            self.desired.fetcher.under_way = None

    def result(self) -> PassResult:
        """Safe to call from any thread, since it copies whatever the loop changes."""
        desired = self.desired
        emr = self.emr
        return PassResult(
            now=self.clock.now(),
            head=self.ledger.head,
            records=tuple(dict(self.ledger.records).values()),
            writes=tuple(self.sender.writes),
            source_error=desired.error,
            source_problems=tuple(desired.problems),
            source_is_read_in_time=desired.is_read_in_time,
            fetched_at=desired.fetched_at,
            fetch_seconds=desired.fetcher.seconds,
            looked_at=self.progress.looked_at,
            clock_error=self.clock.wall() - self.clock.now(),
            calls=_by_name(emr.calls),
            throttles=_by_name(emr.throttles),
            unanswered=_by_name(emr.unanswered),
        )

    @property
    def snapshot(self) -> Snapshot:
        return self._in_force.snapshot

    def guard(self, id: str) -> Guard:
        return self._guards.get(id, self._usual)

    @property
    def _in_force(self) -> InForce:
        assert self.desired.in_force
        return self.desired.in_force

    def _await_revision(self, interrupt: threading.Event | None) -> None:
        def has_revision() -> bool:
            return self._has_revision

        if self.desired.can_fall_back:
            until = self.clock.monotonic() + PATIENCE - self.desired.fetcher.seconds_so_far
            self.scheduler.run(until, interrupt, has_revision)
            if not (self._has_revision or (interrupt and interrupt.is_set())):
                self.scheduler.spawn(self.desired.fall_back(self._on_revision), Priority.INTENT)
        self.scheduler.run(interrupt=interrupt, done=has_revision)

    def _on_revision(self) -> None:
        if self._has_revision:  # otherwise `begin` is waiting for it, and does the same
            self._put_in_force()
            self.start_due()
        self._has_revision = True

    def _put_in_force(self) -> None:
        self.desired.notice_an_overdue_fetch()
        self.head_writer.bind()
        self._judge()

    def _run_to_the_end(self, stop: threading.Event | None) -> None:
        """While the fetch lasts this run holds the lock, so it polls as a daemon would."""
        while not self.scheduler.run(self.clock.monotonic() + LONGEST_PASS, stop) and not (stop and stop.is_set()):
            self.record_progress(finished=False)
            if self.desired.fetcher.under_way:
                self._put_in_force()
                self.poll(set())

    def _is_discovered(self, id: str) -> bool:
        """Whether EMR has been searched for this job visit's clusters."""
        head = self.ledger.head
        manifest = self.snapshot.manifests.get(id)
        record = self.ledger.records.get(id)
        if self.discovered_at is None or head is None:
            return False
        if manifest is None or (record and record.declared and not record.loss):
            return True
        return not needs_full_search(head, manifest, record)

    def _judge(self) -> None:
        head = self.ledger.head
        records = self.ledger.records
        in_force = self._in_force
        assert head
        self._rejudge, self._usual = False, in_force.usual_guard(self.desired.source, self.settings)
        manifests = in_force.snapshot.manifests
        self._guards = guards.judge(manifests, records, self._usual, self.clock.now(), in_force.invalid)
        for id in in_force.invalid:
            self._guards[id] = replace(self.guard(id), fallback=Fallback.LAST_VALID)
        for id in in_force.missing:
            self._guards[id] = replace(self.guard(id), fallback=Fallback.NOTHING)
        for id, dispute in claims.disputes(head, records, manifests).items():
            self._guards[id] = replace(self.guard(id), dispute=dispute)

    def _run_discovery(self) -> Task[None]:
        self.discovery = Discovery(self.emr, self.ledger, self.snapshot, self.settings, self.clock)
        self.discovered_at = (yield from self.discovery.run(self.start_due)) or self.discovered_at
        self.work_queue.discovery_done()
        self._judge()
        self.start_due()

    def _awaits_own_launch(self) -> bool:
        launched = {write.job_flow for write in self.sender.writes if write.verb is EventKind.LAUNCH}
        return any((cluster := self.ledger.records[id].open_cluster) and cluster.id is None for id in launched)

    def _inputs(self, id: str) -> tuple[Manifest | None, Record, Situation]:
        head = self.ledger.head
        manifest = self.snapshot.manifests.get(id)
        assert head
        situation = Situation(
            self.clock.now(),
            self._in_force.revision_of(id),
            head,
            self.guard(id),
            self.settings.settle,
            self.discovered_at if self._is_discovered(id) else None,
            audit=id in self.work_queue.audits,
            redactor=self.sender.secrets.redactor,
        )
        return manifest, self.ledger.records.get(id) or Record(id, id), situation

    def _converge(self, id: str) -> Task[None]:
        """One job visit's failure spares the others, unless no call at all can succeed."""
        manifest, before, _ = self._inputs(id)
        edited = before.status.inputs != inputs_digest(manifest, before, self.guard(id))
        failed = True
        try:
            visit = Visit(self.sender, lambda: self._inputs(id), self.desired.await_fetch, edited)
            planned = yield from visit.converge(self.ledger.dry)
            failed = False
            if self.ledger.dry:
                self.plans[id] = planned
        except Conflict:  # `resolve`, or a rival: read the ledger again before doing more
            self._conflicted = True
        except (Unavailable, StoreError, LockTaken):
            raise
        except UserError as error:
            self._record_error(id, str(error))
        except Exception as error:
            log.error("internal error", job_flow=id, exc_info=True)
            self._record_error(id, f"internal error ({type(error).__name__}); please report it, with the log")
        self.work_queue.visited(id, failed and not self._conflicted)
        manifest, after, _ = self._inputs(id)
        if self.settings.narrate:
            narrate(before, after)
        # A cluster that was only just recovered or adopted has not been through the guards.
        self._rejudge |= guards.is_unjudged(manifest, after, self.guard(id))

    def _record_error(self, id: str, error: str) -> None:
        manifest, record, situation = self._inputs(id)
        failure = Finding(Kind.ERROR, Reason.VISIT_FAILED, id, situation.redact(manifest, error))
        kept = [finding for finding in record.status.findings if finding.kind is not Kind.ERROR]
        try:
            self.ledger.save(replace(record, status=replace(record.status, findings=(failure, *kept), inputs="")))
        except Conflict:
            self._conflicted = True


def _by_name(counts: Mapping[Operation, int]) -> dict[str, int]:
    return {operation.value: count for operation, count in dict(counts).items()}
