"""Which files of a source are manifests, and where its links may lead.

A manifest that goes missing reads as a removal, so whatever could hide one is a Problem.
"""

import posixpath
import re
from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import Protocol

from emr_reconciler.manifest.problems import Problem
from emr_reconciler.sources.source import (
    MAX_JOB_FILE_BYTES,
    MAX_MANIFEST_BYTES,
    MAX_MANIFEST_FILES,
    MAX_SOURCE_BYTES,
    SourceError,
)

IGNORE_FILE = ".emrignore"
MAX_LINK_HOPS = 40
# A few links to folders, each holding two links to the next, unfold into billions of paths.
MAX_ENTRIES_BEHIND_LINKS = 100_000


class Kind(Enum):
    FILE = auto()
    FOLDER = auto()
    LINK = auto()
    SUBMODULE = auto()
    SPECIAL = auto()


class Unreadable(Exception):
    """Its text completes a sentence that starts with a path."""


class Volume(Protocol):
    """Raw storage. Paths are relative to the root (""), and pass through no link. Raises Unreadable."""

    def entries(self, folder: str) -> Iterable[tuple[str, Kind]]: ...

    def kind(self, path: str) -> Kind | None: ...

    def size(self, path: str) -> int: ...

    def read(self, path: str) -> bytes: ...

    def link_target(self, path: str) -> str: ...

    def links_to_file(self, path: str) -> bool:
        """Whether the link ends at a plain file, be it outside the source."""


