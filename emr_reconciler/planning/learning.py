"""Brings the record up to date with EMR, before anything is decided."""

from dataclasses import replace

from emr_reconciler.emr.observed import ENDED_STATES, READY_STATES, Item, Part
from emr_reconciler.emr.ownership import Ownership
from emr_reconciler.planning import outcomes, step_history
from emr_reconciler.planning.draft import Draft
from emr_reconciler.planning.recognising import is_another_ledgers
from emr_reconciler.state.record import Baseline, Found, Launch
from emr_reconciler.times import iso


def catch_up(draft: Draft) -> bool:
    """Whether the record now says enough to decide on."""
    record = draft.record
    while True:
        if record.open_cluster and not _follow(draft):
            return False
        record.found = [found for found in record.found if not (record.cluster and found.id == record.cluster.id)]
        candidates = [] if record.open_cluster else [found for found in record.found if not found.copy]
        if not candidates:
            break
        # Oldest first, so that the record ends up as if it had seen each in turn.
        _take(draft, min(candidates, key=lambda found: (found.live, found.created_at)))
    # Beside an active cluster it is a twin, and stays one.
    rival = bool(record.open_cluster and record.open_cluster.active)
    record.found = [replace(found, copy=found.copy or rival) for found in record.found if found.live]
    for twin in record.found:
        advice = "we never touch it; terminate it, or remove its emr-reconciler tags"
        draft.report("twin", f"{twin.id} also bears this job flow's tags and is running; {advice}")
    return True


def _take(draft: Draft, found: Found) -> None:
    launch = Launch(found.token, found.mode, found.name, found.created_at, found.id, "STARTING")
    launch.run_key, launch.work_digest = found.run_key, found.work_digest
    if earlier := draft.record.runs.get(found.run_key):
        launch.attempt = earlier.attempt + 1
    draft.record.begin(launch, Baseline(unread=True))
    draft.log("recovered", f"took {found.id} back from its tags; the ledger had no record of it")


def _follow(draft: Draft) -> bool:
    cluster, settle = draft.cluster, draft.situation.settle
    if cluster.id is None:
        if (draft.situation.surveyed_at or 0) >= cluster.sent_at + settle:
            outcomes.close(draft, "LOST", "the launch got no reply, and no cluster with its token appeared")
            return True
        until = iso(cluster.sent_at + settle)
        draft.report("waiting", f"the launch got no reply; looking for its cluster until {until}")
        draft.provisional = draft.now >= cluster.sent_at + settle
        draft.poll = True
        return False
    if not draft.has(Part.CLUSTER):
        return False
    draft.record.checked_at = draft.now
    described = draft.seen.cluster
    if described is None:
        # A new cluster can be unknown for a while, and one odd answer must not launch a second.
        if draft.now < (believed_at := draft.since("unknown") + settle):
            draft.report("waiting", f"EMR does not know {cluster.id}; asking again until {iso(believed_at)}")
            draft.poll = True
            return False
        outcomes.close(draft, "FORGOTTEN", f"EMR no longer knows {cluster.id}")
        return True
    return _absorb(draft, described)


def _absorb(draft: Draft, described: Item) -> bool:
    record, cluster = draft.record, draft.cluster
    ended = described.state in ENDED_STATES
    if not ended and not bears_our_tags(draft, described):
        outcomes.close(draft, "RELEASED", f"{cluster.id} no longer bears our tags")
        return True
    cluster.state, cluster.log_uri = described.state, described.raw.get("LogUri")
    cluster.ready_at, cluster.ended_at = described.time("Ready"), described.time("End")
    cluster.reason = "" if cluster.active else draft.redact(described.reason)
    if cluster.active and not record.timers:
        cluster.ended_for = None
    runs = [run for run in record.steps_on(cluster) if not run.resize]
    moving = cluster.state in READY_STATES and any(run.open for run in runs)
    unbound = any(run.state == "SENDING" for run in runs)
    wanted = moving or unbound or record.baseline.unread or ended  # the last chance to learn what ran there
    doubtful = draft.situation.audit and any(run.state == "UNKNOWN" and run.token and not run.verdict for run in runs)
    if (wanted or doubtful) and not draft.has(Part.STEPS):
        return False
    if Part.STEPS in draft.seen.read:
        step_history.absorb(draft)
    draft.poll |= step_history.awaits_a_listing(draft) if ended else _under_way(draft)
    if ended and draft.poll:
        draft.report("waiting", f"{cluster.id} has ended; EMR does not list all its steps yet")
        return False
    if ended:
        outcomes.close(draft, described.state, cluster.reason)
    return True


def bears_our_tags(draft: Draft, described: Item) -> bool:
    tags, head = Ownership.read(described.tags), draft.situation.head
    if tags is None or (tags.owner, tags.id) != (head.owner, draft.record.id):
        return False
    return not is_another_ledgers(head, draft.record, tags, described.time("Creation") or draft.now)


def _under_way(draft: Draft) -> bool:
    """Until a cluster is ready, its state alone says when to look again."""
    ready = draft.cluster.state in READY_STATES
    return any(run.state == "SENDING" or (ready and run.open) for run in draft.record.steps_on(draft.cluster))
