"""`reconcile`: the daemon, or one pass."""

from typing import Annotated

import typer

from emr_reconciler.cli import options
from emr_reconciler.cli.options import duration, option


def reconcile(
    source: options.SourceArgument,
    once: Annotated[bool, option("--once", "Do all that can be done now, then exit. For cron.")] = False,
    wait: Annotated[bool, option("--wait", "Like --once, but stay until everything has settled.")] = False,
    ref: options.Ref = None,
    path: options.SubPath = None,
    verify_signatures: options.Signers = None,
    state: options.State = None,
    owner: options.Owner = "default",
    rebind: Annotated[bool, option("--rebind", "Accept a source that has moved, or an older commit.")] = False,
    prune: options.Prune = False,
    prune_after: options.PruneAfter = None,
    staging: options.Staging = None,
    max_instances: options.MaxInstances = None,
    interval: Annotated[float | None, duration("--interval", "Between polls. Default: 30s, or 5s with --wait.")] = None,
    audit_interval: Annotated[
        float | None, duration("--audit-interval", "Every cluster is re-read within this. Default: 30m.")
    ] = None,
    full: Annotated[bool, option("--full", "Re-read every cluster now.")] = False,
    settle: Annotated[
        float | None, duration("--settle", "How long to look for a request that got no reply. Default: 20m.")
    ] = None,
    quota_scale: options.QuotaScale = 1.0,
) -> None:
    """Create, change and terminate clusters until EMR agrees with the manifests.

    Runs as a daemon unless --once or --wait is given.

    \b
    Examples:
      emr-reconciler reconcile manifests/ --once --wait
      emr-reconciler reconcile git@example.com:data/emr.git --path prod --prune
    """
    from contextlib import closing

    from emr_reconciler.aws.session import Aws
    from emr_reconciler.cli import running
    from emr_reconciler.cli.logging_setup import configure_logs
    from emr_reconciler.cli.wiring import open_store
    from emr_reconciler.clock import SystemClock
    from emr_reconciler.controller.reconciler import Reconciler
    from emr_reconciler.controller.settings import Settings
    from emr_reconciler.ledger.book import Ledger
    from emr_reconciler.sources.opening import open_source

    configure_logs()
    settings = Settings(
        owner=owner,
        rebind=rebind,
        prune=prune,
        prune_after=prune_after,
        audit_interval=audit_interval or Settings.audit_interval,
        full=full,
        staging=staging,
        max_instances=max_instances,
        quota_scale=quota_scale,
        settle=settle or Settings.settle,
        interval=interval or (5 if wait else Settings.interval),
        narrate=not (once or wait),
    )
    opened, aws = open_source(source, ref=ref, path=path, allowed_signers=verify_signatures), Aws()
    with running.stop_signal() as stop:
        if not (once or wait or running.await_aws(aws, stop)):
            return
        with closing(open_store(state, owner, aws)) as store:
            reconciler = Reconciler(opened, Ledger(store), aws, settings, SystemClock())
            if once or wait:
                raise typer.Exit(running.run_once(reconciler, wait, stop))
            running.run_daemon(reconciler, stop)
