"""`history`: what happened to a job flow."""

import json
from collections.abc import Sequence

from rich.text import Text

from emr_reconciler.cli.ledgers import existing_ledger
from emr_reconciler.cli.options import Format, NameArgument, Output, Owner, State
from emr_reconciler.clock import SystemClock
from emr_reconciler.reports.history import History, Row
from emr_reconciler.reports.tables import Cell, columns, plain, print_lines, word
from emr_reconciler.times import iso, span


def history(name: NameArgument, output: Output = Format.TEXT, state: State = None, owner: Owner = "default") -> None:
    """List a job flow's runs, steps and actions, oldest first. Reads the ledger, not EMR.

    \b
    Example:
      emr-reconciler history nightly
    """
    with existing_ledger(state, owner) as ledger:
        record = ledger.named(name)
        past = History.of(ledger.history(record), SystemClock().now())
    if output is Format.JSON:
        print(json.dumps({"id": record.id, "name": record.name} | past.to_json(), indent=2))
    else:
        print_lines(_lines(past) or [plain(f"Nothing has happened to {record.name} yet.")])


def _lines(past: History) -> list[Text]:
    actions: list[dict[str, Cell]] = [
        {"TIME": iso(event.at), "ACTION": word(event.kind), "REVISION": event.revision[:8], "DETAIL": event.text}
        for event in past.actions
    ]
    tables = {
        "Runs": [_row(run, {"CLUSTER": run.cluster_id or ""}) for run in past.runs],
        "Steps": [_row(run, {"STEP": run.name, "CLUSTER": run.cluster_id or ""}) for run in past.steps],
        "Actions": actions,
    }
    return [line for title, rows in tables.items() if rows for line in (Text(), Text(title, "bold"), *_table(rows))][1:]


def _row(run: Row, subject: dict[str, Cell]) -> dict[str, Cell]:
    return {
        "SENT": iso(run.sent_at),
        **subject,
        "OUTCOME": word(run.outcome),
        "DURATION": "" if run.duration is None else span(run.duration),
        "REVISION": run.revision[:8],
        "RUN ID": run.run_id or "",
        "SLOT": iso(run.slot) if run.slot else "",
        "ATTEMPT": str(run.attempt) if run.attempt > 1 else "",
        "REASON": run.reason,
    }


def _table(rows: Sequence[dict[str, Cell]]) -> list[Text]:
    """Without the columns that are empty all the way down."""
    header = [title for title in rows[0] if any(row[title] for row in rows)]
    return columns(header, [[row[title] or "-" for title in header] for row in rows])
