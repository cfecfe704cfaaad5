"""The loop around the pass. Events only wake it, and no outage ends it."""

import os
import socket
import threading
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
STUCK_AFTER = 900  # Git alone may take ten minutes over a transfer


def holder(role: str) -> str:
    return f"{role} (pid {os.getpid()} on {socket.gethostname()})"


def describe_failure(error: Exception) -> str:
    """The text of an unforeseen error could hold anything, so only its type is shown."""
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, Conflict):
        return "another controller wrote to the ledger"
    return f"internal error ({type(error).__name__})"


@dataclass
class Daemon:
    reconciler: Reconciler
    after_pass: list[Callable[[], None]] = field(default_factory=list)  # also after one that failed
    before_release: list[Callable[[], None]] = field(default_factory=list)  # of the lock, on the way out
    standby: str | None = None  # who holds the lock instead of us
    failure: Exception | None = None  # why the last pass failed
    ready: bool = False  # it has once read the ledger and led or stood by
    passes: int = 0
    pass_seconds: float = 0  # of the last
    _wake: threading.Event = field(default_factory=threading.Event)
    _stopping: bool = False
    _failures: int = 0
    _next_poll: float = 0
    _resume_at: float = 0
    _problems: list[str] = field(default_factory=list)

    @property
    def error(self) -> str | None:
        failure = self.failure  # read once: other threads ask too
        return describe_failure(failure) if failure else None

    @property
    def stuck_for(self) -> float | None:
        """An outage is not being stuck: the loop goes round, and a restart would mend nothing."""
        still = self.reconciler.clock.now() - max(self.reconciler.emr.scheduler.heartbeat, self._resume_at)
        return still if still > STUCK_AFTER else None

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
            for listener in self.before_release:
                listener()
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
        reconciler.emr.scheduler.heartbeat = self._resume_at = began
        try:
            resume_at = self._lead_or_stand_by(woken)
        except (OtherSource, ForeignLedger) as error:
            if not self.passes:
                raise
            resume_at = self._back_off(error)
        except Exception as error:
            resume_at = self._back_off(error)
        self.pass_seconds, self.ready = clock.now() - began, self.ready or not self.failure
        for listener in self.after_pass:
            listener()
        if self.failure and reconciler.desired.snapshot is None:  # another replica may be able to work
            reconciler.ledger.store.close()
        reconciler.sender.writes.clear()
        self._resume_at = resume_at
        clock.sleep(max(0, resume_at - clock.now()), self._wake)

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
        self._recover()
        return reconciler.clock.now() + min(reconciler.settings.interval, 15)

    def _lead(self) -> None:
        store = self.reconciler.ledger.store
        if not store.holds_lock():
            self.reconciler.reset()
            store.close()
            store.acquire(holder("a daemon"))
            self._next_poll = 0
        self.standby = None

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
            self._recover()
        return min(self._next_poll, agenda.next_wake(now)) if finished else now

    def _recover(self) -> None:
        if self.failure:
            log.info("recovered")
        self.failure, self._failures = None, 0

    def _back_off(self, error: Exception) -> float:
        self.reconciler.reset()
        self.failure, self._failures, self._next_poll = error, self._failures + 1, 0
        pause = min(min(self.reconciler.settings.interval, 5) * 2 ** min(self._failures - 1, 16), LONGEST_BACKOFF)
        log.error(
            "the pass failed", error=self.error, retry_in=pause, exc_info=not isinstance(error, UserError | Conflict)
        )
        return self.reconciler.clock.now() + pause

    def _log_problems(self, problems: list[str]) -> None:
        for problem in (problem for problem in problems if problem not in self._problems):
            log.error("the source has an error", error=problem)
        self._problems = problems
