"""A revision's files to manifests and problems. One bad document spares the others."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath

from emr_reconciler.aliases import FieldPath
from emr_reconciler.loader.compiler import Compiled, compile_job_flow
from emr_reconciler.loader.documents import Layer, place, read_layers
from emr_reconciler.loader.templates import Templates
from emr_reconciler.manifest.manifest import Manifest
from emr_reconciler.manifest.normalize import MAX_FAULTS, excerpt
from emr_reconciler.manifest.problems import Fault, Problem
from emr_reconciler.manifest.spec import API_VERSION, IDENTIFIER
from emr_reconciler.names import find_job_flow
from emr_reconciler.sources.source import SourceError, Tree

MAX_JOB_FLOWS = 20_000
_WORD = re.compile(rb"[\w.-]+")


@dataclass(frozen=True)
class Snapshot:
    identity: str
    revision: str
    manifests: dict[str, Manifest]  # by id
    problems: tuple[Problem, ...] = ()
    unread_paths: frozenset[str] = frozenset()  # files and folders whose job flows cannot all be named
    doubtful_ids: frozenset[str] = frozenset()  # of invalid job flows, and any word in an unread file

    def may_hide(self, id: str, last_file: str) -> bool:
        """Whether a job flow that has no manifest here may be in the source with an error, rather than removed."""
        path = PurePosixPath(last_file)
        return id in self.doubtful_ids or not self.unread_paths.isdisjoint(map(str, (path, *path.parents)))

    def named(self, name: str) -> Manifest:
        advice = f"choose from {', '.join(list(self.manifests)[:20])}" if self.manifests else ""
        return find_job_flow(self.manifests, name, advice, "valid job flow")


class Loader:
    """Remembers the last revision, so that a daemon compiles only what an edit touched."""

    def __init__(self, max_instances: int | None = None, can_stage: bool = True) -> None:
        self._max_instances = max_instances
        self._can_stage = can_stage
        self._files: dict[tuple[str, bytes], tuple[list[Layer], list[Problem]]] = {}
        self._compiled: dict[tuple[Layer, ...], Compiled] = {}

    def load(self, tree: Tree) -> Snapshot:
        layers, problems = self._read(tree)
        templates = [layer for layer in layers if layer.is_template]
        job_flows = [layer for layer in layers if not layer.is_template]
        worded = {(problem.file, problem.line, problem.column) for problem in problems}
        unreadable = [data for (_, data), (found, _) in self._files.items() if not found]
        later: list[Problem] = []
        library = Templates(templates, unreadable, later)
        refused = library.faulty | {layer for layer in layers if not layer.sound}
        for group in (templates, job_flows):
            ids = ((layer, layer.identity) for layer in group)
            message = "duplicate id {}: it is also declared at {}; remove or rename one"
            refused |= _rivals(ids, ("metadata", "name"), message, problems)
        earlier = self._compiled
        self._compiled = {}
        for line in filter(None, map(library.lineage, job_flows)):
            compiled = _still_good(earlier.get(line), tree)
            if compiled is None:
                compiled, faults = compile_job_flow(list(line), tree, self._max_instances, self._can_stage)
                later += [place(fault, list(line)) for fault in faults[:MAX_FAULTS]]
            if compiled and refused.isdisjoint(line):
                self._compiled[line] = compiled
        valid = {line[-1]: compiled.manifest for line, compiled in self._compiled.items()}
        adopted = ((layer, manifest.lifecycle.adopt) for layer, manifest in valid.items())
        message = "{} is also adopted at {}; a cluster can belong to only one job flow"
        refused = _rivals(adopted, ("spec", "lifecycle", "adopt"), message, problems)
        manifests = {manifest.id: manifest for layer, manifest in valid.items() if layer not in refused}
        # Text that could not be read properly has been reported already.
        problems += (problem for problem in later if (problem.file, problem.line, problem.column) not in worded)
        unread = self._unread_paths(tree)
        doubtful = {layer.identity or "" for layer in job_flows} - manifests.keys()
        doubtful |= {word.decode() for path in unread for word in _WORD.findall(tree.files.get(path, b""))}
        ordered = tuple(sorted(set(problems)))
        return Snapshot(tree.identity, tree.revision, manifests, ordered, unread, frozenset(doubtful))

    def _unread_paths(self, tree: Tree) -> frozenset[str]:
        partly_read = (
            path
            for (path, _), (layers, problems) in self._files.items()
            if problems or not all(layer.is_template or IDENTIFIER.fullmatch(layer.identity or "") for layer in layers)
        )
        return frozenset([*partly_read, *(problem.file for problem in tree.problems)])

    def _read(self, tree: Tree) -> tuple[list[Layer], list[Problem]]:
        # Counting headers refuses a huge source without parsing it.
        _check_count(sum(data.count(API_VERSION.encode()) for data in tree.files.values()))
        self._files = {file: self._files.get(file) or read_layers(*file) for file in tree.files.items()}
        layers = [layer for found, _ in self._files.values() for layer in found]
        _check_count(len(layers))
        return layers, [*tree.problems, *(problem for _, found in self._files.values() for problem in found)]


def _check_count(count: int) -> None:
    if count > MAX_JOB_FLOWS:
        raise SourceError(f"the source has {count:,} manifests; the limit is {MAX_JOB_FLOWS:,}, so split it by --owner")


def _still_good(compiled: Compiled | None, tree: Tree) -> Compiled | None:
    try:
        same = compiled and all(tree.job_file(path).sha256 == known for path, known in compiled.hashes.items())
    except SourceError:
        return None
    return compiled if same else None


def _rivals(
    claims: Iterable[tuple[Layer, str | None]], path: FieldPath, message: str, problems: list[Problem]
) -> set[Layer]:
    """Documents that claim the same id or the same cluster. None is used, since we cannot tell which is meant."""
    claimed = {layer: claim for layer, claim in claims if claim}
    by_claim: dict[str, list[Layer]] = defaultdict(list)
    for layer, claim in claimed.items():
        by_claim[claim].append(layer)
    # In file order, so that each file is composed once.
    spots = {layer: place(Fault(path, ""), [layer]) for layer, claim in claimed.items() if len(by_claim[claim]) > 1}
    for layer, spot in spots.items():
        first, second = by_claim[claimed[layer]][:2]
        other = spots[second if layer is first else first]
        text = message.format(excerpt(claimed[layer]), f"{other.file}:{other.line}")
        problems.append(Problem(spot.file, spot.line, spot.column, text))
    return set(spots)
