"""The loop around the pass. Events only wake it, and no outage ends it."""

import os
import socket
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import structlog

from emr_reconciler.backoff import pause_after
from emr_reconciler.controller.fetcher import OtherSource
from emr_reconciler.controller.head_writer import describe_failure
from emr_reconciler.controller.reconciler import LONGEST_PASS, Reconciler
from emr_reconciler.errors import UserError
from emr_reconciler.ledger.ledger import ForeignLedger
from emr_reconciler.ledger.store import Conflict, LockTaken

log = structlog.get_logger()

LONGEST_BACKOFF = 300


def holder(role: str) -> str:
    return f"{role} (pid {os.getpid()} on {socket.gethostname()})"


@dataclass
class Daemon:
    reconciler: Reconciler
    after_pass: list[Callable[[], None]] = field(default_factory=list)  # also after one that failed
    before_release: list[Callable[[], None]] = field(default_factory=list)  # of the lock, on the way out
    standby: str | None = None  # who holds the lock instead of us
    failure: Exception | None = None  # why the last pass failed
    ready: bool = False  # it has once looked at EMR, or stood by
    passes: int = 0
    outcome: Literal["succeeded", "failed"] | None = None  # of the last pass; None if it had no word from EMR
    pass_seconds: float = 0
    _wake: threading.Event = field(default_factory=threading.Event)
    _stopping: bool = False
    _failures: int = 0
    _next_poll: float = 0
    _problems: list[str] = field(default_factory=list)

    @property
    def error(self) -> str | None:
        failure = self.failure  # read once: other threads ask too
        return describe_failure(failure) if failure else None

    def wake(self) -> None:
        self._wake.set()

    def stop(self) -> None:
        """Writes that are on the wire are finished and recorded first."""
        self._stopping = True
        self._wake.set()

    def run(self) -> None:
        try:
            while not self._stopping:
                self.tick()
            self.reconciler.close()
            for listener in self.before_release:
                listener()
        finally:
            self.reconciler.close()
            self.reconciler.ledger.store.close()

    def tick(self) -> None:
        """One pass, and the sleep after it. All times here are monotonic."""
        reconciler = self.reconciler
        clock = self.reconciler.clock
        began = clock.monotonic()
        woken = self._wake.is_set()
        self._wake.clear()
        if self._stopping:
            return
        self.outcome = None
        try:
            resume_at = self._lead_or_stand_by(woken)
        except (OtherSource, ForeignLedger) as error:
            if not self.passes:
                raise
            resume_at = self._back_off(error)
        except Exception as error:
            resume_at = self._back_off(error)
        self.pass_seconds = clock.monotonic() - began
        self.ready |= self.outcome == "succeeded" or bool(self.standby and not self.failure)
        for listener in self.after_pass:
            listener()
        if resume_at > clock.monotonic() and self._another_may_do_better():  # never with tasks left unfinished
            reconciler.ledger.store.close()
        reconciler.sender.writes.clear()
        clock.sleep(max(0, resume_at - clock.monotonic()), self._wake)

    def _another_may_do_better(self) -> bool:
        """Whether to release the lock while this replica sleeps. It carries on if no other replica takes it."""
        desired = self.reconciler.desired
        cannot_start = desired.fetched_at is None and (self.failure or desired.error)
        return bool(cannot_start or (self.failure and self.reconciler.progress.stalled_for))

    def _lead_or_stand_by(self, woken: bool) -> float:
        reconciler = self.reconciler
        try:
            self._lead()
            return self._pass(woken)
        except LockTaken as taken:
            if str(taken) != self.standby:
                log.info("standing by", lock=str(taken))
            self.standby = str(taken)
        reconciler.reset()
        reconciler.ledger.refresh()  # for this replica's page and metrics
        reconciler.ledger.check_scope(reconciler.aws.account, reconciler.aws.region, reconciler.settings.owner)
        pause = min(reconciler.settings.interval, 15)
        if not (reconciler.ledger.head and reconciler.ledger.head.failure):  # or else the leader fares no better
            self._recover()
        if not self.failure:
            reconciler.progress.expect_in(pause)
        return reconciler.clock.monotonic() + pause

    def _lead(self) -> None:
        store = self.reconciler.ledger.store
        if not store.holds_lock():
            self.reconciler.reset()
            store.close()
            store.acquire(holder("a daemon"), self.reconciler.progress.is_working)
            self._next_poll = 0
        self.standby = None

    def _pass(self, woken: bool) -> float:
        """Returns when the next one is due. Tasks that are still waiting, for quota or a reply, carry over into it."""
        reconciler = self.reconciler
        work_queue = self.reconciler.work_queue
        clock = self.reconciler.clock
        polling = clock.monotonic() >= self._next_poll
        if not reconciler.begin(fetch=woken or polling, interrupt=self._wake):
            return clock.monotonic()
        began, began_at = clock.monotonic(), clock.now()  # only now, since reading the ledger may have taken long

        def next_pass() -> float:
            return min(self._next_poll, began + work_queue.next_wake(began_at) - began_at)

        if polling or reconciler.discovered_at is None:
            self._next_poll = began + reconciler.settings.interval
            whole = reconciler.settings.full and not self.passes
            choose = work_queue.audits_for_one_run if whole else work_queue.audits_for_a_daemon
            reconciler.poll(choose(reconciler.snapshot), background=True)
        else:
            reconciler.start_due()
        finished = reconciler.scheduler.run(min(next_pass(), began + LONGEST_PASS), self._wake)
        self._log_problems(reconciler.desired.problems)
        self.passes += 1
        if reconciler.record_progress(finished, reconciler.settings.interval):
            self.outcome = "succeeded"
            self._recover()
        return next_pass() if finished else began

    def _recover(self) -> None:
        if self.failure:
            log.info("recovered")
        self.failure = None
        self._failures = 0

    def _back_off(self, error: Exception) -> float:
        self.reconciler.fail(error)
        self.outcome, self.failure, self._failures, self._next_poll = "failed", error, self._failures + 1, 0
        pause = pause_after(self._failures, min(self.reconciler.settings.interval, 5), LONGEST_BACKOFF)
        log.error(
            "the pass failed", error=self.error, retry_in=pause, exc_info=not isinstance(error, UserError | Conflict)
        )
        return self.reconciler.clock.monotonic() + pause

    def _log_problems(self, problems: list[str]) -> None:
        for problem in (problem for problem in problems if problem not in self._problems):
            log.error("the source has an error", error=problem)
        self._problems = problems
