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

from emr_reconciler.aws.rate_limit import RateLimiter
from emr_reconciler.clock import Clock
from emr_reconciler.emr.operations import Operation
from emr_reconciler.workers import Workers

T = TypeVar("T")

MAX_WRITES = 32  # on the wire at once, however large the quota

# A queue of tasks: the operation that they wait to call, and whether they are in the background.
_Queue: TypeAlias = tuple[Operation | None, bool]
_READY: _Queue = (None, False)  # they wait for no quota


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


Task: TypeAlias = Generator[Operation | float | Future[Any] | AwaitWrite | AwaitUntil, None, T]


def result_of(future: Future[T]) -> Task[T]:
    yield future
    return future.result()


@dataclass(eq=False)
class ScheduledTask:
    priority: int
    order: int
    generator: Task[None]
    background: bool
    resume_at: float = 0.0
    done: bool = False
    writing: bool = False

    def __lt__(self, other: "ScheduledTask") -> bool:
        return (self.priority, self.order) < (other.priority, other.order)


class Scheduler:
    def __init__(self, rate_limiter: RateLimiter, clock: Clock) -> None:
        self._rate_limiter = rate_limiter
        self._clock = clock
        self._order = count()
        self.workers = Workers()
        self._queues: dict[_Queue, list[ScheduledTask]] = defaultdict(list)
        self._paused: list[ScheduledTask] = []
        self._calling: dict[ScheduledTask, Future[Any]] = {}
        self._running: ScheduledTask | None = None
        self._writes = 0
        self._answered: deque[tuple[ScheduledTask, Future[Any]]] = deque()  # filled by the workers
        self._has_answer = threading.Event()

    def spawn(self, task: Task[None], priority: int = 0, background: bool = False) -> ScheduledTask:
        """A lower priority goes first. Background reads get a third of the quota, until the task writes."""
        scheduled = ScheduledTask(priority, next(self._order), task, background)
        heapq.heappush(self._queues[_READY], scheduled)
        return scheduled

    def cancel(self, scheduled: ScheduledTask) -> None:
        assert not scheduled.writing
        self._calling.pop(scheduled, None)
        scheduled.done = True
        scheduled.generator.close()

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
                scheduled = heapq.heappop(self._queues[key])
                operation, background = key
                if operation:
                    self._rate_limiter.take(operation, background)
                self._resume(scheduled)
            elif any(not isinstance(future, Outcome) for future in self._calling.values()):
                self.workers.wait(min(wait, until - now), self._has_answer, interrupt)
            else:
                self._clock.sleep(min(wait, until - now), interrupt)
        return False

    def side_by_side(self, tasks: Iterable[Task[T]]) -> Task[list[T]]:
        """Runs tasks at the same time from within a task, at its priority. The first error is raised in that task."""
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
        scheduled, future = self._answered.popleft()
        if self._calling.get(scheduled) is future:  # or else it was cancelled meanwhile, or has stopped waiting
            del self._calling[scheduled]
            if scheduled in self._paused:
                self._paused.remove(scheduled)
            self._resume(scheduled)
        return True

    def _cancel_all_but_writers(self) -> None:
        for scheduled in [
            *self._paused,
            *self._calling,
            *(scheduled for queue in self._queues.values() for scheduled in queue),
        ]:
            if not scheduled.writing:
                self.cancel(scheduled)
        self._paused.clear()
        self._queues.clear()

    def _next(self, now: float) -> tuple[_Queue | None, float]:
        """The queue whose head can go now, or else how long to wait."""
        for scheduled in (scheduled for scheduled in self._paused if scheduled.resume_at <= now):
            self._calling.pop(scheduled, None)
            heapq.heappush(self._queues[_READY], scheduled)
        self._paused = [scheduled for scheduled in self._paused if scheduled.resume_at > now and not scheduled.done]
        waits = {}
        for key, queue in self._queues.items():
            while queue and queue[0].done:
                heapq.heappop(queue)
            if not queue:
                continue
            operation, background = key
            if operation is None:
                waits[key] = 0.0
            elif self._writes < MAX_WRITES or operation.is_read:
                waits[key] = self._rate_limiter.delay(operation, background, now)
        if ready := [key for key, wait in waits.items() if not wait]:
            return min(ready, key=lambda key: self._queues[key][0]), 0.0
        return None, min(
            [*waits.values(), *(scheduled.resume_at - now for scheduled in self._paused)], default=math.inf
        )

    def _resume(self, scheduled: ScheduledTask) -> None:
        self._running = scheduled
        self._writes -= scheduled.writing
        scheduled.writing = False
        scheduled.done = True  # unless it yields again
        wanted = next(scheduled.generator, None)
        scheduled.done = wanted is None
        if isinstance(wanted, Operation):
            scheduled.background &= wanted.is_read
            heapq.heappush(self._queues[wanted, scheduled.background], scheduled)
        elif isinstance(wanted, AwaitWrite):
            scheduled.writing = True
            self._writes += 1
            self._await(scheduled, wanted.future)
        elif isinstance(wanted, AwaitUntil):
            scheduled.resume_at = wanted.deadline
            self._paused.append(scheduled)
            self._await(scheduled, wanted.future)
        elif isinstance(wanted, Future):
            self._await(scheduled, wanted)
        elif wanted is not None:
            scheduled.resume_at = self._clock.monotonic() + wanted
            self._paused.append(scheduled)

    def _await(self, scheduled: ScheduledTask, future: Future[Any]) -> None:
        def on_answer(_: object) -> None:
            self._answered.append((scheduled, future))
            self._has_answer.set()

        self._calling[scheduled] = future
        future.add_done_callback(on_answer)
