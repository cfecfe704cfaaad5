"""Job flows as text for people. What users or EMR wrote is never read as markup or as terminal codes."""

import re
import sys
from collections.abc import Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from emr_reconciler.reports.status import Report
from emr_reconciler.state.findings import NEEDS_A_PERSON, Finding, Kind
from emr_reconciler.times import span

_STYLES = {
    **dict.fromkeys(("failed", "error"), "red"),
    **dict.fromkeys(
        (*set(NEEDS_A_PERSON) - {Kind.FAILED}, "degraded", "retrying", "orphaned", "out of sync"), "yellow"
    ),
    **dict.fromkeys(("progressing", "waiting"), "cyan"),
    **dict.fromkeys(("healthy", "succeeded", "in sync"), "green"),
}
_LESSER_COLUMNS = ("REVISION", "SIZE", "CLUSTER", "CHECKED")
Cell = str | Text


def console() -> Console:
    return Console(soft_wrap=True, highlight=False, markup=False, emoji=False)


def plain(text: str, style: str = "") -> Text:
    return Text(re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda bad: repr(bad[0])[1:-1], text), style)


def word(state: str) -> Text:
    return plain(state, _STYLES.get(state, ""))


def columns(header: Sequence[str], rows: Sequence[Sequence[Cell]]) -> list[Text]:
    """One line for each row, never wrapped or cut, so that grep and awk work on it."""
    table = [[Text(title, "bold") for title in header]] if header else []
    table += [[plain(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    widths = [max(cell_len(cell.plain) for cell in column) for column in zip(*table, strict=True)]
    lines = []
    for row in table:
        line = Text()
        for cell, width in zip(row, widths, strict=True):
            line.append(cell).append(" " * (width - cell_len(cell.plain) + 2))
        line.rstrip()
        lines.append(line)
    return lines


def print_lines(lines: Sequence[Text]) -> None:
    if sys.stdout.isatty():
        console().print(Text("\n").join(lines))
    else:
        print("\n".join(line.plain for line in lines))


def finding_line(finding: Finding, lead: str = "") -> Text:
    return Text.assemble(plain(lead), word(finding.kind), ": ", plain(finding.text))


def print_status(flows: list[Report], now: float, leave_out: Sequence[Kind] = ()) -> None:
    header = ["NAME", "HEALTH", "SYNC", "CLUSTER", "STATE", "SIZE", "STEPS", "REVISION", "CHECKED", "NEXT SLOT"]
    rows: list[list[Cell]] = [
        [
            flow.name,
            word(flow.health),
            word(flow.sync),
            flow.cluster_id or "-",
            flow.state or "-",
            str(flow.size or "-"),
            _steps(flow),
            flow.revision[:8] or "-",
            f"{span(now - flow.checked_at)} ago" if flow.checked_at else "-",
            f"in {span(flow.next_slot - now)}" if flow.next_slot else "-",
        ]
        for flow in flows
    ]
    shown = header if any(flow.next_slot for flow in flows) else header[:-1]
    findings = [
        finding_line(each, f"{flow.name}: ") for flow in flows for each in flow.findings if each.kind not in leave_out
    ]
    table = _fitted(shown, [dict(zip(header, row, strict=True)) for row in rows])
    print_lines([*table, *([Text(), *findings] if findings else [])])


def _fitted(header: list[str], rows: list[dict[str, Cell]]) -> list[Text]:
    """A narrow terminal does without the lesser columns, since a wrapped table cannot be read. A pipe gets them all."""
    for count in range(len(_LESSER_COLUMNS) + 1):
        kept = [title for title in header if title not in _LESSER_COLUMNS[:count]]
        lines = columns(kept, [[row[title] for title in kept] for row in rows])
        if not sys.stdout.isatty() or max(line.cell_len for line in lines) <= console().width:
            break
    return lines


def progress_table(flows: list[Report]) -> Text:
    rows: list[list[Cell]] = [
        [f"  {flow.name}", flow.state or "-", _steps(flow), plain(flow.findings[-1].text, "dim")] for flow in flows
    ]
    return Text("\n", no_wrap=True, overflow="ellipsis").join(columns((), rows))


def _steps(flow: Report) -> str:
    return f"{flow.steps_done}/{flow.steps_total}" if flow.steps_total else "-"
