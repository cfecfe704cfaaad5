"""Connects passes to alerts, metrics and the page. Each of those is imported only if it was asked for."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import structlog

from emr_reconciler.aws.session import Aws
from emr_reconciler.controller.daemon import Daemon
from emr_reconciler.controller.reconciler import Reconciler
from emr_reconciler.errors import UserError
from emr_reconciler.files import read_at_most
from emr_reconciler.ledger.store import Conflict, LockTaken

if TYPE_CHECKING:
    from emr_reconciler.reports.alerts import Alerts
    from emr_reconciler.reports.metrics import Metrics
    from emr_reconciler.reports.notify import Notifier
    from emr_reconciler.web.view import View

log = structlog.get_logger()

MAX_SECRET_BYTES = 4096


@dataclass(frozen=True)
class Monitoring:
    """What the command line asked for."""

    listen: tuple[str, int] | None = None
    webhook_secret: bytes | None = field(default=None, repr=False)
    metrics_file: Path | None = None
    notifiers: "Sequence[Notifier]" = ()

    @classmethod
    def checked(
        cls, listen: tuple[str, int] | None, secret: bytes | None, metrics_file: Path | None, urls: list[str]
    ) -> "Monitoring":
        if metrics_file and not metrics_file.parent.is_dir():
            raise UserError(f"the folder {metrics_file.parent} does not exist; create it, or correct --metrics-file")
        if not urls:
            return cls(listen, secret, metrics_file)
        from emr_reconciler.reports.notify import Notifier

        return cls(listen, secret, metrics_file, [Notifier(url, urls.index(url) + 1) for url in dict.fromkeys(urls)])


def read_secret(text: str | None, file: Path | None) -> bytes | None:
    if file:
        secret = read_at_most(file, MAX_SECRET_BYTES, "check --webhook-secret-file") or b""
    elif text is None:
        return None
    else:
        secret = text.encode(errors="surrogateescape")
    if not secret.strip() or len(secret) > MAX_SECRET_BYTES:
        raise UserError(f"the webhook secret must be 1 to {MAX_SECRET_BYTES} bytes; `openssl rand -hex 32` makes one")
    return secret.strip()


class Monitor:
    def __init__(self, reconciler: Reconciler, asked: Monitoring, lasting: bool) -> None:
        self._reconciler = reconciler
        self._asked = asked
        self._alerts: Alerts | None = None
        self._metrics: Metrics | None = None
        self._passed = False
        self._file_error = ""
        if asked.notifiers:
            from emr_reconciler.reports import alerts

            scope = f"{reconciler.settings.owner}, {reconciler.aws.region}"
            self._alerts = alerts.Alerts(reconciler.ledger, asked.notifiers, scope, lasting)
        if asked.listen or asked.metrics_file:
            from emr_reconciler.reports import metrics

            self._metrics = metrics.Metrics(reconciler.result)
            if asked.metrics_file:
                self._metrics.continue_from(asked.metrics_file)

    @contextmanager
    def watching_pass(self) -> Iterator[None]:
        """For a pass outside a daemon. One that gives way to another controller does not count."""
        clock = self._reconciler.clock
        progress = self._reconciler.progress
        began = clock.monotonic()
        written = len(self._reconciler.sender.writes)
        made = progress.count
        try:
            yield
        except (LockTaken, Conflict):
            raise
        except Exception as error:
            self._after_pass(clock.monotonic() - began, error, written)
            raise
        self._after_pass(clock.monotonic() - began if progress.count > made else None, None, written)

    @contextmanager
    def following(self, daemon: Daemon) -> Iterator[None]:
        def after_pass() -> None:
            self._after_pass(daemon.pass_seconds if daemon.outcome else None, daemon.failure)
            self._write_metrics()

        daemon.after_pass.append(after_pass)
        daemon.before_release.append(self.finish)
        if not self._asked.listen:
            yield
            return
        from emr_reconciler.web.server import serving

        with serving(self._view(daemon), *self._asked.listen) as url:
            log.info("listening", url=url, webhook=bool(self._asked.webhook_secret))
            yield

    def finish(self) -> None:
        if self._passed:
            if self._alerts:
                self._alerts.finish(self._reconciler.clock.now())
            self._write_metrics()

    def _after_pass(self, seconds: float | None, failure: Exception | None, writes_before: int = 0) -> None:
        """`seconds` is None for a pass that neither failed nor looked at EMR. Such a pass is not counted."""
        self._passed = True
        if not (self._alerts or self._metrics):
            return
        result = self._reconciler.result()
        if self._alerts:
            self._alerts.after_pass(result, failure)
        if self._metrics:
            self._metrics.leading = self._reconciler.ledger.store.holds_lock()
            self._metrics.count_actions(write.operation.value for write in result.writes[writes_before:])
            if seconds is not None:
                self._metrics.count_pass(seconds, bool(failure))

    def _write_metrics(self) -> None:
        """A file that cannot be written is said once, and stops nothing."""
        if not self._metrics:
            return
        self._metrics.undelivered_alerts = self._alerts.undelivered if self._alerts else 0
        try:
            if self._asked.metrics_file:
                self._metrics.write(self._asked.metrics_file)
            self._file_error = ""
        except UserError as error:
            if str(error) != self._file_error:
                log.error("no metrics were written", error=str(error))
            self._file_error = str(error)

    def _view(self, daemon: Daemon) -> "View":
        from emr_reconciler.web.log_diagnosis import explanations
        from emr_reconciler.web.view import View, Vitals
        from emr_reconciler.web.webhook import Webhook

        reconciler = self._reconciler
        secret = self._asked.webhook_secret
        return View(
            reconciler.ledger,
            reconciler.clock,
            lambda: Vitals(daemon.ready, reconciler.progress.stalled_for, daemon.standby, daemon.error),
            self._metrics.text if self._metrics else None,
            Webhook(secret, daemon.wake) if secret else None,
            explanations(reconciler, functools.cache(Aws)),
        )
