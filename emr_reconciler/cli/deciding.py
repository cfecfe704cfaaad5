"""`resolve` and `approve`: a person's decisions, written to the ledger."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from emr_reconciler.cli.options import NameArgument, Owner, State
from emr_reconciler.clock import SystemClock
from emr_reconciler.model.problems import UserError

if TYPE_CHECKING:
    from emr_reconciler.ledger.book import Ledger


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
    from emr_reconciler.cli.ledgers import existing_ledger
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
    from emr_reconciler.cli.ledgers import existing_ledger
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
