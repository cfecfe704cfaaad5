"""The `emr-reconciler` command."""

import sys
from typing import Annotated

import typer

from emr_reconciler import __version__
from emr_reconciler.cli import (
    demo,
    describe,
    history,
    importing,
    logs,
    offline,
    plan,
    reconcile,
    records,
    run_local,
    simulation,
)
from emr_reconciler.cli.exits import Exit
from emr_reconciler.model.problems import UserError

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)

for command in (
    reconcile.reconcile,
    plan.plan,
    offline.validate,
    offline.render,
    offline.schema,
    records.status,
    history.history,
    logs.logs,
    describe.describe,
    importing.import_,
    records.resolve,
    records.approve,
    run_local.run_local,
    demo.demo,
    simulation.simulator,
):
    app.command(command.__name__.strip("_").replace("_", "-"))(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"emr-reconciler {__version__}")
        raise typer.Exit


@app.callback()
def overview(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Keep Amazon EMR as the manifests in a directory or Git repository declare it.

    New here? `emr-reconciler demo` needs no AWS account. Settings can also be given as EMR_RECONCILER_<FLAG>.

    \b
    Exit codes: 0 fine or progressing, 1 bad input or an AWS error, 2 usage,
    3 something needs a person, 4 `plan --exit-code` found changes.
    """


def main() -> None:
    try:
        app(prog_name="emr-reconciler")
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(Exit.ERROR)
