"""Time as a dependency, so that tests and benchmarks can run weeks in seconds."""

import threading
import time
from typing import Protocol

# Linux's CLOCK_MONOTONIC stands still while the host sleeps, which would keep an expired lease alive.
_MONOTONIC = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
_TOLERANCE = 2  # AWS tells the time in whole seconds, and its servers differ a little


class Clock(Protocol):
    def now(self) -> float:
        """Seconds since the epoch, for slots and for all that is stored."""

    def monotonic(self) -> float:
        """Seconds since some fixed moment, for waits within this process."""

    def wall(self) -> float:
        """The time that this machine shows, right or wrong."""

    def sleep(self, seconds: float, wake: threading.Event | None = None) -> None:
        """Return after `seconds`, or as soon as `wake` is set."""


class SystemClock:
    """Reads the wall clock once and counts on from there, so a jump of that clock moves no slot."""

    def __init__(self) -> None:
        self._epoch_offset = self.wall() - self.monotonic()

    def now(self) -> float:
        return self.monotonic() + self._epoch_offset

    def monotonic(self) -> float:
        return time.clock_gettime(_MONOTONIC)

    def wall(self) -> float:
        return time.time()

    def sleep(self, seconds: float, wake: threading.Event | None = None) -> None:
        (wake or threading.Event()).wait(seconds)

    def check_against(self, aws_time: float, asked_at: float) -> None:
        """Corrects this clock if AWS disagrees with it.

        `aws_time` is from the reply to a request sent at `asked_at`.
        """
        earliest = aws_time - _TOLERANCE
        latest = aws_time + (self.monotonic() - asked_at) + _TOLERANCE
        if earliest <= self.now() <= latest:
            return
        wall = self.wall()
        right_time = wall if earliest <= wall <= latest else aws_time
        self._epoch_offset = right_time - self.monotonic()
