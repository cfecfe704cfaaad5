"""`resolve` and `approve`: a person's decisions, written to the ledger."""

from collections.abc import Callable
from contextlib import suppress
from typing import Annotated

import typer

from emr_reconciler.cli.ledgers import existing_ledger
from emr_reconciler.cli.options import NameArgument, Owner, State
from emr_reconciler.clock import SystemClock
from emr_reconciler.errors import UserError
from emr_reconciler.ledger.ledger import Ledger
from emr_reconciler.ledger.store import Conflict, LockTaken
from emr_reconciler.planning import claims
from emr_reconciler.planning.update import operator
from emr_reconciler.planning.update.operator import Busy
from emr_reconciler.state.cluster import Approval
from emr_reconciler.state.record import Record
from emr_reconciler.state.run import Resolution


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
    if retry == skip:
        raise typer.BadParameter("give exactly one of --retry and --skip")
    resolution = Resolution.RETRY if retry else Resolution.SKIP

    def change(ledger: Ledger) -> None:
        record, resolved = operator.resolve(ledger.named(name), resolution, step, SystemClock().now())
        ledger.save(record)
        print(f"{record.id}: the next pass will {resolution}: {', '.join(resolved)}")

    with existing_ledger(state, owner) as ledger:
        _despite_conflicts(ledger, change)


def approve(
    digest: Annotated[str, typer.Argument(metavar="DIGEST", help="As `status` or `plan` printed it.")],
    state: State = None,
    owner: Owner = "default",
) -> None:
    """Allow what a blocked finding describes: one set of terminations, or taking over from a ledger that is lost.

    Protection and running steps still count.

    \b
    Example:
      emr-reconciler approve 3fa1c9d2
    """

    def change(ledger: Ledger) -> None:
        waiting = [record for record in ledger.records.values() if record.status.approval == digest]
        if _settle_dispute(ledger, digest, waiting):
            return
        ending = [record for record in waiting if record.cluster and record.cluster.approval is Approval.AWAITED]
        if not ending:
            raise UserError(f"approval {digest} is given already, or out of date; the next pass shows what is left")
        for record in ending:
            assert record.cluster
            ledger.save(operator.approve_end(record, SystemClock().now()))
            print(f"{record.id}: the next pass may terminate {record.cluster.id}")

    with existing_ledger(state, owner) as ledger:
        waiting = {record.status.approval for record in ledger.records.values()} - {None}
        if digest not in waiting:
            advice = (
                f"the set has changed; see `status` for {', '.join(map(str, waiting))}"
                if waiting
                else "run `reconcile --once` first, if only `plan` has seen it"
            )
            raise UserError(f"nothing waits for approval {digest}; {advice}")
        _despite_conflicts(ledger, change)


def _settle_dispute(ledger: Ledger, digest: str, waiting: list[Record]) -> bool:
    """Whether the digest is that of another ledger's claim on our ids."""
    head = ledger.head
    now = SystemClock().now()
    assert head
    blocked = [id for id, record in ledger.records.items() if record.status.approval]
    disputes = claims.disputes(head, ledger.records, blocked).values()
    if not (dispute := next((each for each in disputes if each.approval == digest), None)):
        return False
    ledger.save_head(claims.approved(head, dispute, now))
    if dispute.takes_over:
        print("the next pass takes over the other ledger's clusters, and holds work that left no trace in EMR")
    else:
        print(f"the next pass launches this ledger's own clusters, as owner {head.owner!r}")
    for record in waiting:
        with suppress(Conflict, Busy):  # the head is what counts; this is for `status` and `history`
            ledger.save(operator.note_settled_dispute(record, now))
    return True


def _despite_conflicts(ledger: Ledger, change: Callable[[Ledger], None]) -> None:
    if ledger.needs_migration:  # our write would stop a controller of the earlier release in mid-pass
        try:
            ledger.store.acquire("a command that is upgrading the ledger")
        except LockTaken as taken:
            raise UserError(f"the ledger is in use by an earlier release: {taken}; upgrade that one first") from None
        ledger.refresh()
    for _ in range(150):
        try:
            return change(ledger)
        except (Conflict, Busy):
            SystemClock().sleep(0.5)
            ledger.refresh()
    raise UserError("the controller keeps changing this record; try again")
