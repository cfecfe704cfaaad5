"""A plan as text, JSON or Markdown."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict
from enum import StrEnum
from typing import NamedTuple

from rich.text import Text

from emr_reconciler.planning.actions import Action
from emr_reconciler.reports.plan import VERBS, Entry, Preview
from emr_reconciler.reports.tables import finding_line, plain, print_lines
from emr_reconciler.state.findings import Kind
from emr_reconciler.state.status import Change
from emr_reconciler.text import counted
from emr_reconciler.times import iso

MARKDOWN_BYTES = 60_000  # a GitHub comment holds 65,536 characters
_BLOCK_LINES, _LINE_CHARACTERS = 60, 400  # in Markdown, so that no one job flow crowds out the rest
_COLOURS = {"+": "green", "-": "red", "~": "yellow"}


class PlanFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"


def print_preview(preview: Preview, output: PlanFormat) -> None:
    if output is PlanFormat.JSON:
        print(json.dumps(_document(preview), indent=2))
    elif output is PlanFormat.MARKDOWN:
        print(_markdown(preview))
    else:
        print_lines(text_lines(preview))


class _Line(NamedTuple):
    sign: str
    depth: int
    text: Text

    def for_a_terminal(self) -> Text:
        sign = (f"{self.sign} ", _COLOURS[self.sign]) if self.sign else ""
        return Text.assemble("  " + "    " * self.depth, sign, self.text)

    def for_a_diff(self) -> str:
        """A diff fence colours a line by its first character."""
        text = self.text.plain
        text = text if len(text) <= _LINE_CHARACTERS else text[:_LINE_CHARACTERS] + " ..."
        return f"{self.sign.replace('~', '!') or ' '} {'    ' * self.depth}{text}"


def text_lines(preview: Preview) -> list[Text]:
    blocks = [[plain(f"error: {problem}", "red") for problem in preview.problems]]
    for entry in preview.entries:
        if body := _entry_lines(entry):
            title = Text.assemble(plain(entry.flow.name, "bold"), plain(_whereabouts(entry), "dim"))
            blocks.append([title, *(line.for_a_terminal() for line in body)])
    blocks.append([plain(f"note: {note}") for note in preview.notes])
    return [*(line for block in blocks if block for line in (*block, Text())), plain(preview.summary, "bold")]


def _whereabouts(entry: Entry) -> str:
    return f" ({entry.flow.cluster_id}, {entry.flow.state})" if entry.flow.cluster_id else ""


def _entry_lines(entry: Entry) -> list[_Line]:
    lines = []
    for action in entry.actions:
        sign = VERBS[action.verb][0]
        heading = Text.assemble((action.verb.value, f"bold {_COLOURS[sign]}"), plain(f": {action.reason}"))
        lines += [_Line(sign, 0, heading), *_change_lines(action.changes)]
    if entry.new_schedules:
        when = f": the next slot is {iso(entry.flow.next_slot)}" if entry.flow.next_slot else ""
        heading = Text.assemble(("schedule", "bold green"), when)
        lines += [_Line("+", 0, heading), *_change_lines(entry.new_schedules)]
    # What is blocked or waiting comes last, so that the held changes stand under their cause.
    findings = sorted(
        entry.flow.findings, key=lambda finding: (finding.kind is not Kind.NOTE, finding.kind is Kind.BLOCKED)
    )
    lines += [_Line("", 0, finding_line(finding)) for finding in findings]
    return lines + _change_lines(entry.held_changes)


def _change_lines(changes: Sequence[Change]) -> list[_Line]:
    width = max((len(change.path) for change in changes if len(change.path) <= 44), default=0) + 1
    lines = []
    for change in changes:
        if change.old is None:
            sign = "+"
        else:
            sign = "-" if change.new is None else "~"
        sides = ((change.old, "red"), (change.new, "green"))
        values = Text(" -> ").join(plain(value or '""', colour) for value, colour in sides if value is not None)
        lines.append(_Line(sign, 1, Text.assemble(plain(f"{change.path}:".ljust(width)), " ", values)))
    return lines


def _document(preview: Preview) -> dict[str, object]:
    def described(action: Action) -> dict[str, object]:
        changes = list(map(asdict, action.changes))
        return {"action": action.verb, "operation": action.operation, "reason": action.reason, "changes": changes}

    return {
        "revision": preview.revision,
        "summary": preview.summary,
        "problems": preview.problems,
        "notes": preview.notes,
        "jobFlows": [
            each.flow.to_json()
            | {"actions": list(map(described, each.actions)), "newSchedules": list(map(asdict, each.new_schedules))}
            for each in preview.entries
        ],
    }


def _markdown(preview: Preview) -> str:
    """All that users or EMR wrote stands in code fences, where it cannot become a link, a mention or HTML."""
    parts = [f"### EMR plan for `{preview.revision[:12]}`", f"**{preview.summary}**"]
    if ending := sum(entry.ends_cluster for entry in preview.entries):
        parts.append(f"> [!CAUTION]\n> This ends {counted(ending, 'cluster')}, and all data in HDFS there.")
    blocks = [
        _fenced("errors in the source", [_Line("-", 0, plain(problem)) for problem in preview.problems]),
        _fenced("notes", [_Line("", 0, plain(note)) for note in preview.notes]),
        *(_fenced(entry.flow.name + _whereabouts(entry), _entry_lines(entry)) for entry in preview.entries),
    ]
    blocks = list(filter(None, blocks))
    size = 0
    for index, block in enumerate(blocks):
        if (size := size + len(block.encode()) + 2) > MARKDOWN_BYTES:
            parts.append(f"{len(blocks) - index} more do not fit in a comment; run `emr-reconciler plan` to see them.")
            break
        parts.append(block)
    return "\n\n".join(parts)


def _fenced(title: str, lines: Sequence[_Line]) -> str:
    if not lines:
        return ""
    # Details go before any action or finding does.
    kept = set(sorted(range(len(lines)), key=lambda index: lines[index].depth)[:_BLOCK_LINES])
    shown = [line.for_a_diff() for index, line in enumerate(lines) if index in kept]
    rest = [f"  ... and {len(lines) - len(kept)} more lines"] if len(lines) > len(kept) else []
    body = "\n".join([f"@@ {plain(title).plain} @@", *shown, *rest])
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    return f"{fence}diff\n{body}\n{fence}"
