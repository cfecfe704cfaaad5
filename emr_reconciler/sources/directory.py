"""A folder, or one manifest in it, as a source.

Others write to it while we read. A fetch notes the links and folders that it relied on, and starts
over if they moved.
"""

import hashlib
import os
import posixpath
import stat
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from emr_reconciler.manifest.job_code import JobFile
from emr_reconciler.sources.content import BLOCK_BYTES, Content
from emr_reconciler.sources.file_selection import (
    Kind,
    Selection,
    Unreadable,
    is_manifest_name,
    locate_job_file,
    problem_at,
    refuse_lfs_pointer,
    size_refusal,
)
from emr_reconciler.sources.source import MAX_JOB_FILE_BYTES, MAX_MANIFEST_BYTES, SourceError, Tree

ATTEMPTS = 6
# Timestamps are coarse (2 s at worst): a file this young can change again and keep its stamp.
RACY_NANOSECONDS = 2_000_000_000

_KINDS = {stat.S_IFREG: Kind.FILE, stat.S_IFDIR: Kind.FOLDER, stat.S_IFLNK: Kind.LINK}


class _Stamp(NamedTuple):
    mode: int
    device: int
    inode: int
    size: int
    modified: int
    changed: int

    @classmethod
    def of(cls, status: os.stat_result) -> "_Stamp":
        return cls(status.st_mode, status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


class _Reading(NamedTuple):
    stamp: _Stamp | None  # None when an equal stamp would not prove equal content
    sha256: str
    content: bytes  # all of a manifest, and the start of anything larger


def _refusal(error: OSError) -> Unreadable:
    return Unreadable(f"cannot be read ({error.strerror})")


def _stamp(path: str) -> _Stamp:
    try:
        return _Stamp.of(os.lstat(path))
    except OSError as error:
        raise _refusal(error) from None


def _read(path: str, stamp: _Stamp, limit: int, copy: IO[bytes] | None = None) -> _Reading:
    """Reads the file, and starts again if it changed during the read."""
    for _ in range(ATTEMPTS):
        if not stat.S_ISREG(stamp.mode):
            raise Unreadable("is not a regular file")
        if stamp.size > limit:
            raise size_refusal(limit)
        started = time.time_ns()
        try:
            # These flags keep the open safe if a link or a FIFO has replaced the file since we looked.
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            try:
                content = Content(copy)
                while content.size < stamp.size and (block := os.read(descriptor, min(stamp.size, BLOCK_BYTES))):
                    content.add(block)
                after = _Stamp.of(os.fstat(descriptor))
            finally:
                os.close(descriptor)
        except OSError as error:
            raise _refusal(error) from None
        if after == stamp and content.size == stamp.size:
            settled = started - stamp.changed > RACY_NANOSECONDS
            return _Reading(stamp if settled else None, content.sha256, content.start)
        stamp = after
    raise Unreadable("keeps changing while it is read")


class _Folder:
    """One look at the root. Each link is read once, so that all paths through it agree."""

    def __init__(self, root: Path, consulted_names: set[str]) -> None:
        self._root = root
        self._consulted_names = consulted_names
        self.prefix = posixpath.join(os.path.realpath(root), "")
        self.file_stamps: dict[str, _Stamp] = {}
        self._folder_stamps: dict[str, _Stamp] = {}
        self._links: dict[str, str] = {}

    def entries(self, folder: str) -> Iterator[tuple[str, Kind]]:
        self._folder_stamps.setdefault(folder, _stamp(self.prefix + folder))
        try:
            with os.scandir(self.prefix + folder) as entries:
                for entry in entries:
                    if entry.is_symlink():
                        yield entry.name, Kind.LINK
                    elif entry.is_file():
                        yield entry.name, Kind.FILE
                    else:
                        yield entry.name, Kind.FOLDER if entry.is_dir() else Kind.SPECIAL
        except OSError as error:
            raise _refusal(error) from None

    def kind(self, path: str) -> Kind | None:
        self._consulted_names.add(posixpath.basename(path))
        if path in self._links:
            return Kind.LINK
        try:
            return _KINDS.get(stat.S_IFMT(os.lstat(self.prefix + path).st_mode), Kind.SPECIAL)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise _refusal(error) from None

    def size(self, path: str) -> int:
        stamp = self.file_stamps[path] = _stamp(self.prefix + path)
        return stamp.size

    def read(self, path: str) -> bytes:
        return _read(self.prefix + path, _stamp(self.prefix + path), MAX_MANIFEST_BYTES).content

    def link_target(self, path: str) -> str:
        if path not in self._links:
            self._links[path] = self._read_link(path)
        target = self._links[path]
        if target.startswith("/"):
            return os.path.relpath(os.path.realpath(target), posixpath.dirname(self.prefix + path))
        return target

    def links_to_file(self, path: str) -> bool:
        return os.path.isfile(self.prefix + path)  # noqa: PTH113 (Path.is_file raises when denied)

    def _read_link(self, path: str) -> str:
        try:
            return os.readlink(self.prefix + path)  # noqa: PTH115 (a Path costs more than the call)
        except OSError as error:
            raise _refusal(error) from None

    def was_swapped(self) -> bool:
        try:
            return (
                self.prefix != posixpath.join(os.path.realpath(self._root), "")
                or any(_stamp(self.prefix + at).inode != was.inode for at, was in self._folder_stamps.items())
                or any(self._read_link(path) != target for path, target in self._links.items())
            )
        except Unreadable:
            return True

    def was_rearranged(self) -> bool:
        try:
            return any(_stamp(self.prefix + at) != was for at, was in self._folder_stamps.items())
        except Unreadable:
            return True


class DirectorySource:
    prune_after: float = 120
    signed = False

    def __init__(self, path: Path) -> None:
        self.label = str(path)
        # Links stay unresolved: git-sync points the same path at a new folder for each commit.
        absolute = Path(os.path.normpath(path.absolute()))
        self._identity = str(absolute)
        self._only = absolute.name if is_manifest_name(absolute.name) and not path.is_dir() else None
        self.root = absolute.parent if self._only else absolute
        self.consulted_names: set[str] = set()  # of links, their targets and job files, for the watch
        self._manifests: dict[str, _Reading] = {}
        self._job_hashes: dict[str, tuple[_Stamp | None, str]] = {}

    def fetch(self) -> Tree:
        previous: Tree | None = None
        for attempt in range(ATTEMPTS):
            folder = _Folder(self.root, self.consulted_names)
            try:
                tree = self._scan(folder)
            except SourceError as error:
                if attempt == ATTEMPTS - 1 or not folder.was_swapped():
                    raise SourceError(f"{self.label}: {error}") from None
                continue
            if folder.was_swapped():
                continue
            if not tree.problems and not folder.was_rearranged():
                return tree
            # A file that moved during the scan can be missed, or look unreadable. Two scans must agree.
            if previous and (previous.files.keys(), previous.problems) == (tree.files.keys(), tree.problems):
                return tree
            previous = tree
        raise SourceError(f"{self.label} keeps changing while it is read; try again once it is quiet")

    def fetch_revision(self, revision: str) -> Tree:
        raise SourceError(f"{self.label} keeps no history")

    def job_file(self, revision: str, path: str) -> JobFile:
        return self._job_file(_Folder(self.root, self.consulted_names), path)

    def may_be(self, identity: str) -> bool:
        return identity == self._identity

    def precedes(self, revision: str, other: str) -> bool:
        return False

    def _scan(self, folder: _Folder) -> Tree:
        selection = Selection(folder, self._only)
        readings: dict[str, _Reading] = {}
        for path, real in sorted(selection.files.items()):
            known = self._manifests.get(path)
            stamp = folder.file_stamps[real]
            if known and known.stamp == stamp:
                readings[path] = known
                continue
            try:
                reading = _read(folder.prefix + real, stamp, MAX_MANIFEST_BYTES)
            except Unreadable as cause:
                selection.problems.append(problem_at(path, cause))
                continue
            if known and known.sha256 == reading.sha256:
                reading = reading._replace(content=known.content)
            readings[path] = reading
        self._manifests = readings
        problems = tuple(sorted(selection.problems))
        summary = [f"{path}\0{reading.sha256}" for path, reading in readings.items()]
        summary += map(str, problems)
        return Tree(
            identity=self._identity,
            revision=hashlib.sha256(os.fsencode("\0".join(summary))).hexdigest()[:12],
            files={path: reading.content for path, reading in readings.items()},
            problems=problems,
            job_file=partial(self._job_file, folder),
        )

    def _job_file(self, folder: _Folder, path: str) -> JobFile:
        try:
            real = locate_job_file(folder, path)
            stamp, sha256 = self._job_hashes.get(path, (None, ""))
            if stamp != folder.file_stamps[real]:
                stamp, sha256, content = _read(folder.prefix + real, folder.file_stamps[real], MAX_JOB_FILE_BYTES)
                refuse_lfs_pointer(content)
                self._job_hashes[path] = stamp, sha256
        except Unreadable as cause:
            raise SourceError(f"{path} {cause}") from None
        return JobFile(path, sha256, partial(self._copy_job_file, path, sha256))

    def _copy_job_file(self, path: str, sha256: str, copy: IO[bytes]) -> None:
        # A fresh look: after a swap the old folder is gone, but the new one may hold the same file.
        folder = _Folder(self.root, self.consulted_names)
        try:
            real = locate_job_file(folder, path)
            reading = _read(folder.prefix + real, folder.file_stamps[real], MAX_JOB_FILE_BYTES, copy)
        except Unreadable as cause:
            raise SourceError(f"{path} {cause}") from None
        if reading.sha256 != sha256:
            raise SourceError(f"{path} changed after it was planned; the next pass takes the new content")
