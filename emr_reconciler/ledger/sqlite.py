"""The ledger of one host: a SQLite file, and a lock file beside it.

Each operation opens the path afresh, so it can reach neither an unlinked file nor pages cached from before
a restore. The rollback journal, unlike WAL, keeps the ledger in one file that a reader needs no right to
write beside.
"""

import errno
import os
import secrets
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import filelock

from emr_reconciler.ledger.store import (
    RESTORE_IT,
    UNKNOWN_HOLDER,
    Conflict,
    LockTaken,
    Stored,
    StoreError,
    held_since,
    unusable,
)

APPLICATION_ID = int.from_bytes(b"EMRr")
SCHEMA_VERSION = 1
BUSY_SECONDS = 30

_SCHEMA = (
    "CREATE TABLE documents (key TEXT PRIMARY KEY, version TEXT NOT NULL, body TEXT NOT NULL)",
    "CREATE TABLE last_write (id INTEGER PRIMARY KEY, version TEXT NOT NULL)",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {SCHEMA_VERSION}",
)
# Made on first use, since a ledger of release 0.1.0 has no such table.
_HISTORY_TABLE = (
    "CREATE TABLE IF NOT EXISTS history (job_flow TEXT, name TEXT, body TEXT, PRIMARY KEY (job_flow, name))"
)
_FULL = "free some disk space"
_UNUSABLE = "check the path, its permissions and the disk, or choose another file with --state"
_SQLITE_ADVICE = {
    sqlite3.SQLITE_BUSY: "close the program that holds it open in a transaction",
    sqlite3.SQLITE_CORRUPT: RESTORE_IT,
    sqlite3.SQLITE_ERROR: RESTORE_IT,
    sqlite3.SQLITE_NOTADB: f"check --state; if this is the ledger, {RESTORE_IT}",
    sqlite3.SQLITE_FULL: _FULL,
}

_FileId = tuple[int, int]


