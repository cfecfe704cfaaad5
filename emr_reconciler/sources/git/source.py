"""A branch, tag or commit of a Git repository as a source."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from emr_reconciler.manifest.job_code import JobFile
from emr_reconciler.sources.file_selection import Selection
from emr_reconciler.sources.git.cache import GitCache
from emr_reconciler.sources.git.commit import CommitVolume
from emr_reconciler.sources.git.process import local_git
from emr_reconciler.sources.git.remote import parse_remote
from emr_reconciler.sources.git.signatures import read_signers, verify_commit
from emr_reconciler.sources.source import SourceError, Tree, UnverifiedCommit

_FULL_HASH = re.compile(r"[0-9a-f]{40}")
_SHORT_HASH = re.compile(r"[0-9a-f]{7,39}")
# What would make a name an option, a refspec, a glob or a revision expression.
_NOT_A_REF = re.compile(r"^$|^[-+/]|[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{")


def _folder(path: str) -> str:
    folder = posixpath.normpath(path.strip("/"))
    if folder.split("/")[0] == ".." or not folder.isprintable():
        raise SourceError(f"--path {path!r} must name a folder inside the repository")
    return "" if folder == "." else folder


def _tree_of(volume: CommitVolume, identity: str, commit: str) -> Tree:
    selection = Selection(volume)
    volume.load(selection.files.values())
    files = {path: volume.read(real) for path, real in sorted(selection.files.items())}
    return Tree(identity, commit, files, tuple(sorted(selection.problems)), volume.job_file)


class GitSource:
    prune_after: float = 0

    def __init__(self, location: str, *, ref: str | None, path: str | None, allowed_signers: Path | None) -> None:
        self._remote = parse_remote(location)
        self._ref = "HEAD" if ref is None else ref
        if _NOT_A_REF.search(self._ref):
            raise SourceError(f"--ref {ref!r} is not the name of a branch, a tag or a commit")
        self._folder = _folder(path or "")
        self._allowed_signers = allowed_signers
        self.signed = bool(allowed_signers)
        if allowed_signers:
            read_signers(allowed_signers)
        self.label = self._describe(self._remote.url, ref or "")
        self._cache = GitCache(self._remote)
        self._identity: str | None = None
        self._volume: CommitVolume | None = None
        self._tree: Tree | None = None
        self._ancestry: dict[tuple[str, str], bool] = {}

    def fetch(self) -> Tree:
        with self._labelled():
            ref, revision = self._locate()
            if self._tree and self._tree.revision == revision:
                return self._read(revision)
            commit = self._cache.obtain_ref(ref, revision) if ref else self._cache.obtain_commit(revision)
            if not commit:
                raise SourceError(f"{self._ref} names no single commit of this repository; check --ref")
            return self._read(commit)

    def fetch_revision(self, revision: str) -> Tree:
        with self._labelled():
            return _tree_of(self._cached(revision), self.label, revision)

    def job_file(self, revision: str, path: str) -> JobFile:
        with self._labelled():
            return self._cached(revision).job_file(path)

    def may_be(self, identity: str) -> bool:
        """Only the remote can say whether --ref is a branch, and which one HEAD is."""
        base = self._describe(self._remote.identity, "")
        if self._ref == "HEAD":
            return identity == base or identity.startswith(f"{base}#")
        return identity in (base, f"{base}#{self._ref.removeprefix('refs/heads/')}")

    def _cached(self, revision: str) -> CommitVolume:
        """Shares nothing with `fetch`, which may be waiting for the remote in another thread."""
        if not _FULL_HASH.fullmatch(revision) or self._cache.find(revision) != revision:
            raise SourceError(f"this machine has no copy of commit {revision[:12]}")
        if self._allowed_signers:
            self._verify(revision, self._allowed_signers)
        return CommitVolume(self._cache, revision, self._folder, None)

    def precedes(self, revision: str, other: str) -> bool:
        if revision == other or not (_FULL_HASH.fullmatch(revision) and _FULL_HASH.fullmatch(other)):
            return False
        if (revision, other) not in self._ancestry:
            with self._labelled():
                # A commit comes with its ancestors, so `revision` need not be fetched.
                if not self._cache.obtain_commit(other):
                    return False
                answer = self._cache.reading(other, partial(self._is_ancestor, revision, other))
                self._ancestry[revision, other] = answer
        return self._ancestry[revision, other]

    def _is_ancestor(self, revision: str, other: str) -> bool:
        if not self._cache.find(revision):
            return False
        return not local_git(self._cache.git_dir, "rev-list", "--max-count=1", revision, f"^{other}", "--")

    def _locate(self) -> tuple[str | None, str]:
        """The remote's ref (None for a bare commit) and its hash. Settles the identity too."""
        ref = None
        branch = ""
        revision = self._ref.lower()
        if not _FULL_HASH.fullmatch(revision):
            names = [self._ref]
            if self._ref != "HEAD" and not self._ref.startswith("refs/"):
                names = [f"refs/heads/{self._ref}", f"refs/tags/{self._ref}"]
            refs = self._cache.list_remote(*names, *(name + "^{}" for name in names))
            found = [name for name in names if name in refs]
            if len(found) > 1:
                raise SourceError(f"{self._ref} is a branch and a tag; give --ref {' or '.join(found)}")
            if found:
                ref = found[0]
                revision = refs.get(ref + "^{}", refs[ref])
                if not ref.startswith("refs/tags/"):
                    branch = refs.get(ref + "@", ref).removeprefix("refs/heads/")
            elif self._ref == "HEAD":
                raise SourceError("the repository has no default branch; push one, or give --ref")
            elif not _SHORT_HASH.fullmatch(revision):
                raise SourceError(f"the repository has no branch or tag {self._ref}; check --ref")
        self._identity = self._describe(self._remote.identity, branch)
        return ref, revision

    def _describe(self, url: str, ref: str) -> str:
        return url + (self._folder and f"//{self._folder}") + (ref and f"#{ref}")

    def _read(self, commit: str) -> Tree:
        assert self._identity is not None
        if self._allowed_signers:
            self._verify(commit, self._allowed_signers)
        if not self._tree or (self._tree.revision, self._tree.identity) != (commit, self._identity):
            volume = CommitVolume(self._cache, commit, self._folder, self._volume)
            self._tree = _tree_of(volume, self._identity, commit)
            self._volume = volume
        return self._tree

    def _verify(self, commit: str, allowed_signers: Path) -> None:
        """Checked on every fetch, since a key can expire or be taken off the list."""
        git_dir = self._cache.git_dir
        # A commit that is missing from the cache must not be reported as unsigned.
        self._cache.reading(commit, partial(local_git, git_dir, "cat-file", "commit", commit))
        verify_commit(git_dir, commit, allowed_signers)

    @contextmanager
    def _labelled(self) -> Iterator[None]:
        try:
            yield
        except SourceError as error:
            kind = UnverifiedCommit if isinstance(error, UnverifiedCommit) else SourceError
            raise kind(f"{self.label}: {error}") from None
