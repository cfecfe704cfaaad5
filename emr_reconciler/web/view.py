"""All that the server is given of the controller. Its members are used from the server's threads."""

from collections.abc import Callable
from dataclasses import dataclass

from emr_reconciler.clock import Clock
from emr_reconciler.ledger.ledger import Ledger
from emr_reconciler.web.diagnosis_cache import Explanations
from emr_reconciler.web.webhook import Webhook


@dataclass(frozen=True)
class Vitals:
    ready: bool = True
    stalled_for: float | None = None
    standby: str | None = None  # who holds the lock instead
    error: str | None = None  # why the last pass failed


@dataclass(frozen=True)
class View:
    ledger: Ledger  # never refreshed or written from here: whoever owns it keeps it current
    clock: Clock
    vitals: Callable[[], Vitals] = Vitals
    metrics: Callable[[], bytes] | None = None
    webhook: Webhook | None = None
    explanations: Explanations | None = None  # without it, a cause comes from EMR's own words alone
