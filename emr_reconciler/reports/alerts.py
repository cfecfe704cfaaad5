"""Tells people once about each change of state.

What was announced, and what a service has yet to accept, is kept in the ledger's head, so it outlasts a run.
A notice leaves the outbox only after every service took it: a crash can repeat a message, but never lose one.
"""

import json
import re
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field

from emr_reconciler.controller.head_writer import LEDGER_UNUSABLE, describe_failure
from emr_reconciler.controller.pass_result import PassResult
from emr_reconciler.diagnosis.known_causes import explain
from emr_reconciler.digest import digest
from emr_reconciler.ledger.ledger import Ledger
from emr_reconciler.ledger.store import Conflict, StoreError
from emr_reconciler.reports.notify import Notice, Notifier
from emr_reconciler.reports.status import report
from emr_reconciler.sources.source import SourceError
from emr_reconciler.state.findings import TROUBLE, Finding, Kind
from emr_reconciler.state.record import Record

PATIENCE = 120  # how long an error from AWS must last, since most pass by themselves


@dataclass(frozen=True)
class Trouble:
    key: str  # equal for as long as it is the same trouble
    text: str
    patience: float = 0


@dataclass
class Memory:
    announced: dict[str, list[str]] = field(default_factory=dict)  # troubles' keys, by subject
    since: dict[str, float] = field(default_factory=dict)  # of troubles that are being waited out
    outbox: list[Notice] = field(default_factory=list)

    @classmethod
    def decode(cls, stored: dict[str, str]) -> "Memory":
        parts = {name: json.loads(text) for name, text in stored.items()}
        outbox = [Notice(**notice) for notice in parts.get("outbox", ())]
        return cls(parts.get("announced", {}), parts.get("since", {}), outbox)

    def encode(self) -> dict[str, str]:
        return {name: json.dumps(part) for name, part in asdict(self).items() if part}

    def observe(self, subject: str, name: str, troubles: list[Trouble], all_clear: str | None, now: float) -> None:
        """Posts a notice for each change. Without an `all_clear` text, no recovery is announced yet."""
        known = self.announced.get(subject, [])
        if any(trouble.patience for trouble in troubles):
            waited = now - self.since.setdefault(subject, now)
        else:
            waited = 0
            self.since.pop(subject, None)
        ripe = [trouble for trouble in troubles if waited >= trouble.patience]
        if new := [trouble.text for trouble in ripe if trouble.key not in known]:
            others = f" (and {len(new) - 1} more)" if new[1:] else ""
            self._post(Notice(secrets.token_hex(6), subject, name, new[0] + others, trouble=True))
        if ripe:
            self.announced[subject] = sorted({*(trouble.key for trouble in ripe), *(() if all_clear else known)})
        elif known and all_clear and not troubles:
            del self.announced[subject]
            self._post(Notice(secrets.token_hex(6), subject, name, all_clear, trouble=False))

    def _post(self, notice: Notice) -> None:
        """However long a service is down, a subject has one trouble and one recovery waiting at most."""
        kept = [old for old in self.outbox if (old.subject, old.trouble) != (notice.subject, notice.trouble)]
        self.outbox = [*kept, notice]


class Alerts:
    """Used by the loop's thread alone. Only the notifiers wait for the network."""

    def __init__(self, ledger: Ledger, notifiers: Sequence[Notifier], scope: str, lasting: bool) -> None:
        """A `lasting` process, a daemon, keeps its own failures in memory, since the ledger may be their cause."""
        self._ledger = ledger
        self._notifiers = notifiers
        self._scope = scope
        self._lasting = lasting
        self._own = Memory()
        self._ledger_usable = False
        self.undelivered = 0

    def after_pass(self, result: PassResult, failure: Exception | None) -> None:
        now = result.now
        self._ledger_usable = not isinstance(failure, LEDGER_UNUSABLE)
        failing = []
        if failure and not (isinstance(failure, SourceError) and result.source_error):
            failing = [Trouble("failing", f"keeps failing: {describe_failure(failure)}", PATIENCE)]
        own_state = ("pass", "the controller", failing, None if failure else "works again", now)
        if self._lasting:
            self._own.observe(*own_state)
        if shared := self._shared():
            if not (self._lasting and failure):
                shared.observe(*own_state)
            _observe_source(shared, result)
            for record in result.records:
                _observe_job_flow(shared, record, now)
        self._dispatch(self._settle(shared), now)

    def finish(self, now: float) -> None:
        """Before the lock is released: give the notifiers a last moment, and record what they delivered."""
        Notifier.wait_for(self._notifiers)
        if self._dispatch(self._settle(self._shared()), now, last=True):  # what was held back to be bundled
            Notifier.wait_for(self._notifiers)
        self._settle(self._shared())

    def _shared(self) -> Memory | None:
        ledger = self._ledger
        usable = self._ledger_usable and ledger.store.holds_lock()
        return Memory.decode(ledger.head.alerted) if usable and ledger.head else None

    def _settle(self, shared: Memory | None) -> list[Notice]:
        """Removes the notices that were delivered, stores the rest, and returns those that may be sent."""
        for memory in filter(None, (self._own, shared)):
            for notice in memory.outbox:
                notice.taken_by = sorted(
                    {*notice.taken_by, *(each.id for each in self._notifiers if each.took(notice))}
                )
            memory.outbox = [each for each in memory.outbox if any(c.id not in each.taken_by for c in self._notifiers)]
        owed = list(self._own.outbox)
        # What cannot be stored is not sent, or the next pass would find it new and send it again.
        if shared:
            with suppress(StoreError, Conflict):
                self._ledger.update_head(alerted=shared.encode())
                owed += shared.outbox
        self.undelivered = len(owed)
        return owed

    def _dispatch(self, owed: list[Notice], now: float, last: bool = False) -> bool:
        """Returns whether any notifier began a delivery."""
        set_out = False
        for notifier in self._notifiers:
            set_out |= notifier.offer(
                [notice for notice in owed if notifier.id not in notice.taken_by], self._scope, now, last
            )
        return set_out


def _observe_source(memory: Memory, result: PassResult) -> None:
    # Git's messages quote how long a connection was tried for, and an edit elsewhere moves a line's number.
    troubles = [Trouble(digest(re.sub(r"\b\d+\b", "", text)), text) for text in result.source_problems]
    all_clear = "has no errors any more" if result.source_is_read_in_time else None
    memory.observe("source", "the source", troubles, all_clear, result.now)


def _observe_job_flow(memory: Memory, record: Record, now: float) -> None:
    flow = report(record)
    subject = f"jobflows/{record.id}"
    troubles = [_trouble(finding) for finding in flow.findings if finding.kind in TROUBLE]
    # Neither a new attempt nor a manifest that cannot be read is a recovery.
    retrying = flow.under_way and any(key.startswith(f"{Kind.FAILED}:") for key in memory.announced.get(subject, ()))
    state = "removed" if flow.sync == "removed" else f"{flow.health}, {flow.sync}"
    all_clear = None if retrying or flow.sync == "unknown" else f"recovered ({state})"
    memory.observe(subject, flow.name, troubles, all_clear, now)


def _trouble(finding: Finding) -> Trouble:
    if finding.kind is Kind.ERROR:
        return Trouble("error", f"error: {finding.text}", PATIENCE)
    cause = explain(finding.message) if finding.kind is Kind.FAILED else None
    text = ": ".join(filter(None, [finding.kind, cause.title if cause else "", finding.text]))
    return Trouble(f"{finding.kind}:{finding.occurrence or digest(finding.code, finding.subject)}", text)
