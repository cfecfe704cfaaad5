"""Shares the quota among tasks, so that a wait on one operation or call never holds up another.

A task is a generator. It yields the operation that it is about to call, and is resumed when the quota allows. It hands
the call itself to a worker thread and yields the Future. It may also yield seconds to pause. All tasks run in one
thread, so nothing changes between two yields.
"""

import heapq
import math
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Any, TypeAlias, TypeVar

from emr_reconciler.aws.pacing import Pacer
from emr_reconciler.clock import Clock
from emr_reconciler.workers import Workers

T = TypeVar("T")

MAX_WRITES = 32  # on the wire at once, however large the quota

_READS = ("Describe", "List", "Get")
_READY = ("", False)


class Outcome(Future[T]):
    """A future that another task completes, and not a worker."""


@dataclass(frozen=True)
class AwaitWrite:
    """Yielded for a write. Whatever happens meanwhile, the task is resumed once more, to store EMR's answer."""

    future: Future[Any]


@dataclass(frozen=True)
class AwaitUntil:
    """The task is resumed when the future is done, or at this monotonic time if that comes first."""

    future: Future[Any]
    deadline: float


Task: TypeAlias = Generator[str | float | Future[Any] | AwaitWrite | AwaitUntil, None, T]


def result_of(future: Future[T]) -> Task[T]:
    yield future
    return future.result()


@dataclass(eq=False)
class Job:
    priority: int
    order: int
    task: Task[None]
    background: bool
    resume_at: float = 0.0
    done: bool = False
    writing: bool = False

    def __lt__(self, other: "Job") -> bool:
        return (self.priority, self.order) < (other.priority, other.order)


class Scheduler:
    def __init__(self, pacer: Pacer, clock: Clock) -> None:
        self._pacer, self._clock, self._order = pacer, clock, count()
        self.workers = Workers()
        self._queues: dict[tuple[str, bool], list[Job]] = defaultdict(list)
        self._paused: list[Job] = []
        self._calling: dict[Job, Future[Any]] = {}
        self._running: Job | None = None
        self._writes = 0
        self._answered: deque[tuple[Job, Future[Any]]] = deque()  # filled by the workers
        self._has_answer = threading.Event()

    def spawn(self, task: Task[None], priority: int = 0, background: bool = False) -> Job:
        """A lower priority goes first. Background reads get a third of the quota, until the task writes."""
        job = Job(priority, next(self._order), task, background)
        heapq.heappush(self._queues[_READY], job)
        return job

    def cancel(self, job: Job) -> None:
        assert not job.writing
        self._calling.pop(job, None)
        job.done = True
        job.task.close()

    def cancel_all(self) -> None:
        """Waits for the writes that are on the wire, each of which has a deadline, and stores their answers."""
        self._cancel_all_but_writers()
        while self._writes:
            with suppress(Exception):  # if an answer cannot be stored, its intent is still in the ledger
                if not self._resume_one_answered():
                    self.workers.wait(math.inf, self._has_answer)
            self._cancel_all_but_writers()

    def run(
        self,
        until: float = math.inf,
        interrupt: threading.Event | None = None,
        done: Callable[[], bool] = lambda: False,
    ) -> bool:
        """Whether every task finished before the monotonic time `until`, the interrupt, or `done` coming true."""
        while not (done() or (interrupt and interrupt.is_set())):
            if self._resume_one_answered():
                continue
            now = self._clock.monotonic()
            key, wait = self._next(now)
            if wait == math.inf and not self._calling:
                return True
            if now >= until:
                break
            if key is not None:
                job = heapq.heappop(self._queues[key])
                if key != _READY:
                    self._pacer.take(*key)
                self._resume(job)
            elif any(not isinstance(future, Outcome) for future in self._calling.values()):
                self.workers.wait(min(wait, until - now), self._has_answer, interrupt)
            else:
                self._clock.sleep(min(wait, until - now), interrupt)
        return False

    def side_by_side(self, tasks: Iterable[Task[T]]) -> Task[list[T]]:
        """For use within a task, whose priority they share. The first one's error, if any, is raised in it."""
        parent = self._running
        assert parent

        def collect(task: Task[T], outcome: Future[T]) -> Task[None]:
            try:
                outcome.set_result((yield from task))
            except Exception as error:
                outcome.set_exception(error)

        outcomes: list[Future[T]] = []
        for task in tasks:
            outcomes.append(Outcome())
            self.spawn(collect(task, outcomes[-1]), parent.priority, parent.background)
        results = []
        for outcome in outcomes:
            results.append((yield from result_of(outcome)))
        return results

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
            self.workers.abandon()
        return [results[index] for index in sorted(results)]

    def _resume_one_answered(self) -> bool:
        self._has_answer.clear()
        if not self._answered:
            return False
        job, future = self._answered.popleft()
        if self._calling.get(job) is future:  # or else it was cancelled meanwhile, or has stopped waiting
            del self._calling[job]
            if job in self._paused:
                self._paused.remove(job)
            self._resume(job)
        return True

    def _cancel_all_but_writers(self) -> None:
        for job in [*self._paused, *self._calling, *(job for queue in self._queues.values() for job in queue)]:
            if not job.writing:
                self.cancel(job)
        self._paused.clear()
        self._queues.clear()

    def _next(self, now: float) -> tuple[tuple[str, bool] | None, float]:
        """The queue whose head can go now, or else how long to wait."""
        for job in (job for job in self._paused if job.resume_at <= now):
            self._calling.pop(job, None)
            heapq.heappush(self._queues[_READY], job)
        self._paused = [job for job in self._paused if job.resume_at > now and not job.done]
        waits = {}
        for key, queue in self._queues.items():
            while queue and queue[0].done:
                heapq.heappop(queue)
            if queue and key == _READY:
                waits[key] = 0.0
            elif queue and (self._writes < MAX_WRITES or key[0].startswith(_READS)):
                waits[key] = self._pacer.delay(*key, now)
        if ready := [key for key, wait in waits.items() if not wait]:
            return min(ready, key=lambda key: self._queues[key][0]), 0.0
        return None, min([*waits.values(), *(job.resume_at - now for job in self._paused)], default=math.inf)

    def _resume(self, job: Job) -> None:
        self._running = job
        self._writes -= job.writing
        job.writing = False
        job.done = True  # unless it yields again
        wanted = next(job.task, None)
        job.done = wanted is None
        if isinstance(wanted, str):
            job.background &= wanted.startswith(_READS)
            heapq.heappush(self._queues[wanted, job.background], job)
        elif isinstance(wanted, AwaitWrite):
            job.writing = True
            self._writes += 1
            self._await(job, wanted.future)
        elif isinstance(wanted, AwaitUntil):
            job.resume_at = wanted.deadline
            self._paused.append(job)
            self._await(job, wanted.future)
        elif isinstance(wanted, Future):
            self._await(job, wanted)
        elif wanted is not None:
            job.resume_at = self._clock.monotonic() + wanted
            self._paused.append(job)

    def _await(self, job: Job, future: Future[Any]) -> None:
        def on_answer(_: object) -> None:
            self._answered.append((job, future))
            self._has_answer.set()

        self._calling[job] = future
        future.add_done_callback(on_answer)
