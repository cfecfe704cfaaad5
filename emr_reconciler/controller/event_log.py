"""Logs what a visit changed in a record. Writes are logged as they are sent."""

import logging

import structlog

from emr_reconciler.state.events import LEARNED
from emr_reconciler.state.findings import NEEDS_A_PERSON, Kind
from emr_reconciler.state.record import Record
from emr_reconciler.state.run import RunState
from emr_reconciler.times import iso

log = structlog.get_logger()

_LEVELS = {Kind.ERROR: logging.ERROR, **dict.fromkeys(NEEDS_A_PERSON, logging.WARNING)}


def narrate(before: Record, after: Record) -> None:
    told = log.bind(job_flow=after.id)
    for event in after.events:
        if event.kind in LEARNED and event not in before.events:
            told.info(event.kind.value, detail=event.text, revision=event.revision)
    cluster = after.open_cluster
    if cluster and cluster.ready_at and not (before.open_cluster and before.open_cluster.ready_at):
        told.info("ready", detail=f"{cluster.id} is up")
    was_open = {run.identity for run in before.runs if run.is_open and not run.is_job}
    for run in after.runs:
        if run.state is RunState.SUCCEEDED and run.identity in was_open:
            told.info("succeeded", detail=f"{run.label} succeeded")
    triggers = [(before.job_trigger, after.job_trigger)]
    triggers += [(before.step_trigger(name), trigger) for name, trigger in after.step_triggers.items()]
    for old, new in triggers:
        if new.next_slot and new.cron != old.cron:
            told.info("scheduled", detail=f"the first slot is {iso(new.next_slot)}")
    for finding in after.status.findings:
        if finding.kind is not Kind.WAITING and finding not in before.status.findings:
            told.log(_LEVELS.get(finding.kind, logging.INFO), finding.kind.value, detail=finding.text)
