"""`run-local`: a streaming or mrjob step on local files."""

import shutil
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from emr_reconciler.cli.manifests import load_one
from emr_reconciler.cli.options import Ref, SourceArgument, SubPath, option
from emr_reconciler.cli.progress import spinner
from emr_reconciler.errors import UserError
from emr_reconciler.local_run.runner import LocalRun, runnable_step


def run_local(
    source: SourceArgument,
    inputs: Annotated[
        list[Path],
        typer.Option(
            "--input", metavar="FILE", help="A file (.gz and .bz2 too), a folder, or - for standard input. Repeatable."
        ),
    ],
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="Needed if the source has several job flows.")
    ] = None,
    step: Annotated[
        str | None, typer.Option("--step", metavar="NAME", help="Needed if several steps could run locally.")
    ] = None,
    python: Annotated[
        str | None, option("--python", "The interpreter for the job's Python. Default: from PATH.", metavar="PROGRAM")
    ] = None,
    files: Annotated[
        list[Path] | None,
        typer.Option("--file", metavar="FILE", help="Stands in for the shipped file of the same name. Repeatable."),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="A value for slot.date, secrets.ID and such. Repeatable."),
    ] = None,
    ref: Ref = None,
    path: SubPath = None,
) -> None:
    """Run a streaming or mrjob step on local files, with the commands that the cluster would run. Needs no AWS.

    The result goes to standard output, and counters to standard error. Unlike every other command, this one
    runs code from the source, with your rights and environment.

    \b
    Example:
      emr-reconciler run-local manifests/ --name word-count --input README.md
    """
    if not all("=" in setting for setting in settings or ()):
        raise typer.BadParameter("write NAME=VALUE, as in slot.date=2027-01-04", param_hint="--set")
    manifest = load_one(source, ref, path, name)
    values = dict(setting.split("=", 1) for setting in settings or ())
    run = LocalRun(manifest, runnable_step(manifest, step), python, files or (), values)
    with ExitStack() as stack:
        with spinner(lambda: run.doing):
            output = stack.enter_context(run.result(inputs))
        try:
            with output.open("rb") as result, open(sys.stdout.fileno(), "wb", closefd=False) as out:
                shutil.copyfileobj(result, out)
        except BrokenPipeError:  # the reader has seen enough, as `head` does
            pass
        except OSError as error:
            raise UserError(f"cannot write the result ({error.strerror}); send it elsewhere") from None
    for (group, counter), count in sorted(run.counters.items()):
        print(f"counter: {group}: {counter}: {count}", file=sys.stderr)
