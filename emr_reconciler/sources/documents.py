"""One file's documents, in one spelling but not yet merged or checked."""

from dataclasses import dataclass
from typing import Any

from emr_reconciler.model.base import Json, fold
from emr_reconciler.model.problems import Problem
from emr_reconciler.model.spec import API_VERSION, Document
from emr_reconciler.model.spelling import Fault, did_you_mean, tidy
from emr_reconciler.sources.locating import locate
from emr_reconciler.sources.parsing import ParseError, parse, telltale

_IGNORE_IT = "if the file is not meant for emr-reconciler, list it in .emrignore"


@dataclass(frozen=True, eq=False)
class Layer:
    """A JobFlow or Template document."""

    file: str
    data: bytes
    index: int
    content: Json
    sound: bool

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
    """At the layer that holds most of the fault's path. Among equals the last wins, as in the merge."""
    found = [(locate(layer.data, layer.index, fault.path, fault.at_key), layer) for layer in reversed(layers)]
    lists = [depth for depth, part in enumerate(fault.path) if isinstance(part, int)]
    decisive = lists[0] if lists else len(fault.path)  # a list comes whole from one layer
    (_, line, column), layer = max(found, key=lambda each: min(each[0][0], decisive))
    return Problem(layer.file, line, column, fault.message)


def read_layers(file: str, data: bytes) -> tuple[list[Layer], list[Problem]]:
    problems: list[Problem] = []
    try:
        documents = parse(file, data, problems)
    except ParseError as error:
        return [], [*problems, error.problem]
    if all(document is None for document in documents):
        return [], [Problem(file, 1, 1, f"the file is empty; delete it to remove its job flows, or {_IGNORE_IT}")]
    layers, parsed_well = [], not problems
    for index, document in enumerate(documents):
        if document is None:
            continue
        foreign = _not_ours(document)
        faults = [foreign] if foreign else []
        content = {} if foreign else tidy(Document, document, (), faults)
        layer = Layer(file, data, index, content, sound=parsed_well and not faults)
        if foreign and (cause := telltale(file, data)):
            return [], [cause]
        problems += [place(fault, [layer]) for fault in faults]
        layers += [] if foreign else [layer]
    return layers, problems


def _not_ours(document: Any) -> Fault | None:
    header = {fold(key): value for key, value in document.items()} if isinstance(document, dict) else {}
    version, kind = header.get("apiversion"), header.get("kind")
    if version is None:
        request = "; `emr-reconciler import` converts a RunJobFlow request" if "instances" in header else ""
        return Fault((), f"a manifest begins with `apiVersion: {API_VERSION}`{request}; {_IGNORE_IT}")
    if version != API_VERSION:
        return Fault(("apiVersion",), f"apiVersion must be {API_VERSION}; {_IGNORE_IT}")
    if not isinstance(kind, str) or fold(kind) not in ("jobflow", "template"):
        return Fault(("kind",), f"kind must be JobFlow or Template{did_you_mean(str(kind), ['JobFlow', 'Template'])}")
    return None
