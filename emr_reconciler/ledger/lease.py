"""A lock that outlives its holder by a minute at most: one document, rewritten while the holder lives.

No two clocks are ever compared. The holder counts from before it sent its last write. A rival takes the age
that the storage service reports by its own clock, so one look is enough, or how long it has itself watched
the same version.
"""

import json
import secrets
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from emr_reconciler.clock import Clock
from emr_reconciler.ledger.store import UNKNOWN_HOLDER, Conflict, LockTaken, Stored, StoreError, held_since

LEASE_SECONDS = 60
RENEW_SECONDS = 15.0
# The holder gives up early, since S3 tells time in whole seconds and its servers differ a little.
TRUSTED_SECONDS = LEASE_SECONDS - 5

_NAME = "lease.json"
_RELEASED = "{}"


@dataclass(frozen=True)
class Fetched:
    stored: Stored
    age: float
    """Seconds since it was written, by the storage service's clock."""


class Objects(Protocol):
    def fetch(self, name: str) -> Fetched | None: ...

    def replace(self, name: str, body: str, expected: str | None) -> str: ...


class Lease:
    def __init__(self, objects: Objects, clock: Clock) -> None:
        self._objects = objects
        self._clock = clock
        self._token = secrets.token_hex(16)
        self._claim = ""
        self._version: str | None = None
        self._deadlines: tuple[float, float] | None = None
        self._watched = ("", 0.0)
        self._stop = threading.Event()
        self._renewer: threading.Thread | None = None

    def acquire(self, holder: str) -> None:
        if self.held():
            return
        self._stop_renewing()
        current = self._objects.fetch(_NAME)
        if current and not self._is_free(current):
            raise LockTaken(_holder_of(current))
        self._claim = json.dumps({"holder": held_since(holder, self._clock.now()), "token": self._token})
        self._version = current.stored.version if current else None
        try:
            self._extend()
        except Conflict:
            raise LockTaken(_holder_of(self._objects.fetch(_NAME))) from None
        self._stop.clear()
        self._renewer = threading.Thread(target=self._keep_renewing, name="lease", daemon=True)
        self._renewer.start()

    def held(self) -> bool:
        # The wall clock can be set back, and the monotonic one stands still while the host sleeps.
        deadlines = self._deadlines
        return deadlines is not None and self._clock.now() < deadlines[0] and time.monotonic() < deadlines[1]

    def release(self) -> None:
        """If the service is out of reach, the lease is left to expire."""
        self._stop_renewing()
        if self._claim:
            with suppress(Conflict, StoreError):
                self._write(_RELEASED)
        self._claim = ""

    def _stop_renewing(self) -> None:
        self._stop.set()
        if self._renewer:
            self._renewer.join()
        self._renewer = self._deadlines = None

    def _keep_renewing(self) -> None:
        # Waits in real time: sleeping on a simulated clock from here would move it for everyone.
        with suppress(Conflict):
            while not self._stop.wait(RENEW_SECONDS):
                with suppress(StoreError):
                    self._extend()

    def _extend(self) -> None:
        deadlines = (self._clock.now() + TRUSTED_SECONDS, time.monotonic() + TRUSTED_SECONDS)
        try:
            self._write(self._claim)
        except Conflict:
            self._claim, self._deadlines = "", None
            raise
        self._deadlines = deadlines

    def _write(self, body: str) -> None:
        try:
            self._version = self._objects.replace(_NAME, body, self._version)
        except Conflict:
            # An earlier write of ours may have landed though it seemed to fail.
            current = self._objects.fetch(_NAME)
            if current is None or self._token not in current.stored.body:
                raise
            self._version = self._objects.replace(_NAME, body, current.stored.version)

    def _is_free(self, current: Fetched) -> bool:
        if current.stored.body == _RELEASED or self._token in current.stored.body:
            return True
        if self._watched[0] != current.stored.version:
            self._watched = (current.stored.version, self._clock.now())
        return max(current.age, self._clock.now() - self._watched[1]) >= LEASE_SECONDS


def _holder_of(current: Fetched | None) -> str:
    with suppress(ValueError, LookupError, TypeError):
        if current:
            return str(json.loads(current.stored.body)["holder"])
    return UNKNOWN_HOLDER
