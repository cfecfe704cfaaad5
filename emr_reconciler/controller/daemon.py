"""The loop around the pass. Events only wake it, and no outage ends it."""

import os
import socket
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import structlog

from emr_reconciler.controller.desired import OtherSource
from emr_reconciler.controller.reconciler import Reconciler
from emr_reconciler.ledger.book import ForeignLedger
from emr_reconciler.ledger.store import Conflict, LockTaken
from emr_reconciler.model.problems import UserError

log = structlog.get_logger()

LONGEST_BACKOFF = 300


def holder(role: str) -> str:
    return f"{role} (pid {os.getpid()} on {socket.gethostname()})"


@dataclass
class Daemon:
    reconciler: Reconciler
    after_pass: list[Callable[[], None]] = field(default_factory=list)  # also after one that failed
    standby: str | None = None  # who holds the lock instead of us
    error: str | None = None  # why the last pass failed
    passes: int = 0
    pass_seconds: float = 0  # of the last
    actions: Counter[str] = field(default_factory=Counter)
    _wake: threading.Event = field(default_factory=threading.Event)
    _stopping: bool = False
    _failures: int = 0
    _next_poll: float = 0
    _problems: list[str] = field(default_factory=list)

    def wake(self) -> None:
        self._wake.set()

    def stop(self) -> None:
        """The call in flight is finished and recorded first."""
        self._stopping = True
        self._wake.set()

    def run(self) -> None:
        try:
            while not self._stopping:
                self.tick()
        finally:
            self.reconciler.reset()
            self.reconciler.ledger.store.close()

    def tick(self) -> None:
        """One pass, and the sleep after it."""
        reconciler, clock = self.reconciler, self.reconciler.clock
        began, woken = clock.now(), self._wake.is_set()
        self._wake.clear()
        if self._stopping:
            return
        reconciler.emr.scheduler.heartbeat = began
        try:
            self._lead()
            resume_at = self._pass(woken)
            self.standby = None
        except LockTaken as taken:
            if str(taken) != self.standby:
                log.info("standing by", lock=str(taken))
            reconciler.reset()
            self.standby, resume_at = str(taken), clock.now() + min(reconciler.settings.interval, 15)
        except (OtherSource, ForeignLedger) as error:
            if not self.passes:
                raise
            resume_at = self._back_off(error)
        except Exception as error:
            resume_at = self._back_off(error)
        self.pass_seconds = clock.now() - began
        self.actions.update(write.operation for write in reconciler.sender.writes)
        reconciler.sender.writes.clear()
        for listener in self.after_pass:
            listener()
        clock.sleep(max(0, resume_at - clock.now()), self._wake)

    def _lead(self) -> None:
        store = self.reconciler.ledger.store
        if not store.holds_lock():
            self.reconciler.reset()
            store.close()
            store.acquire(holder("a daemon"))
            self._next_poll = 0

    def _pass(self, woken: bool) -> float:
        """Returns when the next one is due. Tasks that are still waiting for quota carry over into it."""
        reconciler, agenda = self.reconciler, self.reconciler.agenda
        now = reconciler.clock.now()
        polling = now >= self._next_poll
        reconciler.begin(fetch=woken or polling)
        self._log_problems(reconciler.desired.problems)
        if polling or reconciler.surveyed_at is None:
            self._next_poll = now + reconciler.settings.interval
            whole = reconciler.settings.full and not self.passes
            choose = agenda.audits_for_one_run if whole else agenda.audits_for_a_daemon
            reconciler.poll(choose(reconciler.snapshot), background=True)
        else:
            reconciler.start_due()
        finished = reconciler.emr.scheduler.run(min(self._next_poll, agenda.next_wake(now)), self._wake)
        self.passes += 1
        if finished or reconciler.surveyed_at:
            if self.error:
                log.info("recovered")
            self.error, self._failures = None, 0
        return min(self._next_poll, agenda.next_wake(now)) if finished else now

    def _back_off(self, error: Exception) -> float:
        self.reconciler.reset()
        self._failures, self._next_poll = self._failures + 1, 0
        pause = min(min(self.reconciler.settings.interval, 5) * 2 ** min(self._failures - 1, 16), LONGEST_BACKOFF)
        if isinstance(error, UserError):
            self.error = str(error)
        else:
            self.error = (
                "another controller wrote to the ledger"
                if isinstance(error, Conflict)
                else f"internal error ({type(error).__name__})"
            )
        log.error(
            "the pass failed", error=self.error, retry_in=pause, exc_info=not isinstance(error, UserError | Conflict)
        )
        return self.reconciler.clock.now() + pause

    def _log_problems(self, problems: list[str]) -> None:
        for problem in (problem for problem in problems if problem not in self._problems):
            log.error("the source has an error", error=problem)
        self._problems = problems
