"""`demo`: the whole story, with no AWS account."""

import sys
from contextlib import ExitStack
from typing import Annotated

import typer

from emr_reconciler.cli.progress import spinner
from emr_reconciler.demo.sandbox import sandbox


def demo(
    fast: Annotated[bool, typer.Option("--fast", help="No pauses. The default off a terminal.")] = False,
    stepwise: Annotated[
        bool, typer.Option("--stepwise", help="Wait for Enter after each part, to look at the status page.")
    ] = False,
) -> None:
    """Watch a cluster's life, from the first commit to its end, in under a minute. Needs git, and no AWS account.

    The real controller reads a temporary Git repository and calls a simulated EMR on loopback. Your
    credentials, settings and ledger are neither read nor changed.

    \b
    Example:
      emr-reconciler demo
    """
    with ExitStack() as stack:
        with spinner(lambda: "Starting a simulated EMR"):
            folder = stack.enter_context(sandbox())
            # Only now, since botocore looks for the home folder as it is imported.
            from emr_reconciler.demo.environment import set_up
            from emr_reconciler.demo.output import Narrator
            from emr_reconciler.demo.script import tell

            stage = stack.enter_context(set_up(folder, Narrator(sys.stdout.isatty() and not fast, stepwise)))
        tell(stage)
