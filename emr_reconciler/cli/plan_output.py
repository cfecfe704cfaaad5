"""A plan as text, JSON or Markdown."""

import json
import re
from collections import Counter
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

from rich.text import Text

from emr_reconciler.cli.exits import Exit
from emr_reconciler.cli.options import PlanFormat
from emr_reconciler.cli.tables import finding_line, plain, print_lines
from emr_reconciler.model.actions import Action
from emr_reconciler.model.record import Change
from emr_reconciler.model.report import Report, reports

if TYPE_CHECKING:
    from emr_reconciler.controller.reconciler import Reconciler

_SIGNS = {"launch": "+", "add": "+", "submit": "+", "cancel": "-", "release": "-", "terminate": "-"}
_COLOURS = {"+": "green", "-": "red", "~": "yellow"}
MARKDOWN_CHARACTERS = 60_000  # a GitHub comment holds 65,536


@dataclass(frozen=True)
class Entry:
    flow: Report
    actions: tuple[Action, ...]

    @property
    def held_changes(self) -> list[Change]:
        """Differences that no action covers yet: they are blocked, or wait for something."""
        covered = {change for action in self.actions for change in action.changes}
        return [change for change in self.flow.changes if change not in covered]

    @property
    def differs(self) -> bool:
        return bool(self.actions or self.flow.changes)


@dataclass(frozen=True)
class Preview:
    revision: str
    entries: list[Entry]
    problems: list[str]

    @classmethod
    def of(cls, reconciler: "Reconciler") -> "Preview":
        actions = {id: plan.actions for id, plan in reconciler.plans.items()}
        entries = [Entry(flow, actions.get(flow.id, ())) for flow in reports(reconciler.ledger.records.values())]
        return cls(reconciler.snapshot.revision, entries, reconciler.desired.problems)

    def exit_code(self, on_changes: bool) -> Exit:
        error = bool(self.problems) or any(entry.flow.has_error for entry in self.entries)
        changes = on_changes and any(entry.differs for entry in self.entries)
        return Exit.of(error, any(entry.flow.needs_a_person for entry in self.entries), changes)

    @property
    def summary(self) -> str:
        counts = Counter(f"to {verb}" for entry in self.entries for verb in {each.verb: None for each in entry.actions})
        flows = [entry.flow for entry in self.entries]
        counts["needing a person"] = sum(flow.needs_a_person for flow in flows)
        counts["in sync"] = sum(flow.sync == "in sync" and not flow.needs_a_person for flow in flows)
        counts["in error"] = len(self.problems) + sum(flow.has_error for flow in flows)
        lead = "Plan" if any(entry.actions for entry in self.entries) else "Nothing to do"
        return (
            f"{lead}: "
            + (", ".join(f"{count} {what}" for what, count in counts.items() if count) or "no changes")
            + "."
        )


def print_preview(preview: Preview, output: PlanFormat) -> None:
    if output is PlanFormat.JSON:
        print(json.dumps(_document(preview), indent=2))
    elif output is PlanFormat.MARKDOWN:
        print(_markdown(preview))
    else:
        print_lines(text_lines(preview))


def text_lines(preview: Preview) -> list[Text]:
    lines = [plain(f"error: {problem}", "red") for problem in preview.problems] + [Text()] * bool(preview.problems)
    for entry in preview.entries:
        if body := _entry_lines(entry):
            lines += [plain(_title(entry), "bold"), *(Text("  ") + line for line in body), Text()]
    return [*lines, plain(preview.summary, "bold")]


def _title(entry: Entry) -> str:
    return entry.flow.name + (f" ({entry.flow.cluster_id}, {entry.flow.state})" if entry.flow.cluster_id else "")


def _entry_lines(entry: Entry) -> list[Text]:
    lines = []
    for action in entry.actions:
        sign = _SIGNS.get(action.verb, "~")
        lines.append(plain(f"{sign} {action.verb}: {action.reason}", _COLOURS[sign]))
        lines += map(_change_line, action.changes)
    return (
        lines + [finding_line(finding) for finding in entry.flow.findings] + list(map(_change_line, entry.held_changes))
    )


def _change_line(change: Change) -> Text:
    sign = "+" if change.old is None else "-" if change.new is None else "~"
    values = " -> ".join(value or '""' for value in (change.old, change.new) if value is not None)
    return Text.assemble("    ", (sign, _COLOURS[sign]), plain(f" {change.path}: "), plain(values, _COLOURS[sign]))


def _document(preview: Preview) -> dict[str, object]:
    flows = [
        entry.flow.to_json()
        | {
            "actions": [
                {
                    "action": each.verb,
                    "operation": each.operation,
                    "reason": each.reason,
                    "changes": list(map(asdict, each.changes)),
                }
                for each in entry.actions
            ]
        }
        for entry in preview.entries
    ]
    return {"revision": preview.revision, "summary": preview.summary, "problems": preview.problems, "jobFlows": flows}


def _markdown(preview: Preview) -> str:
    """All that users or EMR wrote stands in code fences, where it cannot become a link, a mention or HTML."""
    blocks = [[f"- error: {plain(problem)}" for problem in preview.problems[:50]]] if preview.problems else []
    entries = sorted(preview.entries, key=lambda entry: not any(action.ends_cluster for action in entry.actions))
    for entry in entries:
        # A diff fence colours a line by its first character.
        lines = [
            re.sub(r"^( *)([-+~])", r"\2\1", line.plain).replace("~", "!", line.plain.lstrip().startswith("~"))
            for line in _entry_lines(entry)
        ]
        blocks += [[f"@@ {plain(_title(entry))} @@", *lines]] if lines else []
    parts, size = [f"### EMR plan for `{preview.revision[:12]}`", f"**{preview.summary}**"], 0
    for index, block in enumerate(blocks):
        body = "\n".join(block)
        if (size := size + len(body) + 20) > MARKDOWN_CHARACTERS:
            parts.append(f"{len(blocks) - index} more do not fit in a comment; run `emr-reconciler plan` to see them.")
            break
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
        parts.append(f"{fence}diff\n{body}\n{fence}")
    return "\n\n".join(parts)
