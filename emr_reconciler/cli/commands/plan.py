"""`plan`: what `reconcile` would do."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from emr_reconciler.cli import options
from emr_reconciler.cli.ledgers import open_store
from emr_reconciler.cli.options import option
from emr_reconciler.cli.progress import showing_progress, spinner
from emr_reconciler.clock import SystemClock
from emr_reconciler.controller.fetcher import loader_for
from emr_reconciler.controller.settings import Settings
from emr_reconciler.describe_job_flows.offline_plan import SavedPlan
from emr_reconciler.describe_job_flows.saved_file import read_job_flows
from emr_reconciler.ledger.ledger import Ledger
from emr_reconciler.logging_setup import configure_logs
from emr_reconciler.planning.actions import SubmitSteps
from emr_reconciler.reports.plan import Preview, schedules
from emr_reconciler.reports.plan_formats import PlanFormat, print_preview
from emr_reconciler.sources.location import open_source
from emr_reconciler.sources.source import Source, SourceError
from emr_reconciler.state.record import Record


def plan(
    source: options.SourceArgument,
    output: Annotated[
        PlanFormat, option("--output", "The output format. markdown suits a pull request.")
    ] = PlanFormat.TEXT,
    exit_code: Annotated[bool, option("--exit-code", "Exit with 4 if there are changes.")] = False,
    observed: Annotated[
        Path | None,
        option(
            "--observed",
            "Compare with what `describe` or DescribeJobFlows printed, as JSON or XML. Needs no AWS access.",
            metavar="FILE",
        ),
    ] = None,
    ref: options.Ref = None,
    path: options.SubPath = None,
    state: options.State = None,
    owner: options.Owner = "default",
    prune: options.Prune = False,
    prune_after: options.PruneAfter = None,
    staging: options.Staging = None,
    max_instances: options.MaxInstances = None,
    quota_scale: options.QuotaScale = 1.0,
) -> None:
    """Show what `reconcile` would do, and why. Reads every cluster afresh, and writes nothing.

    \b
    Examples:
      emr-reconciler plan manifests/ --output markdown
      emr-reconciler plan manifests/ --observed emr.json
    """
    settings = Settings(
        owner=owner,
        prune=prune,
        prune_after=prune_after,
        full=True,
        staging=staging,
        max_instances=max_instances,
        quota_scale=quota_scale,
        narrate=False,
    )
    opened = open_source(source, ref=ref, path=path)
    preview = _against_file(opened, settings, state, observed) if observed else _against_emr(opened, settings, state)
    print_preview(preview, output)
    raise typer.Exit(preview.exit_code(exit_code))


def _against_emr(source: Source, settings: Settings, state: str | None) -> Preview:
    from emr_reconciler.aws.session import Aws
    from emr_reconciler.controller.reconciler import Reconciler

    configure_logs()
    aws = Aws()
    with closing(open_store(state, settings.owner, aws)) as store:
        reconciler = Reconciler(source, Ledger(store, dry=True), aws, settings, aws.clock)
        try:
            with showing_progress(reconciler):
                reconciler.ledger.refresh()
                before = schedules(reconciler.ledger.records.values())
                reconciler.once()
        except SourceError:
            # With no ledger and no valid manifest there is no pass, but a pull request still needs its comment.
            if not (reconciler.desired.snapshot and reconciler.desired.problems):
                raise
    return Preview.of(reconciler, before)


def _against_file(source: Source, settings: Settings, state: str | None, file: Path) -> Preview:
    with spinner(lambda: f"Comparing with {file}"):
        flows = read_job_flows(file)
        snapshot = loader_for(settings).load(source.fetch())
        records, notes = _saved_records(state, settings.owner)
        if not (snapshot.manifests or records or snapshot.problems):
            raise SourceError(f"{source.label} holds no JobFlow manifests; check the path")
        saved = SavedPlan(source, snapshot, settings, flows, records, SystemClock().now())
        plans = saved.plans()
    if not state and any(isinstance(action, SubmitSteps) for plan in plans.values() for action in plan.actions[:1]):
        notes.append("no ledger was read, so steps that ran on an earlier cluster show as due; pass --state FILE")
    if saved.not_compared:
        notes.append(f"not compared, since the file cannot show them: {', '.join(sorted(saved.not_compared))}")
    return Preview.of_plans(snapshot, plans, [plan.record for plan in plans.values()], notes)


def _saved_records(state: str | None, owner: str) -> tuple[dict[str, Record] | None, list[str]]:
    """And a note, if a ledger was named and cannot be used."""
    if not state:
        return None, []
    if state.startswith("s3://"):
        return None, [f"the ledger {state} was not read, since --observed makes no call to AWS"]
    with closing(open_store(state, owner)) as store:
        ledger = Ledger(store, dry=True)
        ledger.refresh()
    return (ledger.records, []) if ledger.head else (None, [f"there is no ledger at {state}"])
