"""Clusters that bear a record's tags, and that it did not know: lost replies, lost ledgers, and duplicates."""

from dataclasses import replace
from typing import NamedTuple

from emr_reconciler.emr.observed import ObservedCluster
from emr_reconciler.emr.ownership import Ownership
from emr_reconciler.emr.states import ENDED_STATES, ClusterState
from emr_reconciler.planning.context import Context
from emr_reconciler.planning.update.job_runs import new_job_run
from emr_reconciler.state.cluster import Cluster, Phase, Role, StepCursor, phase_on_first_sight
from emr_reconciler.state.events import Event, EventKind
from emr_reconciler.state.record import Record
from emr_reconciler.state.run import RunState, deciding_attempt


class Recognised(NamedTuple):
    record: Record
    is_news: bool  # the record never sent this token, so the ledger was lost or is an old copy


def recognise(record: Record, described: ObservedCluster, tags: Ownership, now: float, revision: str) -> Recognised:
    """For discovery. Returns the same record if the cluster has nothing to add."""
    created_at = described.created_at or now
    sent = {cluster.token: cluster for cluster in record.own_clusters}.get(tags.token)
    if sent and sent is record.cluster and sent.id is None:
        event = Event(now, EventKind.RECOVERED, f"found {described.id}, the launch that got no reply", revision)
        return Recognised(_bind(record, sent, described.id).with_events(event).due_for_a_plan(), is_news=False)
    is_older = record.cluster is not None and created_at < record.cluster.sent_at
    if described.state in ENDED_STATES and (sent or is_older):
        return Recognised(record, is_news=False)

    seen_tokens = {cluster.token for cluster in record.clusters if cluster.id}
    is_duplicate = not tags.token or tags.token in seen_tokens
    cluster = Cluster(
        token=tags.token,
        name=described.name,
        purpose=tags.purpose,
        sent_at=created_at,
        role=Role.DUPLICATE if is_duplicate else Role.FOUND,
        phase=phase_on_first_sight(described.state),
        id=described.id,
        emr_state=described.state,
        run_key=tags.run_key,
        work_digest=tags.work_digest,
    )
    record = replace(record, clusters=(*record.clusters, cluster))
    return Recognised(record.due_for_a_plan(), is_news=not (sent or is_duplicate))


def forget_duplicate(record: Record, cluster_id: str) -> Record:
    """For discovery, once the duplicate has ended or lost our tags."""
    kept = (each for each in record.clusters if not (each.role is Role.DUPLICATE and each.id == cluster_id))
    return replace(record, clusters=tuple(kept)).due_for_a_plan()


def without_the_current(record: Record) -> Record:
    """Discovery can find the current cluster once more, if it was launched or adopted during the search."""
    current = record.cluster
    if current is None or not record.clusters_in(Role.FOUND, Role.DUPLICATE):
        return record
    kept = (each for each in record.clusters if each.role in (Role.PAST, Role.CURRENT) or each.id != current.id)
    return replace(record, clusters=tuple(kept))


def next_to_take_back(record: Record) -> Cluster | None:
    """Ended ones first, and the oldest first, so that the record ends up as if it had seen each in turn."""
    if record.open_cluster:
        return None
    return min(record.clusters_in(Role.FOUND), key=lambda each: (_is_live(each), each.sent_at), default=None)


def take_back(ctx: Context, cluster: Cluster) -> Record:
    record = replace(ctx.record, clusters=tuple(each for each in ctx.record.clusters if each is not cluster))
    cluster = replace(cluster, role=Role.CURRENT, cursor=StepCursor(unread=True))
    record = record.with_new_cluster(cluster)
    if cluster.run_key:
        earlier = deciding_attempt(record.job_attempts(cluster.run_key))
        attempt = 1
        if earlier and not earlier.is_hold and earlier.state is not RunState.NOT_STARTED:
            attempt = earlier.attempt + 1
        record = record.with_runs([new_job_run(record, cluster, RunState.PENDING, attempt)])
    text = f"took {cluster.id} back from its tags; the ledger had no record of it"
    return record.with_events(ctx.event(EventKind.RECOVERED, text))


def with_the_rest_as_duplicates(record: Record) -> Record:
    """One that runs beside an active cluster is a duplicate, and stays one. Those that have ended are dropped."""
    others = record.clusters_in(Role.FOUND, Role.DUPLICATE)
    if not others:
        return record
    live = [each for each in others if _is_live(each)]
    if record.active_cluster:
        live = [replace(each, role=Role.DUPLICATE) for each in live]
    return replace(record, clusters=(*record.own_clusters, *live))


def _bind(record: Record, sent: Cluster, cluster_id: str) -> Record:
    """The launch may already have been given up. Then whatever was concluded from that is taken back."""
    cluster = replace(
        sent.advance(Phase.ACTIVE),
        id=cluster_id,
        emr_state=ClusterState.STARTING,
        cursor=StepCursor(unread=True),
        ended_at=None,
        reason="",
        launch_failure=None,
        resolution=None,
    )
    record = replace(record.with_cluster(cluster), last_sent=max(record.last_sent, sent.sent_at))
    job = record.job_run_on(cluster)
    if job is None:
        return record
    return record.with_runs([replace(job.advance(RunState.PENDING), ended_at=None, resolution=None)])


def _is_live(cluster: Cluster) -> bool:
    return cluster.emr_state not in ENDED_STATES
