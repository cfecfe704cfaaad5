"""A daemon with its page, alerts and metrics, wired as the command does, and stepped by the test."""

from contextlib import closing, contextmanager

import structlog

from emr_reconciler.cli.monitor import Monitor, Monitoring
from emr_reconciler.controller.daemon import Daemon


@contextmanager
def monitored(world, *, secret=None, notify=(), store=None, **settings):
    """Yields the daemon and the page's URL."""
    daemon = Daemon(world.reconciler(store, narrate=False, **settings))
    monitor = Monitor(daemon.reconciler, Monitoring.checked(("127.0.0.1", 0), secret, None, list(notify)), True)
    with (
        closing(daemon.reconciler.ledger.store),
        structlog.testing.capture_logs() as lines,
        monitor.following(daemon),
    ):
        yield daemon, lines[0]["url"]


def run_for(daemon, seconds):
    until = daemon.reconciler.clock.now() + seconds
    while daemon.reconciler.clock.now() < until:
        daemon.tick()
