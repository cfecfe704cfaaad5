"""`status`: every job flow, as the ledger has it."""

import json
import sys
from typing import Annotated

import typer

from emr_reconciler.cli.hints import ledger_flags, print_hints
from emr_reconciler.cli.ledgers import existing_ledger
from emr_reconciler.cli.options import Format, Output, Owner, State
from emr_reconciler.clock import SystemClock
from emr_reconciler.reports.exit_codes import Exit
from emr_reconciler.reports.status import controller_errors, report, reports, warnings
from emr_reconciler.reports.tables import print_status


def status(
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="Only this job flow.")] = None,
    output: Output = Format.TEXT,
    state: State = None,
    owner: Owner = "default",
) -> None:
    """Show every job flow as the last pass left it, problems first. Reads the ledger, not EMR.

    \b
    Example:
      emr-reconciler status --output json
    """
    with existing_ledger(state, owner) as ledger:
        assert ledger.head
        head = ledger.head
        now = SystemClock().now()
        flows = [report(ledger.named(name))] if name else reports(ledger.records.values())
        problems = controller_errors(head)
        cautions = warnings(head, ledger.records.values(), now)
    if output is Format.JSON:
        warning = "; ".join(cautions) or None
        document = {"source": head.source, "revision": head.revision, "problems": problems, "warning": warning}
        print(json.dumps(document | {"jobFlows": [flow.to_json() for flow in flows]}, indent=2))
    else:
        print_status(flows, now)
        for problem in problems:
            print(f"error: {problem}", file=sys.stderr)
        for warning in cautions:
            print(f"warning: {warning}", file=sys.stderr)
        print_hints(flows, ledger_flags(state, owner))
    error = bool(problems) or any(flow.has_error for flow in flows)
    raise typer.Exit(Exit.of(error, any(flow.needs_a_person for flow in flows)))
