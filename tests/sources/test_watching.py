import errno
import shutil
import threading
import time
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path

import pytest
from structlog.testing import capture_logs
from watchdog.events import EventsLostEvent
from watchdog.observers.api import BaseObserver

from emr_reconciler.sources import watcher
from emr_reconciler.sources.location import open_source
from tests.support.git import Repo, write_files


@pytest.fixture(autouse=True)
def short_delays(monkeypatch):
    monkeypatch.setattr(watcher, "QUIET_SECONDS", 0.03)
    monkeypatch.setattr(watcher, "MAX_DELAY_SECONDS", 0.2)


@contextmanager
def watched(root):
    """Yields a check that some wake's fetch comes to find these files."""
    source, woken = open_source(str(root)), threading.Event()
    source.fetch()

    def wakes_with(files):
        while True:
            assert woken.wait(10)
            woken.clear()
            if root.exists() and source.fetch().files == files:
                break
        while woken.wait(0.1):  # the rest of this burst must not pass for the next one
            woken.clear()

    with watcher.watch(source, woken.set):
        yield wakes_with


def test_survives_saving_by_rename_and_folders_moved_in(tmp_path):
    root = tmp_path / "jobs"
    write_files(tmp_path, {"jobs/a.yaml": "", "new/b.yaml": "1"})
    with watched(root) as wakes_with:
        for text in (b"1", b"2"):
            write_files(root, {".tmp": text})
            (root / ".tmp").replace(root / "a.yaml")
            wakes_with({"a.yaml": text})
        (tmp_path / "new").rename(root / "new")
        wakes_with({"a.yaml": b"2", "new/b.yaml": b"1"})
        write_files(root, {"new/b.yaml": "2"})
        wakes_with({"a.yaml": b"2", "new/b.yaml": b"2"})


def test_survives_the_root_being_replaced(tmp_path):
    root = tmp_path / "jobs"
    write_files(root, {"a.yaml": ""})
    with watched(root) as wakes_with:
        shutil.rmtree(root)
        time.sleep(0.15)
        for text in (b"1", b"2"):
            write_files(root, {"a.yaml": text})
            wakes_with({"a.yaml": text})


@pytest.mark.parametrize("root", [".", "..data/jobs", "jobs"], ids=["ConfigMap", "git-sync", "root link"])
def test_survives_a_swapped_link(tmp_path, root):
    write_files(tmp_path, {"..1/jobs/a.yaml": "1", "..2/jobs/a.yaml": "2", "..data": Path("..1")})
    link, target = ("jobs", "..2/jobs") if root == "jobs" else ("..data", "..2")
    write_files(tmp_path, {"jobs": Path("..1/jobs")} if root == "jobs" else {"a.yaml": Path("..data/jobs/a.yaml")})
    with watched(tmp_path / root) as wakes_with:
        (tmp_path / "..next").symlink_to(target)
        (tmp_path / "..next").replace(tmp_path / link)
        wakes_with({"a.yaml": b"2"})
        write_files(tmp_path, {"..2/jobs/a.yaml": "3"})
        wakes_with({"a.yaml": b"3"})


def test_wakes_for_job_files_but_not_reads_git_or_logs(tmp_path):
    root = tmp_path / "jobs"
    write_files(root, {"a.yaml": "", "job.py": "", ".git/HEAD": ""})
    source, woken = open_source(str(root)), threading.Event()
    threads = set(threading.enumerate())
    with watcher.watch(source, woken.set):
        source.fetch().job_file("job.py").read()
        write_files(root, {".git/new/a.json": "", "state.db": "", ".a.yaml.swp": "", "../b.yaml": ""})
        assert not woken.wait(0.3)
        write_files(root, {"job.py": "edited"})
        assert woken.wait(10)
    assert set(threading.enumerate()) <= threads


@pytest.mark.parametrize("name", ["team/a.yaml", "team"])
def test_wakes_when_permissions_change(tmp_path, name):
    write_files(tmp_path, {"team/a.yaml": ""})
    woken = threading.Event()
    with watcher.watch(open_source(str(tmp_path)), woken.set):
        (tmp_path / name).chmod(0o700)
        assert woken.wait(10)


@pytest.mark.parametrize("folder", ["jobs", "."])
def test_wakes_when_the_kernel_has_dropped_events(tmp_path, monkeypatch, folder):
    write_files(tmp_path, {"jobs/a.yaml": ""})
    observer, woken = watcher.Observer(), threading.Event()
    monkeypatch.setattr(watcher, "Observer", partial(next, chain([observer], iter(watcher.Observer, None))))
    with watcher.watch(open_source(str(tmp_path / "jobs")), woken.set):
        [emitter] = (each for each in observer.emitters if Path(each.watch.path) == tmp_path / folder)
        emitter.queue_event(EventsLostEvent(emitter.watch.path, is_directory=True))
        assert woken.wait(10)


def test_wakes_though_events_never_stop(tmp_path, monkeypatch):
    monkeypatch.setattr(watcher, "QUIET_SECONDS", 0.15)
    woken = threading.Event()
    with watcher.watch(open_source(str(tmp_path)), woken.set):
        for count in range(2000):
            write_files(tmp_path, {"a.yaml": str(count)})
            if woken.wait(0.005):
                break
        assert woken.is_set()


def test_exhausted_inotify_is_logged(tmp_path, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(errno.ENOSPC, "inotify watch limit reached")

    monkeypatch.setattr(BaseObserver, "schedule", refuse)
    with capture_logs() as logs, watcher.watch(open_source(str(tmp_path)), lambda: None):
        (entry,) = logs
    assert "watch limit" in entry["cause"]


def test_git_is_not_watched(tmp_path):
    threads = set(threading.enumerate())
    with watcher.watch(open_source(Repo(tmp_path).url), lambda: None):
        assert set(threading.enumerate()) <= threads
