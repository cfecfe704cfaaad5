"""Follows the record's cluster in EMR, and takes back the clusters that discovery has found for it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from emr_reconciler.emr.observed import Part
from emr_reconciler.emr.states import ACTIVE_STATES, ENDED_STATES
from emr_reconciler.planning.cluster.adopt import bears_our_tags
from emr_reconciler.planning.context import Context
from emr_reconciler.planning.decision import Conclusion, FollowUp
from emr_reconciler.planning.runs import step_list
from emr_reconciler.planning.update import found
from emr_reconciler.planning.update.closing import close
from emr_reconciler.planning.update.job_runs import follow_job_run
from emr_reconciler.planning.update.step_runs import absorb_steps, may_yet_be_listed
from emr_reconciler.state.cluster import Cluster, Ending, Phase, WaitKind
from emr_reconciler.state.findings import Finding, Kind, Reason
from emr_reconciler.state.record import Record
from emr_reconciler.state.run import RunState
from emr_reconciler.times import iso


class Updated(NamedTuple):
    record: Record
    waiting_for: Sequence[Conclusion] = ()  # if there are any, the record does not say enough to decide on yet


def catch_up(ctx: Context) -> Updated:
    if ctx.declared and ctx.record.awaits_search:
        # The order of its clusters matters, so it must have them all back before it learns from any.
        message = "its record was lost, and is being rebuilt from EMR"
        finding = Finding(Kind.WAITING, Reason.RECORD_LOST, ctx.record.id, message)
        return Updated(ctx.record, [finding, FollowUp.AFTER_DISCOVERY])
    while True:
        record, waiting_for = _follow(ctx) if ctx.record.open_cluster else Updated(ctx.record)
        if waiting_for:
            return Updated(record, waiting_for)
        record = found.without_the_current(record)
        next_cluster = found.next_to_take_back(record)
        if next_cluster is None:
            return Updated(found.with_the_rest_as_duplicates(record))
        ctx = ctx.with_record(found.take_back(ctx.with_record(record), next_cluster))


def _follow(ctx: Context) -> Updated:
    if ctx.cluster.id is None:
        return _look_for_unanswered_launch(ctx)
    if needs := ctx.unread(Part.CLUSTER):
        return Updated(ctx.record, needs)
    ctx = ctx.with_record(replace(ctx.record, checked_at=ctx.now))
    if ctx.seen.cluster is None:
        return _ask_again_for_unknown_cluster(ctx)
    has_ended = ctx.described.state in ENDED_STATES
    if not has_ended and not bears_our_tags(ctx, ctx.described):
        return Updated(close(ctx, Ending.UNTAGGED, f"{ctx.cluster_id} no longer bears our tags"))

    ctx = ctx.with_record(ctx.record.with_cluster(_as_described(ctx)))
    # Its end is the last chance to learn what ran there.
    if (has_ended or _steps_may_have_changed(ctx)) and (needs := ctx.unread(Part.STEPS)):
        return Updated(ctx.record, needs)
    if Part.STEPS in ctx.seen.read:
        ctx = ctx.with_record(absorb_steps(ctx))
    if not has_ended:
        return Updated(follow_job_run(ctx))
    if step_list.unlisted_steps(ctx):
        message = f"{ctx.cluster_id} has ended; EMR does not list all its steps yet"
        finding = Finding(Kind.WAITING, Reason.STEPS_NOT_LISTED, ctx.cluster_id, message)
        return Updated(ctx.record, [finding, FollowUp.POLL])
    return Updated(close(ctx, Ending(ctx.described.state), ctx.cluster.reason))


def _look_for_unanswered_launch(ctx: Context) -> Updated:
    """Discovery finds it by its token. It is given up after a search that began once the settle window was over."""
    give_up_at = ctx.cluster.sent_at + ctx.situation.settle
    if (ctx.situation.discovered_at or 0) >= give_up_at:
        reason = "the launch got no reply, and no cluster with its token appeared"
        return Updated(close(ctx, Ending.NEVER_APPEARED, reason))
    message = f"the launch got no reply; looking for its cluster until {iso(give_up_at)}"
    waiting_for: list[Conclusion] = [Finding(Kind.WAITING, Reason.LAUNCH_UNANSWERED, ctx.record.id, message)]
    waiting_for.append(FollowUp.POLL)
    if ctx.now >= give_up_at:
        waiting_for.append(FollowUp.AFTER_DISCOVERY)
    return Updated(ctx.record, waiting_for)


def _ask_again_for_unknown_cluster(ctx: Context) -> Updated:
    """EMR can fail to know a new cluster for a while, and one odd answer must not launch a second."""
    wait = ctx.wait(WaitKind.UNKNOWN_TO_EMR)
    give_up_at = wait.since + ctx.situation.settle
    if ctx.now >= give_up_at:
        return Updated(close(ctx, Ending.FORGOTTEN, f"EMR no longer knows {ctx.cluster_id}"))
    message = f"EMR does not know {ctx.cluster_id}; asking again until {iso(give_up_at)}"
    finding = Finding(Kind.WAITING, Reason.CLUSTER_UNKNOWN_TO_EMR, ctx.cluster_id, message)
    return Updated(ctx.record, [wait, finding, FollowUp.POLL])


def _as_described(ctx: Context) -> Cluster:
    cluster = ctx.cluster
    described = ctx.described
    if described.state not in ACTIVE_STATES:
        cluster = cluster.advance(Phase.TERMINATING)
        cluster = replace(cluster, reason=ctx.redact(described.reason), end_code=described.end_code)
    elif cluster.phase is Phase.TERMINATING:  # a cluster never comes back, so this reply is out of date
        return cluster
    elif cluster.phase is Phase.ACTIVE:  # if we once tried to terminate it, that failed and is no longer wanted
        cluster = replace(cluster, terminated_for=None)
    return replace(
        cluster,
        emr_state=described.state,
        log_uri=described.log_uri,
        ready_at=described.ready_at,
        ended_at=described.ended_at,
        waits=tuple(wait for wait in cluster.waits if wait.kind is not WaitKind.UNKNOWN_TO_EMR),
    )


def _steps_may_have_changed(ctx: Context) -> bool:
    """EMR allows one ListSteps in two seconds, so it is called only when it can tell us something."""
    if ctx.cluster.cursor.unread:
        return True
    for run in ctx.record.step_runs_on(ctx.cluster):
        if not run.is_emr_step:
            continue
        if run.state is RunState.SENDING or (run.is_open and ctx.cluster.is_ready):
            return True
        if ctx.situation.audit and may_yet_be_listed(run):
            return True
    return False
