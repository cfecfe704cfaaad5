"""`plan`: what `reconcile` would do."""

from typing import Annotated

import typer

from emr_reconciler.cli import options
from emr_reconciler.cli.options import PlanFormat, option


def plan(
    source: options.SourceArgument,
    output: Annotated[
        PlanFormat, option("--output", "The output format. markdown suits a pull request.")
    ] = PlanFormat.TEXT,
    exit_code: Annotated[bool, option("--exit-code", "Exit with 4 if there are changes.")] = False,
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
    Example:
      emr-reconciler plan manifests/ --output markdown
    """
    from contextlib import closing

    from emr_reconciler.aws.session import Aws
    from emr_reconciler.cli.logging_setup import configure_logs
    from emr_reconciler.cli.plan_output import Preview, print_preview
    from emr_reconciler.cli.progress import showing_progress
    from emr_reconciler.cli.wiring import open_store
    from emr_reconciler.clock import SystemClock
    from emr_reconciler.controller.reconciler import Reconciler
    from emr_reconciler.controller.settings import Settings
    from emr_reconciler.ledger.book import Ledger
    from emr_reconciler.sources.opening import open_source

    configure_logs()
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
    opened, aws = open_source(source, ref=ref, path=path), Aws()
    with closing(open_store(state, owner, aws)) as store:
        reconciler = Reconciler(opened, Ledger(store, dry=True), aws, settings, SystemClock())
        with showing_progress(reconciler):
            reconciler.once()
    preview = Preview.of(reconciler)
    print_preview(preview, output)
    raise typer.Exit(preview.exit_code(exit_code))
