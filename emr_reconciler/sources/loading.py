"""A revision's files to manifests and problems. One bad document spares the others."""

from collections import defaultdict
from dataclasses import dataclass

from pydantic import ValidationError

from emr_reconciler.model import rules
from emr_reconciler.model.manifest import Manifest
from emr_reconciler.model.problems import Problem, UserError
from emr_reconciler.model.spec import Document
from emr_reconciler.model.spelling import Fault, did_you_mean
from emr_reconciler.sources.documents import Layer, place, read_layers
from emr_reconciler.sources.explaining import explain
from emr_reconciler.sources.job_files import JobFiles
from emr_reconciler.sources.substitution import Substitution
from emr_reconciler.sources.templates import lineage, merge, template_faults
from emr_reconciler.sources.tree import SourceError, Tree

MAX_JOB_FLOWS = 20_000
MAX_PROBLEMS_IN_A_DOCUMENT = 100


@dataclass(frozen=True)
class Snapshot:
    identity: str
    revision: str
    manifests: dict[str, Manifest]  # by id
    problems: tuple[Problem, ...]

    def named(self, name: str) -> Manifest:
        found = [self.manifests[name]] if name in self.manifests else []
        found = found or [manifest for manifest in self.manifests.values() if manifest.name == name]
        if len(found) != 1:
            names = [manifest.id for manifest in found or self.manifests.values()]
            advice = did_you_mean(name, names, f"; choose from {', '.join(names[:20])}" if names else "")
            raise UserError(f"{'several job flows are' if found else 'no valid job flow is'} called {name!r}{advice}")
        return found[0]


@dataclass(frozen=True)
class _Compiled:
    manifest: Manifest
    hashes: dict[str, str]  # of its job files


class Loader:
    """Remembers the last revision, so that a daemon compiles only what an edit touched."""

    def __init__(self, max_instances: int | None = None, can_stage: bool = True) -> None:
        self._max_instances, self._can_stage = max_instances, can_stage
        self._files: dict[tuple[str, bytes], tuple[list[Layer], list[Problem]]] = {}
        self._compiled: dict[tuple[Layer, ...], _Compiled] = {}

    def load(self, tree: Tree) -> Snapshot:
        self._files = {file: self._files.get(file) or read_layers(*file) for file in tree.files.items()}
        layers = [layer for found, _ in self._files.values() for layer in found]
        problems = [*tree.problems, *(problem for _, found in self._files.values() for problem in found)]
        if len(layers) > MAX_JOB_FLOWS:
            raise SourceError(f"the source has {len(layers):,} manifests; the limit is {MAX_JOB_FLOWS:,}")
        repeated = _repeated(layers, problems)
        templates = {}
        for layer in (layer for layer in layers if layer.is_template):
            faults = template_faults(layer)
            problems += [place(fault, [layer]) for fault in faults]
            if layer.identity and layer.sound and not faults and layer not in repeated:
                templates[layer.identity] = layer
        earlier, self._compiled = self._compiled, {}
        for layer in layers:
            if not layer.is_template and (line := lineage(layer, templates, problems)):
                compiled = _still_good(earlier.get(tuple(line)), tree) or self._compile(line, tree, problems)
                if compiled and layer.sound and layer not in repeated:
                    self._compiled[tuple(line)] = compiled
        manifests = {compiled.manifest.id: compiled.manifest for compiled in self._compiled.values()}
        return Snapshot(tree.identity, tree.revision, manifests, tuple(sorted(set(problems))))

    def _compile(self, layers: list[Layer], tree: Tree, problems: list[Problem]) -> _Compiled | None:
        faults: list[Fault] = []
        content = Substitution(merge(layers), faults).apply()
        files = JobFiles(tree, layers, faults, self._can_stage)
        if isinstance(content.get("spec"), dict):
            content["spec"] = files.apply(content["spec"])
        unfilled = {fault.path for fault in faults}
        try:
            document = Document.model_validate(content)
        except ValidationError as error:
            faults += [fault for fault in explain(error) if fault.path not in unfilled]
        else:
            name = document.metadata.name
            manifest = Manifest(document.metadata.id or name, name, document.spec, layers[-1].file, files.readers)
            faults += [fault for fault in rules.faults(manifest, self._max_instances) if fault.path not in unfilled]
            if not faults:
                return _Compiled(manifest, files.hashes)
        problems += [place(fault, layers) for fault in faults[:MAX_PROBLEMS_IN_A_DOCUMENT]]
        return None


def _still_good(compiled: _Compiled | None, tree: Tree) -> _Compiled | None:
    try:
        same = compiled and all(tree.job_file(path).sha256 == known for path, known in compiled.hashes.items())
    except SourceError:
        return None
    return compiled if same else None


def _repeated(layers: list[Layer], problems: list[Problem]) -> set[Layer]:
    """Documents that share an identity. None of them counts, since we cannot tell which is meant."""
    by_identity: dict[tuple[bool, str], list[Layer]] = defaultdict(list)
    for layer in layers:
        if identity := layer.identity:
            by_identity[layer.is_template, identity].append(layer)
    repeated = set()
    for (_, identity), twins in by_identity.items():
        for index, layer in enumerate(twins if len(twins) > 1 else ()):
            other = place(Fault(("metadata", "name"), ""), [twins[index - 1]])
            message = f"duplicate id {identity!r}: it is also declared at {other.file}:{other.line}; rename one"
            problems.append(place(Fault(("metadata", "name"), message), [layer]))
            repeated.add(layer)
    return repeated
