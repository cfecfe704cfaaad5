"""`reconcile`: the daemon, or one pass."""

import re
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from emr_reconciler.aws.session import Aws
from emr_reconciler.cli import controller_process, options
from emr_reconciler.cli.hints import ledger_flags
from emr_reconciler.cli.ledgers import existing_ledger, open_store
from emr_reconciler.cli.monitor import Monitoring, read_secret
from emr_reconciler.cli.options import duration, option
from emr_reconciler.controller.reconciler import Reconciler
from emr_reconciler.controller.settings import Settings
from emr_reconciler.errors import UserError
from emr_reconciler.ledger.ledger import Ledger
from emr_reconciler.logging_setup import configure_logs
from emr_reconciler.sources.location import open_source
from emr_reconciler.sources.source import NoSuchPath, Source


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
    listen: Annotated[
        str | None,
        option(
            "--listen",
            "Serve the status page, probes, metrics and webhook. The page has no login. A bare port is on loopback.",
            metavar="[HOST:]PORT",
        ),
    ] = None,
    webhook_secret: Annotated[
        str | None,
        option(
            "--webhook-secret",
            "Turns on POST /webhook. Best given as EMR_RECONCILER_WEBHOOK_SECRET, since others can see a command line.",
            metavar="SECRET",
        ),
    ] = None,
    webhook_secret_file: Annotated[
        Path | None, option("--webhook-secret-file", "The same, read from a file.", metavar="FILE")
    ] = None,
    metrics_file: Annotated[
        Path | None, option("--metrics-file", "Write Prometheus metrics here after each pass.", metavar="FILE")
    ] = None,
    notify: Annotated[
        list[str] | None,
        option(
            "--notify",
            "Send alerts to this Apprise URL. Repeatable, and best given as EMR_RECONCILER_NOTIFY.",
            metavar="URL",
        ),
    ] = None,
) -> None:
    """Create, change and terminate clusters until EMR agrees with the manifests.

    Runs as a daemon unless --once or --wait is given.

    \b
    Examples:
      emr-reconciler reconcile manifests/ --wait
      emr-reconciler reconcile git@example.com:data/emr.git --path prod --prune --listen 8080
    """
    configure_logs()
    if listen and (once or wait):
        raise typer.BadParameter("--listen is for the daemon; with --once or --wait, use --metrics-file")
    if webhook_secret is not None and webhook_secret_file:
        raise typer.BadParameter("give either --webhook-secret (or its variable) or --webhook-secret-file")
    secret = None if once or wait else read_secret(webhook_secret, webhook_secret_file)
    if secret and not listen:
        raise typer.BadParameter("a webhook secret is given, but nothing is served; add --listen")
    monitoring = Monitoring.checked(_address(listen) if listen else None, secret, metrics_file, notify or [])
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
    opened = _open(source, ref, path, verify_signatures, state, owner)
    aws = Aws()
    with controller_process.stop_signal() as stop:
        if not (once or wait or controller_process.await_aws(aws, stop)):
            return
        with closing(open_store(state, owner, aws)) as store:
            reconciler = Reconciler(opened, Ledger(store), aws, settings, aws.clock)
            stop.before_forced_exit = reconciler.scheduler.workers.abandon  # or git would outlive us
            if once or wait:
                raise typer.Exit(
                    controller_process.run_once(reconciler, wait, stop, monitoring, ledger_flags(state, owner))
                )
            controller_process.run_daemon(reconciler, stop, monitoring)


def _open(
    source: str, ref: str | None, path: str | None, signers: Path | None, state: str | None, owner: str
) -> "Source":
    """A missing path is taken for a typo, unless the ledger serves it. Then a disk may be unmounted."""
    opening = partial(open_source, source, ref=ref, path=path, allowed_signers=signers)
    try:
        return opening()
    except NoSuchPath as missing:
        with suppress(UserError), existing_ledger(state, owner) as ledger:
            assert ledger.head
            if (opened := opening(known_as=ledger.head.source)).may_be(ledger.head.source):
                return opened
        raise missing from None


def _address(listen: str) -> tuple[str, int]:
    parts = re.fullmatch(r"(?:(?:\[([0-9a-fA-F:]+)\]|([a-zA-Z0-9.-]*)):)?([0-9]{1,5})", listen)
    if not parts or int(parts[3]) > 65535:
        raise typer.BadParameter("write it like 8080, 0.0.0.0:8080 or [::1]:8080", param_hint="'--listen'")
    return parts[1] or parts[2] or "127.0.0.1", int(parts[3])
