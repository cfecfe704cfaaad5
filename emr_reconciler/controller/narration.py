"""Logs what a visit changed in a record. Writes are logged as they are sent."""

from typing import get_args

import structlog

from emr_reconciler.model.actions import Verb
from emr_reconciler.model.record import NEEDS_A_PERSON, Record

log = structlog.get_logger()


def narrate(before: Record, after: Record) -> None:
    for event in after.events:
        if event.kind not in (*get_args(Verb), "refused") and event not in before.events:
            log.info(event.kind, job_flow=after.id, detail=event.text, revision=event.revision)
    for finding in after.status.findings:
        if finding.kind != "waiting" and finding not in before.status.findings:
            level = (
                log.error if finding.kind == "error" else log.warning if finding.kind in NEEDS_A_PERSON else log.info
            )
            level(finding.kind, job_flow=after.id, detail=finding.text)
