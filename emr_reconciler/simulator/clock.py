"""Where the simulator's time comes from, and how long things take in it."""

import threading
import time
from dataclasses import astuple, dataclass
from typing import Protocol


class Clock(Protocol):
    def now(self) -> float: ...


class RealClock:
    def now(self) -> float:
        return time.time()


class ManualClock:
    """Stands still until told to move."""

    def __init__(self, start: float = 1_800_000_000.0) -> None:
        self._now = start
        self._lock = threading.Lock()

    def now(self) -> float:
        return self._now

    monotonic = wall = now  # so that it can stand in for the controller's clock too

    def advance(self, seconds: float) -> None:
        if seconds < 0:
            raise ValueError(f"time only moves forward, not by {seconds} seconds")
        with self._lock:
            self._now += seconds

    def sleep(self, seconds: float, wake: threading.Event | None = None) -> None:
        """Stands in for a real, interruptible sleep: the time passes at once, so `wake` cannot cut in."""
        self.advance(max(seconds, 0))


@dataclass(frozen=True)
class Timings:
    """Seconds spent in each state."""

    starting: float = 240
    bootstrapping: float = 60
    step: float = 60
    terminating: float = 90
    resizing: float = 120
    reconfiguring: float = 60

    def scaled(self, factor: float) -> "Timings":
        return Timings(*(seconds * factor for seconds in astuple(self)))
