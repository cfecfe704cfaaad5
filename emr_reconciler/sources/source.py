"""What every source hands over: the files of one revision, as bytes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

from emr_reconciler.errors import UserError
from emr_reconciler.manifest.job_code import JobFile
from emr_reconciler.manifest.problems import Problem

MAX_MANIFEST_BYTES = 1 << 20
MAX_MANIFEST_FILES = 50_000
MAX_SOURCE_BYTES = 128 << 20
MAX_JOB_FILE_BYTES = 256 << 20


class SourceError(UserError):
    """The source, or a file in it, cannot be read."""


class NoSuchPath(SourceError):
    """The source names nothing on this disk. It may be mistyped, or on a volume that is not mounted."""


class UnverifiedCommit(SourceError):
    """The commit is not signed by an allowed key."""


@dataclass(frozen=True)
class Tree:
    identity: str  # what a ledger is bound to; holds no credentials
    revision: str
    files: Mapping[str, bytes]  # the manifest files, by relative POSIX path
    problems: tuple[Problem, ...]  # manifest files or folders that could not be read
    job_file: Callable[[str], JobFile]  # any file by relative path, ignored or not; raises SourceError


class Source(Protocol):
    label: str  # for messages; holds no credentials
    prune_after: float  # how long a manifest must be gone before that is believed
    signed: bool  # only what an allowed key has signed may be applied

    def fetch(self) -> Tree:
        """The newest revision, whole, or SourceError."""

    def fetch_revision(self, revision: str) -> Tree:
        """An earlier revision from this machine's own copy, verified like any other, or SourceError."""

    def job_file(self, revision: str, path: str) -> JobFile:
        """That revision's file from this machine's own copy or, where no history is kept, the present one."""

    def may_be(self, identity: str) -> bool:
        """Whether a fetch could give a Tree with this identity, as far as can be told without one."""

    def precedes(self, revision: str, other: str) -> bool:
        """Whether `revision` is known to be older than `other`. SourceError if we could not ask."""
