"""Logs what a visit changed in a record. Writes are logged as they are sent."""

import logging
from typing import get_args

import structlog

from emr_reconciler.planning.actions import Verb
from emr_reconciler.state.record import NEEDS_A_PERSON, Record
from emr_reconciler.times import iso

log = structlog.get_logger()

_LEVELS: dict[str, int] = {"error": logging.ERROR, **dict.fromkeys(NEEDS_A_PERSON, logging.WARNING)}


def narrate(before: Record, after: Record) -> None:
    for event in after.events:
        if event.kind not in (*get_args(Verb), "refused") and event not in before.events:
            log.info(event.kind, job_flow=after.id, detail=event.text, revision=event.revision)
    cluster = after.open_cluster
    if cluster and cluster.ready_at and not (before.open_cluster and before.open_cluster.ready_at):
        log.info("ready", job_flow=after.id, detail=f"{cluster.id} is up")
    under_way = {run.identity for run in before.steps if run.open}
    for run in (run for run in after.steps if run.state == "COMPLETED" and run.identity in under_way):
        log.info("succeeded", job_flow=after.id, detail=f"step {run.name!r} succeeded")
    for scope, trigger in after.triggers.items():
        if trigger.next_slot and trigger.cron != before.trigger(scope).cron:
            log.info("scheduled", job_flow=after.id, detail=f"the first slot is {iso(trigger.next_slot)}")
    for finding in after.status.findings:
        if finding.kind != "waiting" and finding not in before.status.findings:
            log.log(_LEVELS.get(finding.kind, logging.INFO), finding.kind, job_flow=after.id, detail=finding.text)
