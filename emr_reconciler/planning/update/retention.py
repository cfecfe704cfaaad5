"""Moves what planning no longer needs out of the record, towards the history log."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from emr_reconciler.state.cluster import Role
from emr_reconciler.state.history import HistoryBatch
from emr_reconciler.state.record import Record
from emr_reconciler.state.run import Run, RunState

KEPT_EVENTS = 50
KEPT_PAST_CLUSTERS = 20
KEPT_SLOTS = 10


def retire_the_oldest(record: Record) -> Record:
    kept_runs, runs = _split_runs(record.runs)
    clusters = record.clusters_in(Role.PAST)[:-KEPT_PAST_CLUSTERS]
    events = record.events[:-KEPT_EVENTS]
    if not (runs or clusters or events):
        return record
    outbox = record.outbox
    return replace(
        record,
        runs=kept_runs,
        clusters=tuple(cluster for cluster in record.clusters if cluster not in clusters),
        events=record.events[-KEPT_EVENTS:],
        outbox=HistoryBatch((*outbox.runs, *runs), (*outbox.clusters, *clusters), (*outbox.events, *events)),
    )


def _split_runs(runs: Sequence[Run]) -> tuple[tuple[Run, ...], tuple[Run, ...]]:
    """Those to keep, and those to retire.

    A slot never comes back, so old slots go. A runId can come back with a revert, so its outcome stays for good.
    An attempt goes once a later one at the same key has an outcome of its own.
    """
    kept = []
    retired = []
    attempted: set[tuple[bool, str, str]] = set()
    decided: set[tuple[bool, str, str]] = set()
    newer_slots: Counter[tuple[bool, str, bool]] = Counter()
    for run in reversed(runs):
        which = (run.is_job, run.name, run.key)
        never_started = run.state is RunState.NOT_STARTED
        is_replaced = which in decided or (never_started and which in attempted)
        # Slots that never started are counted apart, so that they cannot push out the last one that ran.
        schedule = (run.is_job, run.name, never_started)
        if run.slot and not is_replaced:
            newer_slots[schedule] += 1
        is_old = bool(run.slot) and newer_slots[schedule] > KEPT_SLOTS
        if (is_replaced or is_old) and not run.is_open:
            retired.append(run)
        else:
            kept.append(run)
        attempted.add(which)
        if not (run.is_open or never_started):
            decided.add(which)
    return tuple(reversed(kept)), tuple(reversed(retired))
