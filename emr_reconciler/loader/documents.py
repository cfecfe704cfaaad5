"""One file's documents, in one spelling but not yet merged or checked."""

from dataclasses import dataclass
from typing import Any

from emr_reconciler.aliases import FieldPath, Json
from emr_reconciler.loader.positions import locate
from emr_reconciler.loader.syntax_errors import telltale
from emr_reconciler.loader.yaml_parser import ParseError, as_yaml, parse
from emr_reconciler.manifest.normalize import MAX_FAULTS, tidy
from emr_reconciler.manifest.problems import Fault, Problem
from emr_reconciler.manifest.spec import API_VERSION, Document
from emr_reconciler.text import did_you_mean, fold

_IGNORE_IT = "if the file is not meant for emr-reconciler, list it in .emrignore"


@dataclass(frozen=True, eq=False)
class Layer:
    """A JobFlow or Template document."""

    file: str
    data: bytes
    index: int
    content: Json
    sound: bool
    strays: tuple[FieldPath, ...] = ()  # the paths of values that could not be read into `content`

    @property
    def is_template(self) -> bool:
        return fold(self.content["kind"]) == "template"

    @property
    def identity(self) -> str | None:
        metadata = self.content.get("metadata")
        if not isinstance(metadata, dict):
            return None
        identity = metadata.get("name") if self.is_template else metadata.get("id") or metadata.get("name")
        return identity if isinstance(identity, str) else None

    @property
    def spec(self) -> Json:
        spec = self.content.get("spec")
        return spec if isinstance(spec, dict) else {}


def place(fault: Fault, layers: list[Layer]) -> Problem:
    """Locates a fault in the layer that holds the longest part of its path.

    On a tie the last layer wins, as it does in the merge.
    """
    layer = max(reversed(layers), key=lambda layer: _held(layer.content, fault.path))
    return Problem(layer.file, *locate(layer.data, layer.index, fault.path, fault.at_key), fault.message)


def _held(value: Any, path: FieldPath) -> int:
    """Only maps count, since a list comes whole from one layer."""
    for depth, part in enumerate(path):
        if not isinstance(value, dict) or part not in value:
            return depth
        value = value[part]
    return len(path)


def read_layers(file: str, data: bytes) -> tuple[list[Layer], list[Problem]]:
    problems: list[Problem] = []
    data = as_yaml(file, data)
    try:
        documents = parse(file, data, problems)
    except ParseError as error:
        spot = error.problem.line, error.problem.column
        return [], [*(problem for problem in problems if (problem.line, problem.column) != spot), error.problem]
    if all(document is None for document in documents):
        return [], [Problem(file, 1, 1, f"the file is empty; delete it to remove its job flows, or {_IGNORE_IT}")]
    layers = []
    parsed_well = not problems
    for index, document in enumerate(documents):
        if document is None:
            continue
        faults: list[Fault] = []
        if foreign := _not_ours(document):
            faults.append(foreign)
        else:
            content = tidy(Document, document, (), faults)
            strays = tuple(fault.path for fault in faults)
            layers.append(Layer(file, data, index, content, parsed_well and not faults, strays))
        for fault in faults[: MAX_FAULTS - len(problems)]:
            problems.append(Problem(file, *locate(data, index, fault.path, fault.at_key), fault.message))
    if not layers and (cause := telltale(file, data)):
        return [], [cause]
    return layers, problems


def _not_ours(document: Any) -> Fault | None:
    header = {fold(key): value for key, value in document.items()} if isinstance(document, dict) else {}
    version = header.get("apiversion")
    kind = header.get("kind")
    if version is None:
        request = "; `emr-reconciler import` converts a RunJobFlow request" if "instances" in header else ""
        return Fault(
            (),
            f"a manifest begins with `apiVersion: {API_VERSION}`, `kind`, `metadata` and `spec`{request}; {_IGNORE_IT}",
        )
    if version != API_VERSION:
        return Fault(("apiVersion",), f"apiVersion must be {API_VERSION}; {_IGNORE_IT}")
    if not isinstance(kind, str) or fold(kind) not in ("jobflow", "template"):
        advice = did_you_mean(kind, ["JobFlow", "Template"]) if isinstance(kind, str) else ""
        return Fault(("kind",), f"kind must be JobFlow or Template{advice}")
    return None
