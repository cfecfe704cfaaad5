"""Wakes the loop when a directory source changes. The timer still covers whatever is missed here."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import structlog
from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

from emr_reconciler.sources.directory import DirectorySource
from emr_reconciler.sources.file_selection import IGNORE_FILE, is_manifest_name
from emr_reconciler.sources.source import Source

QUIET_SECONDS = 0.1
MAX_DELAY_SECONDS = 1.0

# Opening and closing are left out: our own reads cause them.
_REARRANGEMENTS: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileDeletedEvent,
    events.FileMovedEvent,
    events.DirCreatedEvent,
    events.DirDeletedEvent,
    events.DirMovedEvent,
    events.EventsLostEvent,
]
# A change of mode or owner can make a file readable.
_EDITS: list[type[events.FileSystemEvent]] = [events.FileModifiedEvent, events.FileAttribEvent, events.DirAttribEvent]

log = structlog.get_logger()


@contextmanager
def watch(source: Source, wake: Callable[[], None]) -> Iterator[None]:
    """Calls `wake`, from another thread, after each burst of changes."""
    if not isinstance(source, DirectorySource):
        yield
        return
    watcher = _Watcher(source, wake)
    watcher.arm()
    thread = threading.Thread(target=watcher.run, name="source-watch", daemon=True)
    thread.start()
    try:
        yield
    finally:
        watcher.stop()
        thread.join()
        watcher.disarm()


def _anchors(root: Path) -> set[Path]:
    """The paths that change what `root` holds if they are replaced: itself, and each link on the way to it."""
    named = [root, *(parent for parent in root.parents if os.path.islink(parent))]  # noqa: PTH114
    anchors = {Path(os.path.realpath(root))}
    anchors.update(Path(os.path.realpath(path.parent), path.name) for path in named)
    # Where a parent is gone as well, wait for its return.
    return {next(p for p in (anchor, *anchor.parents) if os.path.lexists(p.parent)) for anchor in anchors}


class _Watcher(events.FileSystemEventHandler):
    def __init__(self, source: DirectorySource, wake: Callable[[], None]) -> None:
        self._source = source
        self._wake = wake
        self._observer: BaseObserver | None = None
        self._root = source.root
        self._anchors: set[Path] = set()
        self._changed = threading.Event()
        self._stale = threading.Event()
        self._stopped = threading.Event()

    def arm(self) -> None:
        self.disarm()
        self._root = Path(os.path.realpath(self._source.root))
        self._anchors = _anchors(self._source.root)
        watches = [(parent, False) for parent in {anchor.parent for anchor in self._anchors} - {self._root}]
        try:
            self._observer = Observer()
            self._observer.start()
            # The parents come first, so a root that is missing just now is seen when it returns.
            for folder, is_root in (*watches, (self._root, True)):
                wanted = _REARRANGEMENTS + _EDITS if is_root else _REARRANGEMENTS
                with suppress(FileNotFoundError, NotADirectoryError):
                    self._observer.schedule(self, str(folder), recursive=is_root, event_filter=wanted)
        except OSError as error:
            log.warning(
                "cannot watch the source, so edits wait for the timer; on Linux, raise the fs.inotify limits",
                source=self._source.label,
                cause=str(error),
            )

    def disarm(self) -> None:
        if self._observer:
            self._observer.stop()
            self._observer.join()
            self._observer = None

    def stop(self) -> None:
        self._stopped.set()
        self._changed.set()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        for path in (Path(os.fsdecode(name)) for name in (event.src_path, event.dest_path) if name):
            if path in self._anchors or isinstance(event, events.EventsLostEvent):
                self._stale.set()
            elif not path.is_relative_to(self._root) or ".git" in path.relative_to(self._root).parts:
                continue
            elif event.is_directory:
                # inotify follows inodes, and knows nothing of a folder that was moved in.
                self._stale.set()
            elif not self._matters(path):
                continue
            self._changed.set()

    def _matters(self, path: Path) -> bool:
        """A ledger or log kept in the source must not make each pass cause the next."""
        return (
            (is_manifest_name(path.name) and not path.name.startswith("."))
            or path.name == IGNORE_FILE
            or path.name in self._source.consulted_names
            or os.path.islink(path)  # noqa: PTH114 (Path.is_symlink raises when denied)
        )

    def run(self) -> None:
        while not self._stopped.is_set():
            self._changed.wait()
            deadline = time.monotonic() + MAX_DELAY_SECONDS
            while self._changed.is_set() and time.monotonic() < deadline:
                self._changed.clear()
                if self._stopped.wait(QUIET_SECONDS):
                    return
            # Before waking: the fetch that follows sees whatever happened while no watch was set.
            if self._stale.is_set():
                self._stale.clear()
                self.arm()
            self._wake()
