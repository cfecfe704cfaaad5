"""What to make of a cluster that bears our tags and that no record lists."""

from emr_reconciler.emr.observed import ENDED_STATES, Item
from emr_reconciler.emr.ownership import Ownership
from emr_reconciler.state.record import Found, Head, Record


def is_another_ledgers(head: Head, record: Record | None, tags: Ownership, created_at: float) -> bool:
    """Tags with no token were copied by hand, and are no ledger's."""
    return bool(tags.token) and not (head.owns(tags, created_at) or (record and record.has_sent(tags.token)))


def recognise(before: Record, cluster: Item, tags: Ownership, now: float, revision: str) -> tuple[Record, bool]:
    """The new record, and whether the ledger should have known this cluster's token and did not."""
    record, latest = before.copy(), before.cluster
    launches = {launch.token: launch for launch in record.launches}
    sent, live, created_at = (
        launches.get(tags.token),
        cluster.state not in ENDED_STATES,
        cluster.time("Creation") or now,
    )
    record.status.inputs = ""
    if sent and sent is record.cluster and sent.id is None:
        sent.id, sent.state, sent.closed, sent.ended_at, sent.outcome = (cluster.id, "STARTING", False, None, None)
        record.baseline.unread, record.last_sent = True, max(record.last_sent, sent.sent_at)
        record.log(now, "recovered", f"found {cluster.id}, the launch that got no reply", revision)
        return record, False
    if not live and (sent or (latest and created_at < latest.sent_at)):
        return before, False
    copy = not tags.token or bool(sent and sent.id) or any(found.token == tags.token for found in record.found)
    record.found.append(
        Found(cluster.id, cluster.name, created_at, tags.token, tags.mode, tags.run_key, tags.work_digest, live, copy)
    )
    if not record.declared:
        record.work_digest = tags.work_digest
    return record, not (sent or copy)
