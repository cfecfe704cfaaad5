"""The threads that do the loop's waiting. They make calls and hand back results, and never plan or touch a record."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from enum import Enum, auto
from typing import TypeVar

from emr_reconciler.deadlines import Scope

T = TypeVar("T")


class Lane(Enum):
    """Each kind of work has threads of its own, so that no kind can crowd out another."""

    EMR_READS = auto()
    EMR_WRITES = auto()
    LOOK_UPS = auto()  # of secrets, and of job code in the staging bucket
    UPLOADS = auto()
    SOURCE = auto()


# Writes have far more threads than the scheduler ever uses, so that no request queues once its intent is stored.
THREADS = {Lane.EMR_READS: 32, Lane.EMR_WRITES: 256, Lane.LOOK_UPS: 16, Lane.UPLOADS: 8, Lane.SOURCE: 4}


class Workers:
    def __init__(self) -> None:
        self._scope = Scope()
        self._pools: dict[Lane, ThreadPoolExecutor] = {}

    def submit(self, lane: Lane, call: Callable[[], T]) -> Future[T]:
        if lane not in self._pools:
            self._pools[lane] = ThreadPoolExecutor(THREADS[lane], lane.name.lower(), self._scope.enter)
        return self._pools[lane].submit(call)

    def wait(self, seconds: float, answered: threading.Event, interrupt: threading.Event | None = None) -> None:
        """Waits for a call to be answered. It uses real time, since a simulated clock would run ahead of the calls."""
        # A thread cannot wait for two events, so the caller gets to look at the interrupt every few milliseconds.
        answered.wait(min(seconds, 0.02 if interrupt else threading.TIMEOUT_MAX))

    def abandon(self) -> None:
        """Cut off all that is under way, without waiting. More work may be submitted afterwards."""
        for pool in self._pools.values():
            pool.shutdown(wait=False, cancel_futures=True)
        self._scope.abandon()
        self._scope = Scope()
        self._pools = {}
