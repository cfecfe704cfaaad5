"""The files of one commit below one folder, read from Git's objects."""

import io
import os
import posixpath
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import IO, NamedTuple

from emr_reconciler.manifest.job_code import JobFile
from emr_reconciler.sources.content import Content
from emr_reconciler.sources.file_selection import Kind, Unreadable, locate_job_file, refuse_lfs_pointer
from emr_reconciler.sources.git.cache import GitCache
from emr_reconciler.sources.git.process import CommandFailed, local_git
from emr_reconciler.sources.source import SourceError

MAX_LINK_BYTES = 4096

_KINDS = {"040000": Kind.FOLDER, "120000": Kind.LINK, "160000": Kind.SUBMODULE}
_BATCH_HEADER_BYTES = 100


class _Entry(NamedTuple):
    kind: Kind
    object_id: str
    size: int


class CommitVolume:
    """Reuses what `previous` has already read of the objects that both commits hold."""

    def __init__(self, cache: GitCache, commit: str, folder: str, previous: "CommitVolume | None") -> None:
        self._cache = cache
        self._commit = commit
        self._prefix = folder and folder + "/"
        self._entries = cache.reading(commit, self._list)
        if folder and not self._entries:
            raise SourceError(f"commit {commit[:12]} has no folder {folder}; check --path")
        self._children: dict[str, list[tuple[str, Kind]]] = defaultdict(list)
        for path, entry in self._entries.items():
            parent, _, name = path.rpartition("/")
            self._children[parent].append((name, entry.kind))
        self._contents: dict[str, bytes] = {}
        self._job_hashes: dict[str, str] = {}
        if previous:
            held = {entry.object_id for entry in self._entries.values()}
            self._contents = {key: value for key, value in previous._contents.items() if key in held}
            self._job_hashes = {key: value for key, value in previous._job_hashes.items() if key in held}
        self.load(p for p, e in self._entries.items() if e.kind is Kind.LINK and e.size <= MAX_LINK_BYTES)

    def _list(self) -> dict[str, _Entry]:
        scope = [self._prefix] if self._prefix else []
        listing = local_git(self._cache.git_dir, "ls-tree", "-rtlz", self._commit, "--", *scope)
        entries = {}
        for line in os.fsdecode(listing).split("\0")[:-1]:
            details, _, path = line.partition("\t")
            mode, _, object_id, size = details.split()
            if size == "BAD":
                raise CommandFailed(f"the Git cache {self._cache.git_dir} is damaged; delete it")
            if path.startswith(self._prefix) and path != self._prefix:
                entry = _Entry(_KINDS.get(mode, Kind.FILE), object_id, 0 if size == "-" else int(size))
                entries[path.removeprefix(self._prefix)] = entry
        return entries

    def entries(self, folder: str) -> Iterable[tuple[str, Kind]]:
        return self._children.get(folder, ())

    def kind(self, path: str) -> Kind | None:
        entry = self._entries.get(path)
        return entry.kind if entry else None

    def size(self, path: str) -> int:
        return self._entries[path].size

    def read(self, path: str) -> bytes:
        object_id = self._entries[path].object_id
        if object_id not in self._contents:
            self.load([path])
        return self._contents[object_id]

    def link_target(self, path: str) -> str:
        if self.size(path) > MAX_LINK_BYTES:
            raise Unreadable("is a link whose target is too long to be a path")
        return os.fsdecode(self.read(path))

    def links_to_file(self, path: str) -> bool:
        if "\n" in path:
            return False
        request = os.fsencode(f"{self._commit}:{posixpath.join(self._prefix, path)}\n")
        question = ("cat-file", "--batch-check=%(objecttype)", "--follow-symlinks")
        return local_git(self._cache.git_dir, *question, stdin=request) == b"blob\n"

    def load(self, paths: Iterable[str]) -> None:
        """Reads ahead, with one process for all of them."""
        wanted = {entry for path in paths if (entry := self._entries[path]).object_id not in self._contents}
        if wanted:
            self._contents.update(self._cache.reading(self._commit, partial(self._blobs, list(wanted))))

    def _blobs(self, entries: list[_Entry]) -> dict[str, bytes]:
        request = "".join(f"{entry.object_id}\n" for entry in entries).encode()
        limit = sum(entry.size + _BATCH_HEADER_BYTES for entry in entries)
        reply = io.BytesIO(local_git(self._cache.git_dir, "cat-file", "--batch", stdin=request, limit=limit))
        blobs = {}
        for entry in entries:
            if reply.readline() != f"{entry.object_id} blob {entry.size}\n".encode():
                raise CommandFailed(f"the Git cache {self._cache.git_dir} is damaged; delete it")
            blobs[entry.object_id] = reply.read(entry.size)
            reply.read(1)
        return blobs

    def job_file(self, path: str) -> JobFile:
        try:
            entry = self._entries[locate_job_file(self, path)]
            if entry.object_id not in self._job_hashes:
                content = self._job_content(entry)
                refuse_lfs_pointer(content.start)
                self._job_hashes[entry.object_id] = content.sha256
        except Unreadable as cause:
            raise SourceError(f"{path} {cause}") from None
        return JobFile(path, self._job_hashes[entry.object_id], partial(self._job_content, entry))

    def _job_content(self, entry: _Entry, copy: IO[bytes] | None = None) -> Content:
        def read() -> Content:
            content = Content(copy)
            local_git(self._cache.git_dir, "cat-file", "blob", entry.object_id, limit=entry.size, sink=content.add)
            return content

        return self._cache.reading(self._commit, read)
