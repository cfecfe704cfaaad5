"""Job code in the source: a path that begins ./ or ../ becomes an address by content hash.

That makes an edit to the file an edit to the step. The upload happens at send time.
"""

import posixpath
import re
from contextlib import suppress
from typing import Any

from emr_reconciler.aliases import FieldPath, Json
from emr_reconciler.loader.documents import Layer
from emr_reconciler.manifest.job_code import JobFile
from emr_reconciler.manifest.normalize import fields_of
from emr_reconciler.manifest.problems import Fault
from emr_reconciler.manifest.spec import DeclaredStep
from emr_reconciler.manifest.step_types import COMMAND_RUNNER, PROGRAM, Script, StepType, shipped_name
from emr_reconciler.placeholders import STAGED
from emr_reconciler.sources.source import SourceError, Tree

_LOCAL = ("./", "../")
_SHIPPABLE = re.compile(r"[\w.+=@-]+")
_BARE_FILE = re.compile(r"\w[\w./-]*\.\w+")
_WORDS = re.compile(r"""(?:'[^']*'|"[^"]*"|\S)+""")  # what is quoted stays within its word


class JobFiles:
    def __init__(self, tree: Tree, layers: list[Layer], faults: list[Fault], can_stage: bool) -> None:
        self._tree = tree
        self._layers = layers
        self._faults = faults
        self._can_stage = can_stage
        self.by_address: dict[str, JobFile] = {}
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
        files = body.get("files", [])
        shipped = {shipped_name(str(file)) for file in (files if isinstance(files, list) else [files])}
        commands = {field: body[field] for field in kind.commands if isinstance(body.get(field), str)}
        named = {shipped_name(word) for text in commands.values() for word in text.split() if "/" in word}
        for field, command in commands.items():
            if (program := PROGRAM.match(command)) and program[1] not in shipped | named:
                self._refuse_bare(program[1], (*path, field))
            changed[field] = self._command(command, shipped, (*path, field))
        return changed

    def _command(self, command: str, shipped: set[str], path: FieldPath) -> str:
        def address(word: re.Match[str]) -> str:
            # To Hadoop, ./name is a file that -files has put in the task's folder.
            in_source = word[0].startswith(_LOCAL) and word[0].removeprefix("./") not in shipped
            return str(self._address(word[0], path)) if in_source else word[0]

        return _WORDS.sub(address, command)

    def _refuse_bare(self, value: str, path: FieldPath) -> None:
        """Without its ./ the path would be looked for on the cluster, and fail only there."""
        if value != COMMAND_RUNNER and _BARE_FILE.fullmatch(value):
            with suppress(SourceError):
                self._tree.job_file(self._in_source(value, path))
                self._faults.append(Fault(path, f"the cluster will not have {value}; write ./{value} to upload it"))

    def _in_source(self, relative: str, path: FieldPath) -> str:
        """Relative to the file that holds the list of steps or actions, which may be a template."""
        holder = next(layer for layer in reversed(self._layers) if path[1] in layer.spec)
        return posixpath.normpath(posixpath.join(posixpath.dirname(holder.file), relative))

    def _address(self, value: Any, path: FieldPath) -> Any:
        if isinstance(value, list):
            return [self._address(item, (*path, index)) for index, item in enumerate(value)]
        if not isinstance(value, str):
            return value
        if not value.startswith(_LOCAL):
            self._refuse_bare(value, path)
            return value
        relative, mark, alias = value.partition("#")
        in_source = self._in_source(relative, path)
        name = posixpath.basename(in_source)
        try:
            file = self._tree.job_file(in_source)
        except SourceError as error:
            self._faults.append(Fault(path, f"{error}; a path is relative to this file, or else an s3:// address"))
            return value
        if bad := [each for each in (name, *([alias] if mark else [])) if not _SHIPPABLE.fullmatch(each)]:
            self._faults.append(Fault(path, f"Hadoop cannot ship {bad[0]!r}; name it with letters, digits and . _ -"))
        elif not self._can_stage:
            self._faults.append(Fault(path, f"{relative} must be uploaded; pass --staging s3://bucket/prefix"))
        self.hashes[in_source] = file.sha256
        self.by_address[f"{file.sha256}/{name}"] = file
        return f"{STAGED}{file.sha256}/{name}{mark}{alias}"
