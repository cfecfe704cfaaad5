"""The `emr-reconciler` command. A subcommand's module is imported only when it is run, which keeps start-up quick."""

import importlib
import io
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from emr_reconciler import __version__
from emr_reconciler.cli.options import NamingVariables
from emr_reconciler.errors import UserError
from emr_reconciler.reports.exit_codes import Exit

# Each command's function in cli/commands, and its line in --help.
COMMANDS = {
    "reconcile": ("reconcile.reconcile", "Make EMR agree with the manifests, once or as a daemon."),
    "plan": ("plan.plan", "Show what reconcile would do, and why."),
    "validate": ("validate.validate", "Check the manifests, without AWS."),
    "render": ("validate.render", "Print a job flow's RunJobFlow request."),
    "schema": ("validate.schema", "Print the manifests' JSON Schema, for editors."),
    "status": ("status.status", "Show every job flow, problems first."),
    "history": ("history.history", "List a job flow's runs, steps and actions."),
    "logs": ("logs.logs", "Say why a step or a launch failed."),
    "describe": ("describe.describe", "Print clusters as DescribeJobFlows did."),
    "import": ("import_.import_", "Write a manifest for a cluster, a request or an mrjob.conf."),
    "resolve": ("resolve.resolve", "Retry or skip work that failed or is held."),
    "approve": ("resolve.approve", "Allow blocked terminations, or a takeover from a lost ledger."),
    "run-local": ("run_local.run_local", "Run a streaming or mrjob step on local files."),
    "demo": ("demo.demo", "Watch a cluster's life, with no AWS account."),
    "simulator": ("simulator.simulator", "Serve a simulated EMR to practise on."),
}


def load_command(name: str) -> Any:
    target, summary = COMMANDS[name]
    module, function = target.split(".")
    callback = getattr(importlib.import_module(f"emr_reconciler.cli.commands.{module}"), function)
    holder = typer.Typer(rich_markup_mode=None, add_completion=False)
    holder.command(name, cls=NamingVariables, short_help=summary)(callback)
    return typer.main.get_command(holder)


class LazyGroup(TyperGroup):
    """Lists the commands from the table above, and loads only the one that was typed."""

    def __init__(self, **settings: Any) -> None:
        settings["commands"] = {name: TyperCommand(name, short_help=summary) for name, (_, summary) in COMMANDS.items()}
        super().__init__(**settings)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, _, rest = super().resolve_command(ctx, args)
        return name, load_command(name) if name else None, rest


app = typer.Typer(
    cls=LazyGroup,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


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
