"""Causes read from logs, for the page. Logs can be huge, so one is read at a time, behind the requests, and kept."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

from emr_reconciler.clock import Clock
from emr_reconciler.deadlines import Abandoned, within
from emr_reconciler.diagnosis.known_causes import KnownCause
from emr_reconciler.diagnosis.last_failure import Incident
from emr_reconciler.state.record import Record

WAIT_SECONDS = 1.0
READ_SECONDS = 300
# EMR goes on uploading logs for some minutes after a failure.
KEEP_WITHOUT_LOG = 30
KEEP_WITH_LOG = 600


@dataclass(frozen=True)
class Explanation:
    cause: KnownCause | None
    remark: str = ""


class Explanations:
    def __init__(self, read: Callable[[Record, Incident], Explanation], clock: Clock) -> None:
        self._read = read
        self._clock = clock
        self._kept: dict[str, tuple[object, float, Explanation]] = {}  # by job flow: which failure, until when
        self._reading = threading.Lock()

    def get(self, record: Record, failure: Incident, meanwhile: KnownCause | None) -> Explanation:
        """Asked again at each refresh of the page, so a request that finds the reader busy needs no queue."""
        which, until, _ = self._kept.get(record.id, (None, 0, None))
        if (which != _identity(failure) or until <= self._clock.now()) and self._reading.acquire(blocking=False):
            reader = threading.Thread(target=self._refresh, args=(record, failure), daemon=True)
            reader.start()
            reader.join(WAIT_SECONDS)
        kept = self._kept.get(record.id)
        return kept[2] if kept and kept[0] == _identity(failure) else Explanation(meanwhile, "reading the logs…")

    def _refresh(self, record: Record, failure: Incident) -> None:
        found = Explanation(None, "reading the logs failed; the controller's own log says why")
        try:
            found = within(READ_SECONDS, lambda: self._read(record, failure))
        except Abandoned:
            found = Explanation(None, f"the logs could not be read in time; `logs {record.id}` has no such limit")
        finally:
            keep = KEEP_WITH_LOG if found.cause and found.cause.address else KEEP_WITHOUT_LOG
            self._kept[record.id] = _identity(failure), self._clock.now() + keep, found
            self._reading.release()


def _identity(failure: Incident) -> object:
    return failure.cluster_id, failure.step, failure.at
