"""A bare copy of one remote, shared by all of the user's processes.

Writers take a lock that dies with its process. Readers take none: they name objects by hash.
"""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import filelock
import platformdirs

from emr_reconciler.sources.git.process import TRANSFER_SECONDS, CommandFailed, local_git, remote_git
from emr_reconciler.sources.git.remote import Remote
from emr_reconciler.sources.source import SourceError

T = TypeVar("T")


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:32]


class GitCache:
    def __init__(self, remote: Remote) -> None:
        self._remote = remote
        self.git_dir = platformdirs.user_cache_path("emr-reconciler") / "git" / _digest(remote.url)

    def list_remote(self, *patterns: str) -> dict[str, str]:
        """Ref name to hash. HEAD's branch is under `HEAD@`, a tag's commit under `name^{}`."""
        # Run outside any repository, so that neither a damaged cache nor the user's own repository affects it.
        listing = remote_git(self._remote, Path(os.devnull), "ls-remote", "--symref", "--", self._remote.url, *patterns)
        refs = {}
        for line in os.fsdecode(listing).splitlines():
            value, _, name = line.partition("\t")
            refs[name + "@" if value.startswith("ref: ") else name] = value.removeprefix("ref: ")
        return refs

    def find(self, revision: str) -> str | None:
        """The full hash of a commit that is already here."""
        try:
            found = local_git(self.git_dir, "rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}")
        except CommandFailed:
            return None
        return found.decode().strip()

    def obtain_ref(self, ref: str, advertised: str) -> str | None:
        """The commit at a remote ref, which may have moved on since it was advertised."""
        if found := self.find(advertised):
            return found
        # Named by digest, since the remote may replace branch `a` with `a/b`.
        local = f"refs/tips/{_digest(ref)}"
        self._fetch_or_rebuild(f"+{ref}:{local}")
        return self.find(local)

    def obtain_commit(self, revision: str) -> str | None:
        """The commit with this full or short hash, or None if the remote does not have it either."""
        if found := self.find(revision):
            return found
        with suppress(CommandFailed), self._writing():
            self._fetch(f"+{revision}:refs/tips/requested")
        if found := self.find(revision):
            return found
        # Short hashes cannot be asked for, and some servers hand out only what they advertise.
        self.list_remote("HEAD")  # raises in an outage, which must not be taken for a damaged cache
        self._fetch_or_rebuild("+refs/heads/*:refs/all/heads/*", "+refs/tags/*:refs/all/tags/*")
        return self.find(revision)

    def reading(self, commit: str, read: Callable[[], T]) -> T:
        """Runs `read`, and once more if the cache had been damaged or deleted."""
        try:
            return read()
        except CommandFailed:
            with self._writing():
                self._discard_if_damaged()
            self.obtain_commit(commit)
            return read()

    def _fetch_or_rebuild(self, *refspecs: str) -> None:
        with self._writing():
            try:
                self._fetch(*refspecs)
            except CommandFailed:
                if not self._discard_if_damaged():
                    raise
                self._fetch(*refspecs)

    def _fetch(self, *refspecs: str) -> None:
        # We hold the lock, so these were left by a git that was killed.
        for pattern in ("*.lock", "refs/**/*.lock", "objects/**/*.lock", "objects/pack/tmp_*"):
            for leftover in list(self.git_dir.glob(pattern)):
                leftover.unlink(missing_ok=True)
        local_git(self.git_dir, "init", "--quiet", "--bare", "--template=")
        remote_git(
            self._remote,
            self.git_dir,
            *("fetch", "--quiet", "--prune", "--no-tags", "--no-recurse-submodules", "--update-shallow"),
            *("--no-write-fetch-head", "--", self._remote.url, *refspecs),
            seconds=TRANSFER_SECONDS,
        )

    def _discard_if_damaged(self) -> bool:
        try:
            local_git(self.git_dir, "fsck", "--no-dangling", "--no-progress")
        except CommandFailed:
            with suppress(FileNotFoundError):
                shutil.rmtree(self.git_dir)
            return True
        return False

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            self.git_dir.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with filelock.FileLock(self.git_dir.with_suffix(".lock"), timeout=TRANSFER_SECONDS):
                yield
        except filelock.Timeout:
            raise SourceError(f"another process keeps {self.git_dir} locked; stop it or try later") from None
        except OSError as error:
            raise SourceError(
                f"cannot write the Git cache {self.git_dir} ({error.strerror}); "
                "point XDG_CACHE_HOME at a writable folder"
            ) from None
