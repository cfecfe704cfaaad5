"""Job code in the source: a path that begins ./ or ../ becomes an address by content hash.

That makes an edit to the file an edit to the step. The upload happens at send time.
"""

import posixpath
import re
from collections.abc import Callable
from typing import Any

from emr_reconciler.model.base import FieldPath, Json
from emr_reconciler.model.placeholders import STAGED
from emr_reconciler.model.spec import DeclaredStep
from emr_reconciler.model.spelling import Fault, fields_of
from emr_reconciler.model.step_types import PROGRAM, Script, StepType, shipped_name
from emr_reconciler.sources.documents import Layer
from emr_reconciler.sources.tree import SourceError, Tree

_LOCAL = ("./", "../")


class JobFiles:
    def __init__(self, tree: Tree, layers: list[Layer], faults: list[Fault], can_stage: bool) -> None:
        self._tree, self._layers, self._faults, self._can_stage = tree, layers, faults, can_stage
        self.readers: dict[str, Callable[[], bytes]] = {}
        self.hashes: dict[str, str] = {}

    def apply(self, spec: Json) -> Json:
        return spec | {
            field: [self._entry(entry, ("spec", field, index)) for index, entry in enumerate(spec[field])]
            for field in ("steps", "bootstrapActions")
            if isinstance(spec.get(field), list)
        }

    def _entry(self, entry: Any, path: FieldPath) -> Any:
        if not isinstance(entry, dict):
            return entry
        changed = dict(entry)
        for key, body in entry.items():
            known = fields_of(DeclaredStep).get(key)
            kind = Script if key == "scriptBootstrapAction" else known and known.model
            if isinstance(body, dict) and kind and issubclass(kind, StepType):
                changed[key] = self._body(kind, body, (*path, key))
        return changed

    def _body(self, kind: type[StepType], body: Json, path: FieldPath) -> Json:
        changed = body | {
            field: self._address(body[field], (*path, field)) for field in kind.job_files if field in body
        }
        for field in kind.commands:
            command, files = body.get(field), body.get("files", [])
            if isinstance(command, str) and (program := PROGRAM.match(command)):
                # To Hadoop, ./name is a file that -files has put in the task's folder.
                shipped = {f"./{shipped_name(str(file))}" for file in (files if isinstance(files, list) else [files])}
                if program[1] not in shipped:
                    changed[field] = command.replace(program[1], self._address(program[1], (*path, field)), 1)
        return changed

    def _address(self, value: Any, path: FieldPath) -> Any:
        if isinstance(value, list):
            return [self._address(item, (*path, index)) for index, item in enumerate(value)]
        if not isinstance(value, str) or not value.startswith(_LOCAL):
            return value
        relative, mark, alias = value.partition("#")
        holder = next(layer for layer in reversed(self._layers) if path[1] in layer.spec)
        in_source = posixpath.normpath(posixpath.join(posixpath.dirname(holder.file), relative))
        name = posixpath.basename(in_source)
        try:
            file = self._tree.job_file(in_source)
        except SourceError as error:
            self._faults.append(Fault(path, str(error)))
            return value
        if not re.fullmatch(r"[\w.+=@-]+", name):
            self._faults.append(Fault(path, f"Hadoop cannot ship {name!r}; name it with letters, digits and . _ -"))
        elif not self._can_stage:
            self._faults.append(Fault(path, f"{relative} must be uploaded; pass --staging s3://bucket/prefix"))
        self.hashes[in_source] = file.sha256
        self.readers[f"{file.sha256}/{name}"] = file.read
        return f"{STAGED}{file.sha256}/{name}{mark}{alias}"
