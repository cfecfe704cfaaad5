"""Runs a declared step on local files, using the commands that the cluster would be sent."""

import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from emr_reconciler.errors import UserError
from emr_reconciler.local_run.job import Job
from emr_reconciler.local_run.line_format import input_files
from emr_reconciler.local_run.mrjob_check import check_script
from emr_reconciler.local_run.tasks import Workplace
from emr_reconciler.manifest.manifest import Manifest
from emr_reconciler.manifest.step_types import MrJob, Streaming, shipped_name
from emr_reconciler.placeholders import PLACEHOLDER, STAGED_FILE, fill, find
from emr_reconciler.redaction.values import Redactor
from emr_reconciler.text import did_you_mean


def runnable_step(manifest: Manifest, name: str | None) -> Streaming | MrJob:
    steps = {step.name: body for step in manifest.spec.steps if (body := step.streaming or step.mrjob)}
    if name in steps or (name is None and len(steps) == 1):
        return steps[name or next(iter(steps))]
    if not steps:
        raise UserError(f"{manifest.name} has no streaming or mrjob step, and only those run locally")
    choices = f"; choose from {', '.join(steps)}"
    if name is None:
        raise UserError(f"pass --step{choices}")
    raise UserError(f"no streaming or mrjob step is called {name!r}{did_you_mean(name, steps, choices)}")


@dataclass
class LocalRun:
    manifest: Manifest
    step: Streaming | MrJob
    python: str | None
    stand_ins: Sequence[Path]  # for files that the step ships from S3
    values: Mapping[str, str]  # for secrets and slots
    doing: str = "Starting"
    counters: Counter[tuple[str, str]] = field(default_factory=Counter)

    @contextmanager
    def result(self, paths: Sequence[Path]) -> Iterator[Path]:
        """The output file. As on Hadoop, there is none unless every task succeeded."""
        step = self._filled()
        inputs = input_files(paths)
        stages = step.chain() if isinstance(step, MrJob) else [step]
        secrets = (value for name, value in self.values.items() if name.startswith("secrets."))
        redactor = Redactor(secrets).knowing(self.manifest.whole_request())
        with tempfile.TemporaryDirectory(prefix="emr-run-local-") as folder:
            workplace = Workplace(Path(folder), redactor, self._interpreter(), self.counters)
            try:
                workplace.furnish(self._shipped(stages[0].tasks()[1]))
                for warning in check_script(step, workplace) if isinstance(step, MrJob) else ():
                    print(f"warning: {warning}", file=sys.stderr)
                for number, stage in enumerate(stages, 1):
                    output = workplace.root / f"stage-{number}"
                    label = f" of stage {number}/{len(stages)}" if stages[1:] else ""
                    Job(stage, workplace, label, self._announce).run(inputs, output)
                    inputs = [output]
            except OSError as error:
                raise UserError(f"cannot work in {folder} ({error.strerror}); point TMPDIR elsewhere") from None
            yield output

    def _announce(self, doing: str) -> None:
        self.doing = doing

    def _filled(self) -> Streaming | MrJob:
        """Input and output are replaced by local files, so their placeholders need no values."""
        work = self.step.model_dump(
            mode="json", include={"mapper", "combiner", "reducer", "python", "args", "properties"}
        )
        work = fill(work, self.values.get)
        for name in (name for name in find(PLACEHOLDER, work) if name != "staging"):
            raise UserError(f"the step uses ${{{{ {name} }}}}, which has no value here; pass --set {name}=VALUE")
        return self.step.model_copy(update=work)

    def _interpreter(self) -> str | None:
        if self.python is None:
            return None
        if found := shutil.which(self.python):
            return str(Path(found).absolute())  # not resolved: a virtual environment's interpreter is a link
        raise UserError(f"--python {self.python} is not a program; give an interpreter's name or path")

    def _shipped(self, uris: Sequence[str]) -> dict[str, bytes]:
        try:
            files = {file.name: file.read_bytes() for file in self.stand_ins}
        except OSError as error:
            raise UserError(f"cannot read {error.filename} ({error.strerror}); check --file") from None
        names = {shipped_name(uri): uri for uri in uris}
        for name in files.keys() - names.keys():
            raise UserError(f"the step ships no file called {name}; --file stands in for: {', '.join(names) or 'none'}")
        for name, uri in names.items():
            if name not in files and (staged := STAGED_FILE.match(uri)):
                files[name] = self.manifest.job_files[staged[1]].read()
            elif name not in files:
                raise UserError(f"{uri} is not in the source; pass --file with a local copy called {name}")
        return files
