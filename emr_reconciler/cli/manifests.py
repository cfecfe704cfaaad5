"""Loads the source that the command line names, for the commands that need no AWS."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from emr_reconciler.cli.progress import spinner
from emr_reconciler.errors import UserError
from emr_reconciler.loader.loader import Loader, Snapshot
from emr_reconciler.manifest.manifest import Manifest
from emr_reconciler.sources.directory import DirectorySource
from emr_reconciler.sources.location import open_source

NO_MANIFESTS = "the source holds no JobFlow manifests (.yaml, .yml or .json); check the path"
_QUICK_BYTES = 1 << 20  # of manifests; for less, starting a spinner takes a good part of the wait


@contextmanager
def _collector_paused() -> Iterator[None]:
    """What loading makes lives until the command exits, so searching it for garbage only costs time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@_collector_paused()
def load(source: str, ref: str | None, path: str | None, max_instances: int | None = None) -> Snapshot:
    opened = open_source(source, ref=ref, path=path)
    with nullcontext() if isinstance(opened, DirectorySource) else spinner(lambda: f"Fetching {opened.label}"):
        tree = opened.fetch()
    quick = sum(map(len, tree.files.values())) < _QUICK_BYTES
    with nullcontext() if quick else spinner(lambda: f"Checking {len(tree.files):,} files"):
        return Loader(max_instances).load(tree)


def load_one(source: str, ref: str | None, path: str | None, name: str | None) -> Manifest:
    snapshot = load(source, ref, path)
    try:
        if name is None and not snapshot.manifests:
            raise UserError("mend the errors above" if snapshot.problems else NO_MANIFESTS)
        if name is None and (len(snapshot.manifests) > 1 or snapshot.problems):
            names = [*snapshot.manifests][:20] + ["..."] * (len(snapshot.manifests) > 20)
            raise UserError(f"pass --name; the valid job flows are: {', '.join(names)}")
        return snapshot.named(name or next(iter(snapshot.manifests)))
    except UserError:
        for line in problem_lines(source, snapshot):
            print(line, file=sys.stderr)
        raise


def problem_lines(source: str, snapshot: Snapshot) -> list[str]:
    """With paths that an editor can open from here, if the source is on this disk."""
    given = Path(source)
    if os.path.isfile(given):  # noqa: PTH113
        folder = given.parent
    else:
        folder = given if os.path.isdir(given) else Path()  # noqa: PTH112
    return [f"{folder / problem.file}{str(problem).removeprefix(problem.file)}" for problem in snapshot.problems]
