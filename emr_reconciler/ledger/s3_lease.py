"""A lock that outlives its holder by a minute at most: one document, rewritten while the holder is working.

No two clocks are ever compared. The holder measures from just before it sent its last write. A rival takes the longer
of two ages: the one that the storage service reports, and how long it has itself seen the same version.
"""

import json
import math
import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from emr_reconciler.clock import Clock
from emr_reconciler.ledger.store import UNKNOWN_HOLDER, Conflict, LockTaken, Stored, StoreError, held_since

LEASE_SECONDS = 60
RENEW_SECONDS = 20.0  # leaves time for one renewal to fail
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
        self._trusted_until = -math.inf
        self._watched = ("", 0.0)
        self._stop = threading.Event()
        self._renewer: threading.Thread | None = None

    def acquire(self, holder: str, is_working: Callable[[], bool]) -> None:
        if self.held():
            return
        self._stop_renewing()
        current = self._objects.fetch(_NAME)
        if current and not self._is_free(current):
            raise _taken(current)
        now = self._clock.now()
        self._claim = json.dumps({"holder": held_since(holder, now), "since": now, "token": self._token})
        self._version = current.stored.version if current else None
        try:
            self._extend()
        except Conflict:
            raise _taken(self._objects.fetch(_NAME)) from None
        self._stop.clear()
        self._renewer = threading.Thread(target=self._keep_renewing, args=(is_working,), name="lease", daemon=True)
        self._renewer.start()

    def held(self) -> bool:
        return self._clock.monotonic() < self._trusted_until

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
        self._renewer = None
        self._trusted_until = -math.inf

    def _keep_renewing(self, is_working: Callable[[], bool]) -> None:
        # Waits in real time: sleeping on a simulated clock from here would move it for everyone.
        with suppress(Conflict):
            while not self._stop.wait(RENEW_SECONDS):
                with suppress(StoreError):
                    if is_working():
                        self._extend()

    def _extend(self) -> None:
        trusted_until = self._clock.monotonic() + TRUSTED_SECONDS
        try:
            self._write(self._claim)
        except Conflict:
            self._claim = ""
            self._trusted_until = -math.inf
            raise
        self._trusted_until = trusted_until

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
            self._watched = (current.stored.version, self._clock.monotonic())
        return max(current.age, self._clock.monotonic() - self._watched[1]) >= LEASE_SECONDS


def _taken(current: Fetched | None) -> LockTaken:
    with suppress(ValueError, LookupError, TypeError):
        if current:
            claim = json.loads(current.stored.body)
            return LockTaken(str(claim["holder"]), float(claim.get("since", 0)))
    return LockTaken(UNKNOWN_HOLDER)
