"""Shares the quota among tasks, so that a wait on one operation never holds up another.

A task is a generator. It yields the operation that it is about to call, or seconds to pause, and is resumed
when that call may go. There is one thread, so nothing changes between two yields.
"""

import heapq
import math
import threading
from collections import defaultdict
from collections.abc import Generator, Iterable
from dataclasses import dataclass, field
from itertools import count
from typing import TypeAlias, TypeVar

from emr_reconciler.aws.pacing import Pacer
from emr_reconciler.clock import Clock

T = TypeVar("T")
Task: TypeAlias = Generator[str | float, None, T]

_READS = ("Describe", "List", "Get")
_READY = ("", False)


@dataclass(order=True)
class Job:
    priority: int
    order: int
    task: Task[None] = field(compare=False)
    background: bool = field(compare=False)
    resume_at: float = field(default=0.0, compare=False)
    done: bool = field(default=False, compare=False)

    def cancel(self) -> None:
        self.done = True
        self.task.close()


class Scheduler:
    def __init__(self, pacer: Pacer, clock: Clock) -> None:
        self._pacer, self._clock, self._order = pacer, clock, count()
        self._queues: dict[tuple[str, bool], list[Job]] = defaultdict(list)
        self._paused: list[Job] = []
        self.heartbeat = clock.now()

    def spawn(self, task: Task[None], priority: int = 0, background: bool = False) -> Job:
        """A lower priority goes first. Background reads get a third of the quota, until the task writes."""
        job = Job(priority, next(self._order), task, background)
        heapq.heappush(self._queues[_READY], job)
        return job

    def cancel_all(self) -> None:
        for job in [*self._paused, *(job for queue in self._queues.values() for job in queue)]:
            job.cancel()
        self._paused.clear()
        self._queues.clear()

    def run(self, until: float = math.inf, interrupt: threading.Event | None = None) -> bool:
        """Whether every task finished, rather than time running out or the interrupt being set."""
        while not (interrupt and interrupt.is_set()):
            self.heartbeat = now = self._clock.now()
            key, wait = self._next(now)
            if wait == math.inf or now >= until:
                return wait == math.inf
            if key is None:
                self._clock.sleep(min(wait, until - now), interrupt)
            else:
                self._resume(key)
        return False

    def gather(self, tasks: Iterable[Task[T]]) -> list[T]:
        """Run the tasks side by side, for a command that has nothing else to do."""
        results: dict[int, T] = {}

        def collect(index: int, task: Task[T]) -> Task[None]:
            results[index] = yield from task

        for index, task in enumerate(tasks):
            self.spawn(collect(index, task))
        try:
            self.run()
        finally:
            self.cancel_all()
        return [results[index] for index in sorted(results)]

    def _next(self, now: float) -> tuple[tuple[str, bool] | None, float]:
        """The queue whose head can go now, or else how long to wait."""
        for job in (job for job in self._paused if job.resume_at <= now):
            heapq.heappush(self._queues[_READY], job)
        self._paused = [job for job in self._paused if job.resume_at > now and not job.done]
        waits = {}
        for key, queue in self._queues.items():
            while queue and queue[0].done:
                heapq.heappop(queue)
            if queue:
                waits[key] = 0.0 if key == _READY else self._pacer.delay(*key, now)
        if ready := [key for key, wait in waits.items() if not wait]:
            return min(ready, key=lambda key: self._queues[key][0]), 0.0
        return None, min([*waits.values(), *(job.resume_at - now for job in self._paused)], default=math.inf)

    def _resume(self, key: tuple[str, bool]) -> None:
        job = heapq.heappop(self._queues[key])
        if key != _READY:
            self._pacer.take(*key)
        job.done = True  # unless it yields again
        wanted = next(job.task, None)
        job.done = wanted is None
        if isinstance(wanted, str):
            job.background &= wanted.startswith(_READS)
            heapq.heappush(self._queues[wanted, job.background], job)
        elif wanted is not None:
            job.resume_at = self._clock.now() + wanted
            self._paused.append(job)
