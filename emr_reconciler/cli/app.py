"""The `emr-reconciler` command."""

import io
import sys
from typing import Annotated

import typer

from emr_reconciler import __version__
from emr_reconciler.cli import (
    deciding,
    demo,
    describe,
    history,
    importing,
    logs,
    offline,
    plan,
    reconcile,
    run_local,
    simulation,
    status,
)
from emr_reconciler.cli.exits import Exit
from emr_reconciler.cli.options import NamingVariables
from emr_reconciler.model.problems import UserError

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

for command, summary in (
    (reconcile.reconcile, "Make EMR agree with the manifests, once or as a daemon."),
    (plan.plan, "Show what reconcile would do, and why."),
    (offline.validate, "Check the manifests, without AWS."),
    (offline.render, "Print a job flow's RunJobFlow request."),
    (offline.schema, "Print the manifests' JSON Schema, for editors."),
    (status.status, "Show every job flow, problems first."),
    (history.history, "List a job flow's runs, steps and actions."),
    (logs.logs, "Say why a step or a launch failed."),
    (describe.describe, "Print clusters as DescribeJobFlows did."),
    (importing.import_, "Write a manifest for a cluster, a request or an mrjob.conf."),
    (deciding.resolve, "Retry or skip work that failed or is held."),
    (deciding.approve, "Allow blocked terminations, or a takeover from a lost ledger."),
    (run_local.run_local, "Run a streaming or mrjob step on local files."),
    (demo.demo, "Watch a cluster's life, with no AWS account."),
    (simulation.simulator, "Serve a simulated EMR to practise on."),
):
    name = command.__name__.strip("_").replace("_", "-")
    app.command(name, cls=NamingVariables, short_help=summary)(command)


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

    New here? `emr-reconciler demo` needs no AWS account. Most options can also be set as EMR_RECONCILER_<FLAG>.

    \b
    Exit codes: 0 fine or progressing, 1 bad input or an AWS error, 2 usage,
    3 something needs a person, 4 `plan --exit-code` found changes.
    """


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Keeps results and errors in order under 2>&1, and meets a closed pipe here rather than as Python exits.
        sys.stdout.reconfigure(line_buffering=True)
    try:
        app(prog_name="emr-reconciler")
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(Exit.ERROR)
