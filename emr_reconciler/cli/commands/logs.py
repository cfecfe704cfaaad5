"""`logs`: why a job flow failed."""

import json
import os
import sys
from collections.abc import Iterable
from dataclasses import asdict
from typing import Annotated

import typer
from rich.text import Text

from emr_reconciler.aliases import Json
from emr_reconciler.aws.session import Aws
from emr_reconciler.cli.ledgers import existing_ledger
from emr_reconciler.cli.options import Format, NameArgument, Output, Owner, State
from emr_reconciler.cli.progress import spinner
from emr_reconciler.clock import SystemClock
from emr_reconciler.diagnosis.diagnose import Diagnosis, Investigator
from emr_reconciler.diagnosis.last_failure import Incident, incident
from emr_reconciler.errors import UserError
from emr_reconciler.redaction.log_stream import Scrubber
from emr_reconciler.reports.exit_codes import Exit
from emr_reconciler.reports.tables import plain, print_lines, word
from emr_reconciler.times import iso, span

RECENT_BATCHES = 4  # of the history log; a failure that still stands is in the record itself


def logs(
    name: NameArgument,
    step: Annotated[
        str | None, typer.Option("--step", metavar="NAME", help="This step. Default: the failure that matters.")
    ] = None,
    raw: Annotated[bool, typer.Option("--raw", help="Print the whole log, with secrets masked.")] = False,
    output: Output = Format.TEXT,
    state: State = None,
    owner: Owner = "default",
) -> None:
    """Say why a step or a launch failed: EMR's reason, then the telling part of its log in S3.

    \b
    Examples:
      emr-reconciler logs nightly
      emr-reconciler logs warehouse --step load --raw | less
    """
    with existing_ledger(state, owner) as ledger:
        assert ledger.head
        record = ledger.named(name)
        past = ledger.history(record, RECENT_BATCHES)
        investigator = Investigator(Aws, ledger.head, record, SystemClock())
    subject = incident(record, past, step)
    read = [0]
    if raw:
        if subject is None:
            raise UserError(f"{record.name} has run no step and no launch has failed, so there is no log to print")
        return _stream(investigator.raw(subject))
    with spinner(lambda: f"Reading logs: {read[-1] / 1e6:.0f} MB"):
        diagnosis = investigator.diagnose(subject, read.append) if subject else Diagnosis(None)
    if output is Format.JSON:
        print(json.dumps({"id": record.id, "name": record.name} | _document(subject, diagnosis), indent=2))
    elif subject:
        print_lines(_lines(record.name, subject, diagnosis))
    else:
        print_lines([plain(f"{record.name}: no step or launch has failed. `status {record.id}` shows how it stands.")])
    raise typer.Exit(Exit.of(diagnosis.error, needs_a_person=False))


def _stream(blocks: Iterable[str]) -> None:
    try:
        for block in blocks:
            print(block, end="", flush=True)
    except BrokenPipeError:  # the reader has seen enough; Python would try the pipe again as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _document(subject: Incident | None, diagnosis: Diagnosis) -> Json:
    scrub = Scrubber().text
    incident = subject and {
        "step": subject.step,
        "stepId": subject.step_id,
        "clusterId": subject.cluster_id,
        "outcome": subject.outcome,
        "at": iso(subject.at),
        "reason": scrub(subject.reason),
        "clusterReason": scrub(subject.cluster_reason),
        "since": subject.since,
    }
    return {
        "failed": bool(subject and subject.failed),
        "subject": incident,
        "cause": diagnosis.cause and asdict(diagnosis.cause),
        "noLogBecause": diagnosis.obstacle or None,
    }


def _lines(name: str, subject: Incident, diagnosis: Diagnosis) -> list[Text]:
    def fact(label: str, text: str, style: str = "") -> list[Text]:
        return [Text.assemble((f"{label + ':':<9}", "dim"), " ", plain(text, style))] if text else []

    scrub = Scrubber().text
    cause = diagnosis.cause
    when = f" at {iso(subject.at)} ({span(SystemClock().now() - subject.at)} ago)"
    lines = [
        Text.assemble(plain(f"{name}: {_what_failed(subject)}: ", "bold"), word(subject.outcome), when),
        *fact("Where", ", ".join(filter(None, [subject.cluster_id, subject.step_id]))),
        *fact("EMR says", scrub(subject.reason)),
        *fact("Cluster", scrub(subject.cluster_reason)),
        *fact("Since", subject.since),
    ]
    if not subject.failed:
        lines += [Text(), Text("There is no failure to explain." + " --raw prints this step's log." * subject.ran)]
    if cause:
        excerpt = [plain(f"  {line.expandtabs(4)}") for line in cause.excerpt]
        lines += [Text(), plain(cause.title, "bold red"), *([Text(), *excerpt, Text()] if excerpt else [])]
        lines += [*fact("Advice", cause.advice), *fact("Log", cause.address)]
    return lines + ([Text(), *fact("No log", diagnosis.obstacle, "yellow")] if diagnosis.obstacle else [])


def _what_failed(subject: Incident) -> str:
    if subject.step:
        return f"step {subject.step!r}"
    return "the cluster" if subject.cluster and subject.cluster.ready_at else "the launch"
