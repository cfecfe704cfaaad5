"""`describe`: clusters in the shape of DescribeJobFlows."""

import json
import sys
from datetime import UTC, datetime
from typing import Annotated, Any

import typer

from emr_reconciler.aws.emr import Emr
from emr_reconciler.aws.secrets import Secrets
from emr_reconciler.aws.session import Aws
from emr_reconciler.cli.ledgers import records_for_masking
from emr_reconciler.cli.options import Owner, QuotaScale
from emr_reconciler.cli.progress import spinner
from emr_reconciler.clock import SystemClock
from emr_reconciler.describe_job_flows.describe import Describer, Filters
from emr_reconciler.describe_job_flows.shape import STATES
from emr_reconciler.reports.exit_codes import Exit
from emr_reconciler.text import first_few


def _instant(flag: str, help: str) -> Any:
    def parse(text: str) -> float:
        try:
            at = datetime.fromisoformat(text)
            return at.replace(tzinfo=at.tzinfo or UTC).astimezone(UTC).timestamp()
        except (ValueError, OverflowError):
            raise typer.BadParameter(f"{text!r} is not a time; write 2027-01-04 or 2027-01-04T09:30:00Z") from None

    return typer.Option(flag, help=help, parser=parse, metavar="TIME")


def describe(
    ids: Annotated[
        list[str] | None, typer.Option("--id", metavar="ID", help="Only this cluster. Can be repeated.")
    ] = None,
    states: Annotated[
        list[str] | None,
        typer.Option(
            "--state",
            metavar="STATE",
            help="Only job flows in this state: STARTING, BOOTSTRAPPING, RUNNING, WAITING, SHUTTING_DOWN, "
            "TERMINATED, COMPLETED or FAILED. Can be repeated.",
        ),
    ] = None,
    created_after: Annotated[float | None, _instant("--created-after", "ISO 8601; UTC unless it says so.")] = None,
    created_before: Annotated[float | None, _instant("--created-before", "Likewise.")] = None,
    ledger: Annotated[
        str | None,
        typer.Option(
            "--ledger",
            metavar="FILE|URL",
            envvar="EMR_RECONCILER_STATE",
            show_envvar=False,
            help="What other commands call --state. It says which secrets to mask.",
        ),
    ] = None,
    owner: Owner = "default",
    quota_scale: QuotaScale = 1.0,
) -> None:
    """Print any of the account's clusters as the retired DescribeJobFlows did, with secrets masked.

    With no filter: those created in the last two weeks, and live ones created in the last two months.

    \b
    Examples:
      emr-reconciler describe --state FAILED --created-after 2027-01-01
      emr-reconciler describe > emr.json && emr-reconciler plan manifests/ --observed emr.json
    """
    filters = Filters(_split(ids), _old_states(_split(states)), created_after, created_before)
    if created_after is not None and created_before is not None and created_after > created_before:
        raise typer.BadParameter("it is later than --created-before", param_hint="--created-after")
    aws = Aws()
    clock = SystemClock()
    describer = Describer(Emr(aws, clock, quota_scale), Secrets(aws), records_for_masking(ledger, owner, aws))
    with spinner(lambda: f"At the pace of EMR's quota: {describer.done} of {describer.total or '...'} clusters"):
        flows = describer.describe(filters, clock.now())
    print(json.dumps({"JobFlows": flows}, indent=2))
    if describer.too_old:
        _tell(
            "note", f"{first_few(describer.too_old)}: live, but left out as over two months old; pass --id or --state"
        )
    if describer.blanked:
        cause = "the ledger does not say which are secrets, or those cannot be read"
        advice = "check --ledger and --owner, and allow secretsmanager:GetSecretValue and ListSecretVersionIds"
        _tell("note", f"{first_few(describer.blanked)}: all arguments are masked, since {cause}; {advice}")
    for error in describer.errors:
        _tell("error", error)
    raise typer.Exit(Exit.of(bool(describer.errors), needs_a_person=False))


def _split(values: list[str] | None) -> list[str]:
    return [each.strip() for value in values or () for each in value.split(",")]


def _old_states(given: list[str]) -> list[str]:
    states = [state.upper().replace("-", "_") for state in given]
    for typed, state in zip(given, states, strict=True):
        if state not in STATES:
            advice = f"use {', '.join(STATES)}. The ledger is --ledger here"
            raise typer.BadParameter(f"{typed!r} is not a job flow's state; {advice}", param_hint="--state")
    return states


def _tell(kind: str, text: str) -> None:
    print(f"{kind}: {text}", file=sys.stderr)
