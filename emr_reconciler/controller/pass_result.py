"""How things stand after a pass. Alerts, metrics and the command line read this, and not the Reconciler."""

from collections.abc import Mapping
from dataclasses import dataclass

from emr_reconciler.controller.sender import Write
from emr_reconciler.state.head import Head
from emr_reconciler.state.record import Record


@dataclass(frozen=True, kw_only=True)
class PassResult:
    now: float
    head: Head | None
    records: tuple[Record, ...]
    writes: tuple[Write, ...]

    source_error: str | None  # why the newest revision could not be had
    source_problems: tuple[str, ...]  # that, and the errors in the manifests
    source_is_read_in_time: bool
    fetched_at: float | None
    fetch_seconds: float

    looked_at: float | None  # when a pass last had an answer from EMR
    clock_error: float  # how far this machine's clock is ahead of AWS's
    calls: Mapping[str, int]  # by operation, since this process started
    throttles: Mapping[str, int]
    unanswered: Mapping[str, int]