def is_manifest_name(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml", ".json"))


def size_refusal(limit: int) -> Unreadable:
    return Unreadable(f"is larger than the limit of {limit >> 20} MiB")


def problem_at(path: str, cause: Unreadable) -> Problem:
    return Problem(path, 1, 1, f"{cause}; mend it, or list it in {IGNORE_FILE}")


def resolve(volume: Volume, path: str, folder: str = "") -> tuple[str, Kind]:
    """Follows links as the kernel would, starting in `folder`, but never out of the source."""
    pending = path.split("/")[::-1]
    real = folder
    kind = Kind.FOLDER
    hops = 0
    while pending:
        name = pending.pop()
        if kind is Kind.SUBMODULE:
            raise Unreadable("lies in a Git submodule, which is not fetched")
        if name in ("", "."):
            continue
        if name == "..":
            if not real:
                raise Unreadable("leads outside the source")
            real = posixpath.dirname(real)
            kind = Kind.FOLDER
            continue
        if name.lower() == ".git":
            raise Unreadable("leads into .git, which is not part of the source")
        child = posixpath.join(real, name)
        found = volume.kind(child)
        if found is None:
            raise Unreadable("is a link to something that does not exist" if hops else "does not exist")
        if found is not Kind.LINK:
            real = child
            kind = found
            continue
        hops += 1
        if hops > MAX_LINK_HOPS:
            raise Unreadable("is a link that loops")
        target = volume.link_target(child)
        if target.startswith("/"):
            raise Unreadable("leads outside the source")
        pending += target.split("/")[::-1]
    return real, kind


def _checked_size(volume: Volume, real: str, kind: Kind, limit: int) -> int:
    if kind is Kind.SUBMODULE:
        raise Unreadable("is a Git submodule, which is not fetched")
    if kind is not Kind.FILE:
        raise Unreadable("is not a regular file")
    size = volume.size(real)
    if size > limit:
        raise size_refusal(limit)
    return size


def locate_job_file(volume: Volume, path: str) -> str:
    if path.startswith("/") or "\0" in path:
        raise Unreadable("is not a path relative to the source's root")
    real, kind = resolve(volume, path)
    _checked_size(volume, real, kind, MAX_JOB_FILE_BYTES)
    return real


def refuse_lfs_pointer(content: bytes) -> None:
    if content.startswith(b"version https://git-lfs.github.com/spec/"):
        raise Unreadable("is a Git LFS pointer, not the file itself; commit it without LFS or put it on S3")


def _pinned_to_one_entry(line: str) -> str:
    """Git matches each entry alone, but pathspec lets a pattern match inside folders, and so gets `!` wrong.

    So paths and patterns both end in a marker. It is a hidden name, which no path that we judge holds.
    """
    line = re.sub(r"(?<![\\ ]) +$", "", line)
    negation = "!" if line.startswith("!") else ""
    pattern = line.removeprefix(negation).removesuffix("/")
    if not pattern or line.startswith("#"):
        return ""
    if "/" not in pattern:
        pattern = "**/" + pattern
    if pattern.endswith("/**"):
        pattern += "/*"
    return negation + pattern + ("/.folder" if line.endswith("/") else "/.f*")


def _ignore_rules(volume: Volume) -> Callable[[str], bool]:
    """Tells whether a path is ignored. A folder's path ends in a slash."""
    try:
        if volume.kind(IGNORE_FILE) is None:
            return lambda path: False
        real, kind = resolve(volume, IGNORE_FILE)
        _checked_size(volume, real, kind, MAX_MANIFEST_BYTES)
        lines = volume.read(real).decode("utf-8-sig").splitlines()
        from pathspec import GitIgnoreSpec

        spec = GitIgnoreSpec.from_lines(map(_pinned_to_one_entry, lines))
        return lambda path: spec.match_file(path + (".folder" if path.endswith("/") else "/.file"))
    except Unreadable as cause:
        raise SourceError(f"{IGNORE_FILE} {cause}; mend or remove it") from None
    except UnicodeDecodeError:
        raise SourceError(f"{IGNORE_FILE} is not UTF-8 text; save it as UTF-8") from None
    except (ValueError, re.error):
        raise SourceError(f"{IGNORE_FILE} has an invalid pattern; check its backslashes and brackets") from None


class Selection:
    """The manifests of a volume, or just the one named `only`. None of them is read here."""

    def __init__(self, volume: Volume, only: str | None = None) -> None:
        self.files: dict[str, str] = {}  # the path that users see -> the path with links resolved
        self.problems: list[Problem] = []
        self._volume = volume
        self._bytes = 0
        if only is None:
            self._walk(_ignore_rules(volume))
            return
        try:
            self._add(only, *resolve(volume, only))
        except Unreadable as cause:
            raise SourceError(f"{only} {cause}") from None

    def _walk(self, ignored: Callable[[str], bool]) -> None:
        behind_links = 0
        # Each folder's path as users see it, and the real folders that led to it, itself last.
        pending: list[tuple[str, tuple[str, ...]]] = [("", ("",))]
        while pending:
            prefix, trail = pending.pop()
            real_prefix = trail[-1] and trail[-1] + "/"
            entries = self._entries(prefix, trail[-1])
            if prefix != real_prefix:
                behind_links += len(entries)
                if behind_links > MAX_ENTRIES_BEHIND_LINKS:
                    raise SourceError(
                        f"links to folders lead to more than {MAX_ENTRIES_BEHIND_LINKS:,} entries; "
                        f"list them in {IGNORE_FILE}"
                    )
            for name, kind in entries:
                if name.startswith("."):
                    continue
                path = prefix + name
                real = real_prefix + name
                try:
                    if kind is Kind.LINK:
                        real, kind = resolve(self._volume, name, trail[-1])
                    if kind is Kind.FOLDER:
                        if real in trail:
                            raise Unreadable("is a link that loops")
                        if not ignored(path + "/"):
                            pending.append((path + "/", (*trail, real)))
                    elif (kind is Kind.SUBMODULE or is_manifest_name(name)) and not ignored(path):
                        self._add(path, real, kind)
                except Unreadable as cause:
                    harmless = (
                        (kind not in (Kind.FILE, Kind.SPECIAL) and ignored(path + "/"))
                        or ignored(path)
                        or (kind is Kind.LINK and not is_manifest_name(name) and self._volume.links_to_file(real))
                    )
                    if not harmless:
                        self.problems.append(problem_at(path, cause))

    def _entries(self, prefix: str, real: str) -> list[tuple[str, Kind]]:
        try:
            return list(self._volume.entries(real))
        except Unreadable as cause:
            if not prefix:
                raise SourceError(f"the source's folder {cause}") from None
            self.problems.append(problem_at(prefix[:-1], cause))
            return []

    def _add(self, path: str, real: str, kind: Kind) -> None:
        self._bytes += _checked_size(self._volume, real, kind, MAX_MANIFEST_BYTES)
        self.files[path] = real
        if len(self.files) > MAX_MANIFEST_FILES or self._bytes > MAX_SOURCE_BYTES:
            raise SourceError(
                f"the source is over the limit of {MAX_MANIFEST_FILES:,} manifest files or "
                f"{MAX_SOURCE_BYTES >> 20} MiB; name a narrower folder, or list the rest in {IGNORE_FILE}"
            )
