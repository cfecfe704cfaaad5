"""Simulated time, and what every cluster shares.

Nothing runs in the background. Each transition is a timer in one queue, and whoever looks first fires
those that are due, in order and each at its own instant. So history does not depend on how often
anyone looks.
"""

import heapq
import itertools
import random
import string
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from emr_reconciler.simulator.clock import Clock, Timings
from emr_reconciler.simulator.faults import Outcomes

ACCOUNT_ID = "123456789012"
DEFAULT_REGION = "us-east-1"


@dataclass(slots=True)
class Timer:
    action: Callable[[], None] | None = None
    at: float = 0

    def cancel(self) -> None:
        self.action = None


class Caller(NamedTuple):
    """The conditions under which a request is served."""

    region: str = DEFAULT_REGION
    list_lag: float = 0
    describe_lag: float = 0
    max_active_clusters: int | None = None


class Change(NamedTuple):
    """When something was created or modified, and by whom."""

    at: float
    by: Caller


class World:
    def __init__(self, clock: Clock, timings: Timings) -> None:
        self.timings = timings
        self.outcomes = Outcomes()
        self.now = clock.now()
        self.caller = Caller()
        self.lock = threading.RLock()
        self._clock = clock
        self._random = random.Random(0)
        self._timers: list[tuple[float, int, Timer]] = []
        self._order = itertools.count()

    def new_id(self, prefix: str) -> str:
        return f"{prefix}-{''.join(self._random.choices(string.digits + string.ascii_uppercase, k=13))}"

    def after(self, seconds: float, action: Callable[[], None]) -> Timer:
        timer = Timer(action, self.now + max(seconds, 0))
        heapq.heappush(self._timers, (timer.at, next(self._order), timer))
        return timer

    @contextmanager
    def current(self) -> Iterator[None]:
        """Holds the world still, at the clock's present."""
        with self.lock:
            present = max(self._clock.now(), self.now)
            while self._timers and self._timers[0][0] <= present:
                self.now, _, timer = heapq.heappop(self._timers)
                action = timer.action
                timer.action = None
                if action:
                    action()
            self.now = present
            yield

    def change(self) -> Change:
        return Change(self.now, self.caller)

    # Raising a lag hides nothing that was already visible; lowering it reveals at once.
    def is_listed(self, change: Change) -> bool:
        return self.now >= change.at + min(change.by.list_lag, self.caller.list_lag)

    def is_described(self, change: Change) -> bool:
        return self.now >= change.at + min(change.by.describe_lag, self.caller.describe_lag)
