"""What to type next. Findings name commands, but cannot know which ledger the command line chose."""

import shlex
import sys

from emr_reconciler.reports.status import Report


def ledger_flags(state: str | None, owner: str) -> str:
    """Without them, a command would open the default ledger, which may have a job flow of the same name."""
    if state:
        return shlex.join(["--state", state])
    return shlex.join(["--owner", owner]) if owner != "default" else ""


def print_hints(flows: list[Report], flags: str) -> None:
    if failed := next((flow for flow in flows if flow.health == "failed"), None):
        command = f"emr-reconciler logs {failed.id} {flags}".rstrip()
        print(f"hint: to see why it failed, run `{command}`", file=sys.stderr)
    if flags and any(flow.needs_a_person for flow in flows):
        print(f"hint: give `resolve` and `approve` the same ledger, with `{flags}`", file=sys.stderr)
