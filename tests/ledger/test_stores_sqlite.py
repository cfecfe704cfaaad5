import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from emr_reconciler.ledger.sqlite import SqliteStore
from emr_reconciler.ledger.store import Conflict, LockTaken, StoreError


@pytest.fixture
def path():
    # Not tmp_path, whose parents an unprivileged user may not enter.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield Path(folder, "state", "ledger.db")


@pytest.fixture
def store(path):
    with closing(SqliteStore(path)) as store:
        yield store


@contextmanager
def unprivileged():
    user = os.geteuid()
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def bodies(store):
    return {key: stored.body for key, stored in store.read_all().items()}


def test_nothing_is_created_before_the_first_write(store, path):
    assert store.read_all() == {}
    with pytest.raises(Conflict):
        store.swap("head", "1", "a version")
    store.close()
    assert not path.parent.exists()


def test_files_are_private(store, path):
    store.acquire("daemon")
    store.swap("head", "1", None)
    assert {file.stat().st_mode & 0o777 for file in path.parent.iterdir()} == {0o600}


def test_a_read_only_ledger_can_be_read_but_not_written(store, path):
    version = store.swap("head", "1", None)
    store.close()
    path.chmod(0o444)
    path.parent.chmod(0o555)
    with unprivileged():
        assert bodies(store) == {"head": "1"}
        with pytest.raises(StoreError, match="permissions"):
            store.swap("head", "2", version)
        with pytest.raises(StoreError, match="permissions"):
            store.acquire("daemon")


def test_a_denied_folder_is_not_an_empty_ledger(store, path):
    store.swap("head", "1", None)
    path.parent.chmod(0)
    with unprivileged(), pytest.raises(StoreError, match="permissions"):
        store.read_all()


def overwrite_a_page(path):
    with path.open("r+b") as file:
        file.seek(4096)
        file.write(b"\xff" * 4096)


@pytest.mark.parametrize(
    ("spoil", "advice"),
    [
        (lambda path: path.write_text("notes\n" * 100), "check --state"),
        (lambda path: os.truncate(path, 6000), "restore it"),
        (overwrite_a_page, "restore it"),
        (lambda path: run_sql(path, "DROP TABLE documents"), "restore it"),
        (lambda path: run_sql(path, "PRAGMA user_version = 2"), "format 2.*upgrade"),
        (lambda path: (path.unlink(), run_sql(path, "CREATE TABLE songs (title)")), "another program"),
    ],
)
def test_an_unusable_file_is_explained_and_left_alone(store, path, spoil, advice):
    store.swap("head", "1", None)
    store.close()
    spoil(path)
    before = path.read_bytes()
    for attempt in (store.read_all, lambda: store.swap("jobflows/a", "1", None)):
        with pytest.raises(StoreError, match=advice) as raised:
            attempt()
        assert "\n" not in str(raised.value)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_full_disk_changes_nothing(store, monkeypatch):
    version = store.swap("head", "1", None)
    connect = sqlite3.connect

    def with_no_room(*args, **kwargs):
        db = connect(*args, **kwargs)
        db.execute("PRAGMA max_page_count = 1")
        return db

    monkeypatch.setattr(sqlite3, "connect", with_no_room)
    with pytest.raises(StoreError, match="free some disk space"):
        store.swap("head", "2" * 100_000, version)
    assert bodies(store) == {"head": "1"}


@pytest.mark.parametrize("restored", [False, True])
def test_a_holder_stops_when_its_file_is_deleted_or_replaced(store, path, tmp_path, restored):
    store.acquire("daemon")
    first = store.swap("head", "1", None)
    backup = shutil.copy(path, tmp_path)
    store.swap("head", "2", first)
    path.unlink()
    if restored:
        shutil.copy(backup, path)
    assert not store.holds_lock()
    for attempt in (store.read_all, lambda: store.swap("jobflows/a", "1", None)):
        with pytest.raises(StoreError, match="deleted or replaced"):
            attempt()
    store.close()
    store.acquire("daemon")
    assert bodies(store) == ({"head": "1"} if restored else {})


def test_a_deleted_lock_file_is_a_lost_lock(store, path):
    store.acquire("first")
    shutil.rmtree(path.parent)
    with closing(SqliteStore(path)) as rival:
        rival.acquire("second")
        assert not store.holds_lock()
        with pytest.raises(LockTaken, match="second"):
            store.acquire("first")


def test_a_version_from_before_a_restore_never_matches(store, path):
    first = store.swap("head", "1", None)
    backup = path.read_bytes()
    lost = store.swap("head", "2", first)
    store.read_all()
    path.write_bytes(backup)
    with closing(SqliteStore(path)) as other:
        other.swap("head", "3", first)
    with pytest.raises(Conflict):
        store.swap("head", "4", lost)
    assert bodies(store) == {"head": "3"}


def test_a_symlink_shares_the_lock(store, path, tmp_path):
    store.acquire("daemon")
    (tmp_path / "link.db").symlink_to(path)
    with pytest.raises(LockTaken, match="daemon"):
        SqliteStore(tmp_path / "link.db").acquire("cron")


KILLED_MID_WRITE = """
import pathlib, sqlite3, sys
from emr_reconciler.ledger.sqlite import SqliteStore
store = SqliteStore(pathlib.Path(sys.argv[1]))
store.acquire("doomed")
store.swap("head", "1", None)
db = sqlite3.connect(sys.argv[1])
db.execute("PRAGMA cache_size = 1")
db.execute("UPDATE documents SET body = ?", ["2" * 1_000_000])
print(flush=True)
input()
"""


def test_a_killed_holder_leaves_its_commits_and_frees_the_lock(store, path):
    command = [sys.executable, "-c", KILLED_MID_WRITE, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        with pytest.raises(LockTaken, match="doomed"):
            store.acquire("next")
        child.kill()
    store.acquire("next")
    assert bodies(store) == {"head": "1"}