class SqliteStore:
    def __init__(self, path: Path) -> None:
        self.location = str(path)
        # Two names for one file must share one lock.
        self._path = Path(os.path.realpath(path))
        self._lock_path = Path(f"{self._path}.lock")
        # filelock may truncate its own file, so the holder's text lives apart.
        self._holder_path = Path(f"{self._path}.holder")
        self._lock = filelock.FileLock(self._lock_path, mode=0o600, thread_local=False)
        self._lock_id: _FileId | None = None
        self._mutex = threading.RLock()
        # An idle connection keeps the inode from being reused, which makes it the file's identity.
        self._pin: sqlite3.Connection | None = None
        self._pinned_id: _FileId | None = None
        self._documents: dict[str, Stored] = {}
        self._read_at: object = None

    def read_all(self) -> Mapping[str, Stored]:
        with self._mutex, self._explained():
            if not self._exists():
                return {}
            with self._transaction("BEGIN") as db:
                if not self._has_schema(db):
                    return {}
                last_write = db.execute("SELECT version FROM last_write").fetchone()
                state = (last_write, self._path.stat().st_mtime_ns)
                if state != self._read_at:
                    versions = db.execute("SELECT key, version FROM documents").fetchall()
                    self._documents = {key: self._document(db, key, version) for key, version in versions}
                    self._read_at = state
                return dict(self._documents)

    def swap(self, key: str, body: str, expected: str | None) -> str:
        version = secrets.token_hex(16)
        with self._mutex, self._explained():
            if not self._exists():
                if expected is not None:
                    raise Conflict(key)
                self._create()
            with self._transaction("BEGIN IMMEDIATE") as db:
                if not self._has_schema(db):
                    for statement in _SCHEMA:
                        db.execute(statement)
                (current,) = db.execute("SELECT max(version) FROM documents WHERE key = ?", [key]).fetchone()
                if current != expected:
                    raise Conflict(key)
                db.execute("REPLACE INTO documents VALUES (?, ?, ?)", [key, version, body])
                db.execute("REPLACE INTO last_write VALUES (1, ?)", [version])
            if _file_id(self._path) != self._pinned_id:
                raise self._moved()
            return version

    def append_history(self, job_flow: str, name: str, body: str) -> None:
        with self._mutex, self._explained():
            if not self._exists():
                raise self._moved()
            with self._transaction("BEGIN IMMEDIATE") as db:
                db.execute(_HISTORY_TABLE)
                db.execute("INSERT OR IGNORE INTO history VALUES (?, ?, ?)", [job_flow, name, body])

    def read_history(self, job_flow: str, newest: int | None = None) -> dict[str, str]:
        with self._mutex, self._explained():
            if not self._exists():
                return {}
            with self._transaction("BEGIN") as db:
                if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'history'").fetchone():
                    return {}
                query = "SELECT name, body FROM history WHERE job_flow = ? ORDER BY name DESC LIMIT ?"
                return dict(reversed(db.execute(query, [job_flow, newest or -1]).fetchall()))

    def acquire(self, holder: str, is_working: Callable[[], bool] = lambda: True) -> None:
        with self._mutex, self._explained():
            if self.holds_lock():
                return
            self.close()
            self._make_folder()
            try:
                self._lock.acquire(blocking=False)
            except filelock.Timeout:
                raise self._taken() from None
            self._lock_id = _file_id(self._lock_path)
            # The text is optional: a full disk must not keep the lock from us.
            with suppress(OSError):
                self._holder_path.touch(0o600)
                self._holder_path.write_text(held_since(holder, time.time()), encoding="utf-8")

    def holds_lock(self) -> bool:
        """False also once the ledger or its lock file was deleted or replaced, which takes two stats."""
        with self._mutex:
            try:
                return (
                    self._lock.is_locked
                    and _file_id(self._lock_path) == self._lock_id
                    and (self._pin is None or _file_id(self._path) == self._pinned_id)
                )
            except OSError:
                return False

    def close(self) -> None:
        with self._mutex:
            if self._lock.is_locked:
                with suppress(OSError):
                    if _file_id(self._lock_path) == self._lock_id:
                        self._holder_path.unlink()
                self._lock.release(force=True)
            self._unpin()

    def _exists(self) -> bool:
        """Whether the file exists. If it was replaced, the lock's holder gets an error, and readers use the new one."""
        file_id = _file_id(self._path)
        if self._lock.is_locked and not self.holds_lock():
            raise self._moved()
        if file_id != self._pinned_id:
            self._unpin()
        return file_id is not None

    def _make_folder(self) -> None:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)

    def _create(self) -> None:
        self._make_folder()
        # Never open an existing ledger here: closing it would drop SQLite's locks in this whole process.
        with suppress(FileExistsError):
            self._path.touch(0o600, exist_ok=False)

    def _connect(self) -> sqlite3.Connection:
        uri = f"{self._path.as_uri()}?mode=rw"
        return sqlite3.connect(uri, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True)

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sqlite3.Connection]:
        with closing(self._connect()) as db:
            # A commit is the removal of the journal, and only EXTRA syncs the folder after that.
            db.execute("PRAGMA synchronous = EXTRA")
            db.execute(begin)
            if self._pin is None:
                if self._has_schema(db) and db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                    raise self._error("it is damaged", RESTORE_IT)
                self._pinned_id, self._pin = _file_id(self._path), self._connect()
            yield db
            db.execute("COMMIT")

    def _unpin(self) -> None:
        if self._pin is not None:
            self._pin.close()
        self._pin = self._pinned_id = self._read_at = None

    def _has_schema(self, db: sqlite3.Connection) -> bool:
        """False for a blank file, such as a crash before the first commit leaves."""
        application, schema, tables = db.execute(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
            " FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if not (application or schema or tables):
            return False
        if application != APPLICATION_ID:
            raise self._error("it is another program's database", "choose another file with --state")
        if schema > SCHEMA_VERSION:
            cause = f"it has format {schema} and this release reads format {SCHEMA_VERSION}"
            raise self._error(cause, "upgrade emr-reconciler")
        return True

    def _document(self, db: sqlite3.Connection, key: str, version: str) -> Stored:
        known = self._documents.get(key)
        if known and known.version == version:
            return known
        (body,) = db.execute("SELECT CAST(body AS BLOB) FROM documents WHERE key = ?", [key]).fetchone()
        return Stored(body.decode(errors="replace"), version)

    def _taken(self) -> LockTaken:
        with suppress(OSError):
            if text := self._holder_path.read_text(encoding="utf-8", errors="replace"):
                return LockTaken(text, self._holder_path.stat().st_mtime)
        return LockTaken(UNKNOWN_HOLDER)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            primary_code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
            raise self._error(str(error), _SQLITE_ADVICE.get(primary_code, _UNUSABLE)) from error
        except UnicodeDecodeError as error:
            raise self._error("it is damaged", RESTORE_IT) from error
        except OSError as error:
            advice = _FULL if error.errno in (errno.ENOSPC, errno.EDQUOT) else _UNUSABLE
            raise self._error(error.strerror or str(error), advice) from error

    def _moved(self) -> StoreError:
        return self._error("it was deleted or replaced while in use", "run again to use what is there now")

    def _error(self, cause: str, advice: str) -> StoreError:
        return unusable(self.location, cause, advice)


def _file_id(path: Path) -> _FileId | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_dev, status.st_ino
