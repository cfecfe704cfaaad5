"""What a ledger needs from storage: small documents, replaced by compare-and-swap; a history log; and a lock.

Safety rests on the swap. The lock only saves work, since a paused process can outlive it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Protocol

from emr_reconciler.errors import UserError

UNKNOWN_HOLDER = "another process"
RESTORE_IT = "restore it from a backup; or move all of it away, and `reconcile` offers to rebuild it from EMR"


class StoreError(UserError):
    """The store is unreachable, full or corrupt. A write that raised this may still have landed."""


class Conflict(Exception):
    """Someone else replaced the document first."""


class LockTaken(Exception):
    """Its text says who holds the lock, and since when."""

    def __init__(self, holder: str, since: float = 0) -> None:
        super().__init__(holder)
        self.since = since  # 0 if that is not known


@dataclass(frozen=True)
class Stored:
    body: str
    version: str


class Store(Protocol):
    location: str

    def read_all(self) -> Mapping[str, Stored]:
        """Every document as it is now, damaged or not. Creates nothing, and fetches only what changed."""

    def swap(self, key: str, body: str, expected: str | None) -> str:
        """Durably replace version `expected` (None: no such document) and return the new version."""

    def append_history(self, job_flow: str, name: str, body: str) -> None:
        """Durably add a batch. A name always has the same body, so adding it twice does no harm."""

    def read_history(self, job_flow: str, newest: int | None = None) -> dict[str, str]:
        """The bodies of all batches, or of that many of the last, in the order of their names."""

    def acquire(self, holder: str, is_working: Callable[[], bool] = ...) -> None:
        """Take the lock or raise LockTaken. A lock that can expire is renewed only while `is_working`."""

    def holds_lock(self) -> bool:
        """Whether the lock is still ours. Cheap enough to ask before every write."""

    def close(self) -> None:
        """Release the lock, if held, and all resources. The store may be used again afterwards."""


def unusable(location: str, cause: str, advice: str) -> StoreError:
    return StoreError(f"cannot use the ledger {location}: {' '.join(cause.split())}; {advice}")


def held_since(holder: str, instant: float) -> str:
    return f"{holder}, since {datetime.fromtimestamp(instant, UTC):%Y-%m-%d %H:%M:%S} UTC"
