"""Reads the documents of earlier formats.

A document is converted as it is read, and stored in the new format when it next changes. So a ledger may hold both
formats for good, and no crash can leave it half migrated. The head is stored first, which stops older controllers.
"""

from collections.abc import Mapping

from emr_reconciler.aliases import Json
from emr_reconciler.emr.ownership import format_1_origin
from emr_reconciler.state.record import FORMAT, HEAD, RECORD, Applied, Head, Loss, Record

_CREATION_MARGIN = 1200  # EMR's time for a cluster's creation is a little after ours for its launch


def record_from_format_1(document: Json) -> Record:
    record = RECORD.validate_python(document)
    record.format = FORMAT
    record.last_sent = record.cluster.sent_at if record.cluster and record.cluster.id else 0
    if document.get("amnesia"):
        record.loss = Loss("ledger")
    if record.declared and not record.left_at:
        record.applied = Applied(digest=record.status.inputs.partition(".")[0], file="")
    return record


def head_from_format_1(document: Json, records: Mapping[str, Record | None], new_id: str) -> Head:
    """Format 1 tags name no ledger, and are never rewritten. So the head notes how far each job flow's are ours."""
    unread_names = dict.fromkeys(document.get("unread_names", ()), document.get("unread_until", 0))
    head = HEAD.validate_python(document | {"id": new_id, "format": FORMAT, "unread_names": unread_names})
    head.looked_at, head.rebuilding = head.surveyed_at or 0, bool(document.get("lost"))
    head.last_sent = {id: record.last_sent if record else 0 for id, record in records.items()}
    for id, record in records.items():
        if record is None:  # it is damaged, which stopped the old controller after its last pass
            head.inherited[format_1_origin(id)] = head.looked_at + _CREATION_MARGIN
        elif record.cluster:
            head.inherited[format_1_origin(id)] = record.cluster.sent_at + _CREATION_MARGIN
    return head
