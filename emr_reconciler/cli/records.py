"""The commands that work on the ledger alone: status, resolve and approve."""

import json
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from emr_reconciler.cli.exits import Exit
from emr_reconciler.cli.options import Format, NameArgument, Output, Owner, State
from emr_reconciler.clock import SystemClock
from emr_reconciler.model.problems import UserError

if TYPE_CHECKING:
    from emr_reconciler.ledger.book import Ledger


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
    from emr_reconciler.cli.wiring import existing_ledger
    from emr_reconciler.model.report import audit_warning, report, reports

    with existing_ledger(state, owner) as ledger:
        assert ledger.head
        head, now = ledger.head, SystemClock().now()
        flows = [report(ledger.named(name))] if name else reports(ledger.records.values())
        warning = audit_warning(ledger.records.values(), head.audit_interval, now)
    if output is Format.JSON:
        document = {"source": head.source, "revision": head.revision, "problems": head.problems, "warning": warning}
        print(json.dumps(document | {"jobFlows": [flow.to_json() for flow in flows]}, indent=2))
    else:
        from emr_reconciler.cli.hints import ledger_flags, print_hints
        from emr_reconciler.cli.tables import print_status

        print_status(flows, now)
        for line in [
            *(f"error: {problem}" for problem in head.problems),
            *([f"warning: {warning}"] if warning else []),
        ]:
            print(line, file=sys.stderr)
        print_hints(flows, ledger_flags(state, owner))
    error = bool(head.problems) or any(flow.has_error for flow in flows)
    raise typer.Exit(Exit.of(error, any(flow.needs_a_person for flow in flows)))


def resolve(
    name: NameArgument,
    retry: Annotated[bool, typer.Option("--retry", help="Run the failed or held work again.")] = False,
    skip: Annotated[bool, typer.Option("--skip", help="Take it as done, and go on.")] = False,
    step: Annotated[
        str | None, typer.Option("--step", metavar="NAME", help="Only this step of a long-running cluster.")
    ] = None,
    state: State = None,
    owner: Owner = "default",
) -> None:
    """End a hold, or acknowledge a failure. Works while a daemon runs.

    \b
    Example:
      emr-reconciler resolve warehouse --retry
    """
    from emr_reconciler.cli.wiring import existing_ledger
    from emr_reconciler.planning import verdicts

    if retry == skip:
        raise typer.BadParameter("give exactly one of --retry and --skip")

    def change(ledger: "Ledger") -> None:
        record, resolved = verdicts.resolve(ledger.named(name), "retry" if retry else "skip", step, SystemClock().now())
        ledger.save(record)
        print(f"{record.id}: the next pass will {'retry' if retry else 'skip'}: {', '.join(resolved)}")

    with existing_ledger(state, owner) as ledger:
        _despite_conflicts(ledger, change)


def approve(
    digest: Annotated[str, typer.Argument(metavar="DIGEST", help="As `status` or `plan` printed it.")],
    state: State = None,
    owner: Owner = "default",
) -> None:
    """Allow one named set of terminations. Protection and running steps still count.

    \b
    Example:
      emr-reconciler approve 3fa1c9d2
    """
    from emr_reconciler.cli.wiring import existing_ledger
    from emr_reconciler.planning import verdicts

    def change(ledger: "Ledger") -> None:
        for before in [record for record in ledger.records.values() if record.status.approval == digest]:
            ledger.save(record := verdicts.approve(before, SystemClock().now()))
            print(f"{record.id}: the next pass may terminate {record.approved}")

    with existing_ledger(state, owner) as ledger:
        waiting = {record.status.approval for record in ledger.records.values()} - {None}
        if digest not in waiting:
            advice = (
                f"the set has changed; see `status` for {', '.join(map(str, waiting))}"
                if waiting
                else "run `reconcile --once` first, if only `plan` has seen it"
            )
            raise UserError(f"no terminations wait for approval {digest}; {advice}")
        _despite_conflicts(ledger, change)


def _despite_conflicts(ledger: "Ledger", change: Callable[["Ledger"], None]) -> None:
    from emr_reconciler.ledger.store import Conflict
    from emr_reconciler.planning.verdicts import Busy

    for _ in range(120):
        try:
            return change(ledger)
        except (Conflict, Busy):
            SystemClock().sleep(0.5)
            ledger.refresh()
    raise UserError("the controller keeps changing this record; try again")
