"""One streaming task: a command in a folder of shipped files, with lines in, lines out and counters."""

import errno
import io
import os
import re
import shlex
import subprocess
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from emr_reconciler.errors import UserError
from emr_reconciler.local_run.line_format import BYTES
from emr_reconciler.redaction.values import Redactor

# Hadoop uses no shell: spaces and quotes end a word, nothing escapes, and an empty word is dropped.
_WORD = re.compile(r"""'([^']*)'?|"([^"]*)"?|([^ '"]+)""")
_PYTHON = re.compile(r"python[\d.]*")
_COUNTER = re.compile(r"reporter:counter:\s*([^,]*),([^,]*),([+-]?\d{1,19})\s*")
_INPUT_BUFFER = 128 << 10  # Hadoop's own


def split_command(command: str) -> list[str]:
    return [word for groups in _WORD.findall(command) if (word := "".join(groups))]


@dataclass
class Workplace:
    """What the tasks of one run share."""

    root: Path
    redactor: Redactor
    python: str | None = None
    counters: Counter[tuple[str, str]] = field(default_factory=Counter)
    _counting: threading.Lock = field(default_factory=threading.Lock)

    @property
    def folder(self) -> Path:
        return self.root / "task"

    def furnish(self, files: Mapping[str, bytes]) -> None:
        """Hadoop makes every shipped file executable. The launchers steer `#!/usr/bin/env python3` to `python`."""
        launcher = f'#!/bin/sh\nexec {shlex.quote(self.python or "")} "$@"\n'.encode()
        launchers = dict.fromkeys(("python", "python3"), launcher) if self.python else {}
        for folder, contents in ((self.folder, files), (self.root / "bin", launchers)):
            folder.mkdir()
            for name, content in contents.items():
                (folder / name).write_bytes(content)
                (folder / name).chmod(0o755)

    def run(
        self, task: str, argv: list[str], variables: Mapping[str, str], lines: Iterable[str], lenient: bool = False
    ) -> Iterator[str]:
        """The task's output, as it comes. `lenient` overlooks its exit code."""
        process = self._start(task, argv, variables)
        assert process.stdin and process.stdout and process.stderr
        stdin = process.stdin
        stderr = process.stderr
        fed = _beside(lambda: _feed(stdin, lines))
        logged = _beside(lambda: self._log(stderr))
        try:
            with io.TextIOWrapper(process.stdout, BYTES) as output:
                yield from output
            code = process.wait()
        finally:
            process.kill()
            process.wait()
        logged.result()
        read_all = fed.result()  # an error upstream comes first, since it may be why this task failed
        shown = self.redactor.text(shlex.join(argv))
        if code and not lenient:
            how = f"was killed by signal {-code}" if code < 0 else f"failed with exit code {code}"
            raise UserError(f"{task} {how}; what it wrote to standard error is above. It ran as: {shown}")
        if not read_all:
            raise UserError(f"{task} ended before its input did, which fails a task on Hadoop; make `{shown}` read on")

    def _start(self, task: str, argv: list[str], variables: Mapping[str, str]) -> "subprocess.Popen[bytes]":
        if not argv:
            raise UserError(f"{task} is blank; give it a command")
        program = self.python if self.python and _PYTHON.fullmatch(Path(argv[0]).name) else argv[0]
        path = os.pathsep.join([str(self.root / "bin"), *os.get_exec_path()])
        if (self.folder / program).is_file():
            program = str(self.folder / program)
        try:
            return subprocess.Popen(
                [program, *argv[1:]],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                bufsize=_INPUT_BUFFER,
                cwd=self.folder,
                env={**os.environ, "PATH": path, **variables},
            )
        except OSError as error:
            if error.errno == errno.ENOEXEC or Path(program).parent == self.folder:
                advice = "begin it with a #! line that names an installed program and does not end in CR LF"
            else:
                advice = "install it, or begin its path with ./ if it is in the source"
            raise UserError(f"{task} cannot start {argv[0]} ({error.strerror}); {advice}") from None

    def _log(self, stream: IO[bytes]) -> None:
        with io.TextIOWrapper(stream, "utf-8", "replace") as lines:
            for line in lines:
                if counter := _COUNTER.fullmatch(line):
                    with self._counting:
                        self.counters[counter[1], counter[2]] += int(counter[3])
                elif not line.startswith("reporter:status:"):
                    print(self.redactor.text(line.removesuffix("\n")), file=sys.stderr)


def _feed(pipe: IO[bytes], lines: Iterable[str]) -> bool:
    """Writes the input, and returns whether the task read it all.

    As on Hadoop, it may leave the last bufferful unread.
    """
    try:
        for line in lines:
            pipe.write(line.encode(BYTES))
    except BrokenPipeError:
        return False
    finally:
        with suppress(BrokenPipeError):
            pipe.close()
    return True


def _beside(work: Callable[[], object]) -> Future[object]:
    """Runs on a daemon thread. An executor's thread would keep Ctrl-C waiting for a pipe or the keyboard."""
    outcome: Future[object] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome
