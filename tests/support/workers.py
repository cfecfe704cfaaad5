"""Worker threads that a test can repeat: calls overlap as they do in threads, but always in the same order."""

import math
from concurrent.futures import Future
from unittest import mock

from emr_reconciler.aws import scheduler
from emr_reconciler.workers import Lane


class WorkersInStep:
    """A write leaves at once. Other calls are made, oldest first, only when the loop has nothing else to do.

    `delays` gives the simulated seconds that each lane's calls take, or under "fetch" the source's fetches
    alone. It may change meanwhile.
    """

    def __init__(self, clock, delays):
        self._clock, self._delays, self._queue = clock, delays, []

    def submit(self, lane, call):
        future = Future()
        if lane is Lane.EMR_WRITES:
            result = Future()
            _carry_out(call, result)
            call = result.result
        is_fetch = getattr(call, "func", call).__qualname__.startswith("Fetcher.")
        self._queue.append(("fetch" if is_fetch else lane, self._clock.monotonic(), call, future))
        return future

    def wait(self, seconds, answered, interrupt=None):
        entry = min(self._queue, key=self._ready_in)
        if (ready_in := self._ready_in(entry)) > 0:
            assert min(seconds, ready_in) < math.inf, "the loop would wait for ever"
            self._clock.sleep(min(seconds, ready_in))
        else:
            self._queue.remove(entry)
            _carry_out(*entry[2:])

    def abandon(self):
        self._queue.clear()

    def _ready_in(self, entry):
        lane, submitted_at, *_ = entry
        return max(0, submitted_at + self._delays.get(lane, 0) - self._clock.monotonic())


def _carry_out(call, future):
    try:
        future.set_result(call())
    except Exception as error:
        future.set_exception(error)


def in_step(clock, delays=None):
    """For the schedulers that are made within this block."""
    return mock.patch.object(scheduler, "Workers", lambda: WorkersInStep(clock, {} if delays is None else delays))
