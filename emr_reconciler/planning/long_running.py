"""A long-running cluster. There should be one, as declared, and its steps should have run."""

from emr_reconciler.planning.cluster import keep_alive, permission, terminate
from emr_reconciler.planning.cluster.launch import launch
from emr_reconciler.planning.cluster.progress import ended_while_idle, is_changeable, report_progress
from emr_reconciler.planning.context import Context
from emr_reconciler.planning.decision import Conclusions
from emr_reconciler.planning.diff import immutable, settings
from emr_reconciler.planning.runs import steps
from emr_reconciler.planning.runs.queue import step_queue
from emr_reconciler.state.findings import Finding, Kind, Reason
from emr_reconciler.state.run import Resolution
from emr_reconciler.state.status import Change


def converge(ctx: Context) -> Conclusions:
    if not ctx.record.open_cluster:
        yield from _launch_if_wanted(ctx)
        return
    yield from report_progress(ctx)
    if not is_changeable(ctx):
        return
    if keep_alive.is_off(ctx):
        yield from keep_alive.restore(ctx)
    else:
        yield from keep_alive.remove_idle_guard(ctx, "the job is now a long-running cluster")
    changes = immutable.changes(ctx.manifest, ctx.cluster.spec.immutable)
    if permission.is_being_replaced(ctx):
        yield from terminate.for_replacement(ctx, changes)
        return
    if changes:  # other changes and steps go on while these are blocked
        yield _why_not_replaced(ctx, changes)
        yield from changes
    yield from settings.converge(ctx)
    yield from steps.converge(ctx, step_queue(ctx))


def _launch_if_wanted(ctx: Context) -> Conclusions:
    last = ctx.record.cluster
    queue = step_queue(ctx)
    yield from queue.findings
    due = [each.step for each in queue.due]
    if queue.resize:
        due.append(queue.resize.step)
    work = [step for step in due if not step.per_cluster]
    if last is None:
        yield from launch(ctx, "there is no cluster yet", then=due)
    elif not ended_while_idle(ctx) or last.resolution is Resolution.RETRY:
        cause = last.terminated_for or last.reason
        yield from launch(ctx, f"{last.id or 'the last launch'} has ended ({cause})", then=due)
    elif work:
        yield from launch(ctx, f"step {work[0].name!r} is due, and the cluster had ended while idle", then=due)
    else:
        remedy = f"it comes back when a step is due, or with {ctx.retry_command}"
        yield Finding(Kind.NOTE, Reason.ENDED_WHILE_IDLE, ctx.cluster_id, f"{last.id} ended while idle", remedy)


def _why_not_replaced(ctx: Context, changes: list[Change]) -> Finding:
    if ctx.manifest.lifecycle.replace == "recreate" and (obstacle := permission.obstacle_to_replacing(ctx)):
        return obstacle
    remedy = "undo the edit, or set `lifecycle.replace: recreate`"
    if any(change.path.startswith("configurations") for change in changes):
        remedy += " (configurations on an instance group do change live)"
    fields = immutable.field_list(changes)
    message = f"{fields} cannot change on a running cluster"
    return Finding(Kind.BLOCKED, Reason.IMMUTABLE_FIELD_CHANGED, fields, message, remedy)
