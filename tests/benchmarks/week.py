"""The daemon's side of the week benchmark. It imports no more than the real daemon does."""

import logging
import re
from pathlib import Path

from emr_reconciler.aws.session import Aws
from emr_reconciler.controller.daemon import Daemon
from emr_reconciler.controller.reconciler import Reconciler
from emr_reconciler.controller.settings import Settings
from emr_reconciler.ledger.ledger import Ledger
from emr_reconciler.ledger.sqlite import SqliteStore
from emr_reconciler.logging_setup import configure_logs
from emr_reconciler.simulator import ManualClock
from emr_reconciler.sources.location import open_source


class SharedClock(ManualClock):
    """One simulated time for two processes."""

    def __init__(self, instant):
        self.instant = instant

    def now(self):
        return self.instant.value

    monotonic = wall = now

    def advance(self, seconds):
        self.instant.value += seconds


def run_daemon(source, state, instant, parent):
    configure_logs(logging.ERROR)
    clock, ledger = SharedClock(instant), Ledger(SqliteStore(state))
    daemon, until = Daemon(Reconciler(open_source(str(source)), ledger, Aws(), Settings(), clock)), clock.now()
    while seconds := parent.recv():
        until += seconds
        while clock.now() < until:
            daemon.tick()
        # getrusage would report the parent's peak, which survives exec.
        peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
        parent.send((peak, sum(each.skipped for record in ledger.records.values() for each in record.triggers)))
    ledger.store.close()
