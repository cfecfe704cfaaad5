"""Decides what kind of source the user named. Git's modules load only for a repository."""

import re
from pathlib import Path

from emr_reconciler.sources.directory import DirectorySource
from emr_reconciler.sources.file_selection import is_manifest_name
from emr_reconciler.sources.source import NoSuchPath, Source, SourceError


def open_source(
    source: str,
    *,
    ref: str | None = None,
    path: str | None = None,
    allowed_signers: Path | None = None,
    known_as: str | None = None,
) -> Source:
    """A path that is missing is opened only if it can be the source that a ledger knows as `known_as`."""
    if not source or "\0" in source:
        raise SourceError("the source must be a directory, a manifest file or a Git URL")
    local = Path(source)
    # Git's own rule: a colon before the first slash makes a URL.
    if re.match(r"[^/]*:", source) and not _exists(local):
        location = source
    elif not _exists(local):
        if known_as is None:
            raise NoSuchPath(f"{source} does not exist or cannot be reached; name a directory or a Git URL")
        directory = DirectorySource(local)
        if directory.may_be(known_as) and (ref, path, allowed_signers) == (None, None, None):
            return directory
        location = str(local.absolute())
    elif _is_bare_repository(local) or (ref is not None and _exists(local / ".git")):
        location = str(local.absolute())
    else:
        for option, value in (("--ref", ref), ("--path", path), ("--verify-signatures", allowed_signers)):
            if value is not None:
                raise SourceError(
                    f"{option} is for Git sources, and {source} is read as plain files; leave it out, or "
                    "name a repository's URL, or its top folder together with --ref"
                )
        if not local.is_dir() and not is_manifest_name(local.name):
            raise SourceError(f"{source} is neither a directory nor a .yaml, .yml or .json file")
        return DirectorySource(local)

    from emr_reconciler.sources.git.source import GitSource

    return GitSource(location, ref=ref, path=path, allowed_signers=allowed_signers)


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:
        return False


def _is_bare_repository(folder: Path) -> bool:
    return all(_exists(folder / name) for name in ("HEAD", "objects", "refs"))
