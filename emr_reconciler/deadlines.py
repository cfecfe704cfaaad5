"""Deadlines for blocking calls.

A socket's timeout starts again with every byte, so it cannot stop a reply that trickles in. Here the call runs in a
thread of its own, and the caller stops waiting at the deadline. Python cannot kill a thread, so whatever blocks in it
registers a way to be cut off: a socket is shut down, a child process is killed.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")


class Abandoned(Exception):
    """Nobody waits for this call any more: its deadline has passed, or the process is stopping."""


class Scope:
    """Calls that are abandoned together."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._cut_offs: list[Callable[[], None]] = []
        self.abandoned = False

    def enter(self) -> None:
        """Puts this thread's later calls in this scope."""
        _current.set(self)

    def abandon(self) -> None:
        with self._lock:
            self.abandoned = True
            for cut_off in self._cut_offs:
                cut_off()
            self._cut_offs.clear()

    def add(self, cut_off: Callable[[], None]) -> None:
        with self._lock:
            if self.abandoned:
                cut_off()
                raise Abandoned
            self._cut_offs.append(cut_off)

    def remove(self, cut_off: Callable[[], None]) -> None:
        with self._lock:
            if not self.abandoned:
                self._cut_offs.remove(cut_off)


_current: ContextVar[Scope | None] = ContextVar("scope", default=None)


def current_scope() -> Scope:
    """This thread's scope. If it has none, a new one that nobody will abandon."""
    return _current.get() or Scope()


@contextmanager
def if_abandoned(cut_off: Callable[[], None]) -> Iterator[None]:
    """Has `cut_off` called, from another thread, if this thread's work is abandoned during the block."""
    scope = current_scope()
    scope.add(cut_off)
    try:
        yield
    finally:
        scope.remove(cut_off)


def within(seconds: float, call: Callable[[], T]) -> T:
    """Returns the call's result, or raises Abandoned at the deadline.

    A later result is never used, since a reply that was cut off can still parse.
    """
    scope = Scope()
    ended = threading.Event()
    outcome: Future[T] = Future()

    def run() -> None:
        scope.enter()
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)
        ended.set()

    try:
        with if_abandoned(ended.set):
            threading.Thread(target=run, name="call", daemon=True).start()
            ended.wait(seconds)
    finally:
        if not (in_time := outcome.done()):
            scope.abandon()
    if not in_time:
        raise Abandoned
    return outcome.result()
