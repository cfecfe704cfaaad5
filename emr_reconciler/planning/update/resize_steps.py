"""Starts and ends the runs of `resize` steps. EMR has no such step, so these runs exist in the record alone."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from emr_reconciler.emr.observed import Part
from emr_reconciler.emr.states import SUSPENDED_STATES, CapacityState
from emr_reconciler.manifest.instances import InstanceGroup
from emr_reconciler.manifest.manifest import Step
from emr_reconciler.manifest.step_types import Resize
from emr_reconciler.planning.actions import SHOW_LAG, DueStep
from emr_reconciler.planning.cluster import permission
from emr_reconciler.planning.cluster.progress import is_changeable
from emr_reconciler.planning.context import Context
from emr_reconciler.planning.diff.groups import group_path, match_groups
from emr_reconciler.planning.runs.queue import step_queue
from emr_reconciler.planning.runs.resize_step import OpenResize, open_resize_runs, still_declared
from emr_reconciler.planning.update.step_runs import new_step_run
from emr_reconciler.state.cluster import with_capacity_retry
from emr_reconciler.state.record import Record
from emr_reconciler.state.run import Cause, Run, RunState


def follow_resize_steps(ctx: Context) -> Record:
    if not (ctx.record.open_cluster and is_changeable(ctx)):
        return ctx.record
    has_resize_steps = any(isinstance(step.work, Resize) for step in ctx.manifest.steps)
    if not (has_resize_steps or ctx.cluster.spec.resized) or permission.is_being_replaced(ctx):
        return ctx.record
    ctx = ctx.with_record(_with_counts_that_stand(ctx))
    while True:
        ctx = ctx.with_record(ctx.record.with_runs(_follow(ctx, run) for run in open_resize_runs(ctx)))
        due = step_queue(ctx).resize
        if due is None:
            return _with_counts_of_held_steps(ctx)
        ctx = ctx.with_record(_start(ctx, due))


def _with_resized(ctx: Context, resized: Mapping[str, tuple[int, int]]) -> Record:
    return ctx.record.with_cluster(replace(ctx.cluster, spec=replace(ctx.cluster.spec, resized=resized)))


def _resize_steps(ctx: Context) -> Iterator[tuple[Step, Resize, InstanceGroup]]:
    groups = {group.key: group for group in ctx.manifest.spec.instances.groups()}
    for step in ctx.manifest.steps:
        if isinstance(step.work, Resize) and (key := ctx.manifest.resized_group(step.work)):
            yield step, step.work, groups[key]


def _with_counts_that_stand(ctx: Context) -> Record:
    """A step's count stands until the declared count is edited, or no step resizes that group any more."""
    declared = {group.key: group.instance_count for _, _, group in _resize_steps(ctx)}
    resized = {key: counts for key, counts in ctx.cluster.spec.resized.items() if declared.get(key) == counts[0]}
    return _with_resized(ctx, resized)


def _start(ctx: Context, due: DueStep) -> Record:
    [(resize, group)] = [(resize, group) for step, resize, group in _resize_steps(ctx) if step.name == due.step.name]
    cluster = ctx.cluster
    resized = {**cluster.spec.resized, group.key: (group.instance_count, resize.instance_count)}
    cluster = replace(cluster, spec=replace(cluster.spec, resized=resized), audited_digest="")
    if due.attempt > 1:  # the last attempt may have left this group suspended
        cluster = with_capacity_retry(cluster, group_path(group.key))
    run = replace(
        new_step_run(due.step, due.trigger.key, RunState.RUNNING, ctx.now, due.attempt),
        run_id=due.trigger.run_id,
        slot=due.trigger.slot,
        revision=ctx.situation.revision,
        cluster_token=cluster.token,
        started_at=ctx.now,
    )
    return ctx.record.with_cluster(cluster).with_runs([run])


def _follow(ctx: Context, run: Run) -> Run:
    declared = still_declared(ctx, run)
    if declared is None:
        return run.advance(RunState.NOT_STARTED, Cause.WITHDRAWN)
    if ctx.unread(Part.CAPACITY):
        return run
    run = _judge(ctx, declared)
    limit = declared.step.declared.timeout
    if run.is_open and limit and ctx.now >= run.sent_at + limit:
        run = run.advance(RunState.FAILED, Cause.TIMED_OUT, "the resize ran past its timeout")
        run = replace(run, timeouts={run.name: limit})
    return run if run.is_open else replace(run, ended_at=ctx.now)


def _judge(ctx: Context, declared: OpenResize) -> Run:
    run, _, resize, key = declared
    group = match_groups(ctx).get(key)
    if group is None or group.requested_count != resize.instance_count:
        return run
    if group.state is CapacityState.RUNNING and group.running_count == resize.instance_count:
        return run.advance(RunState.SUCCEEDED)
    # A group goes on showing as suspended until our retry has been sent, and for a little longer.
    was_just_retried = run.attempt > 1 and ctx.now < run.sent_at + SHOW_LAG
    if group.state not in SUSPENDED_STATES or was_just_retried or group_path(key) in ctx.cluster.capacity_retries:
        return run
    if resize.on_arrested == "fail":
        return run.advance(RunState.FAILED, Cause.GROUP_SUSPENDED, f"the group was suspended: {group.reason}")
    if resize.on_arrested == "continue":
        reason = "the group was suspended, and onArrested is continue"
        return run.advance(RunState.SUCCEEDED, Cause.GROUP_SUSPENDED, reason)
    return run


def _with_counts_of_held_steps(ctx: Context) -> Record:
    """After a lost ledger, a resize step that left no trace may be what set a group's count. So that count stays."""
    held = {run.name for run in ctx.record.deciding_runs if run.state is RunState.UNKNOWN and not run.resolution}
    if not held or ctx.unread(Part.CAPACITY):
        return ctx.record
    actual = match_groups(ctx)
    resized = dict(ctx.cluster.spec.resized)
    for step, resize, group in _resize_steps(ctx):
        if step.name in held and group.key in actual and actual[group.key].requested_count == resize.instance_count:
            resized.setdefault(group.key, (group.instance_count, resize.instance_count))
    return _with_resized(ctx, resized)
