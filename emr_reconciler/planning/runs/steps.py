"""Sends the steps that are due to a running cluster."""

from emr_reconciler.aliases import Json
from emr_reconciler.emr.observed import Part
from emr_reconciler.manifest.manifest import MAX_ACTIVE_STEPS, Step
from emr_reconciler.planning.actions import DueStep, SubmitSteps
from emr_reconciler.planning.context import Context
from emr_reconciler.planning.decision import Conclusions, FollowUp
from emr_reconciler.planning.runs import cancel, step_list
from emr_reconciler.planning.runs.queue import StepQueue
from emr_reconciler.state.findings import Finding, Kind, Reason
from emr_reconciler.state.run import RunState
from emr_reconciler.state.status import Change


def converge(ctx: Context, queue: StepQueue) -> Conclusions:
    cancellations = cancel.wanted(ctx)
    yield from cancellations.conclusions
    yield from queue.findings
    yield from _report_open_steps(ctx)
    # Until a cancellation has landed, a new step could jump the queue.
    if queue.due and not cancellations.is_outstanding:
        yield from ctx.unread(Part.STEPS) or _submit(ctx, queue.due)


def step_change(ctx: Context, step: Step) -> Change:
    work = ctx.manifest.redactor.data(step.work)
    assert isinstance(work, dict)
    words = [work["Jar"], work.get("MainClass"), *work.get("Args", ())]
    return Change(f"steps[{step.name}]", None, " ".join(filter(None, words))[:500])


def _report_open_steps(ctx: Context) -> Conclusions:
    runs = step_list.open_emr_steps(ctx)
    if any(run.state is RunState.SENDING for run in runs):
        message = "steps were sent and got no reply; looking for them"
        yield Finding(Kind.WAITING, Reason.STEPS_UNANSWERED, ctx.cluster_id, message)
    elif runs:
        first = next((run for run in runs if run.state is RunState.RUNNING), runs[0])
        others = f", with {len(runs) - 1} more to go" if len(runs) > 1 else ""
        yield Finding(Kind.WAITING, Reason.STEPS_RUNNING, first.name, f"{first.label} is {first.outcome}{others}")


def _submit(ctx: Context, due: tuple[DueStep, ...]) -> Conclusions:
    room = max(MAX_ACTIVE_STEPS - step_list.active_count(ctx), 0)
    batch = due[:room]
    if len(due) > room:
        message = f"{len(due) - room} steps wait for room: EMR holds {MAX_ACTIVE_STEPS} at a time"
        yield Finding(Kind.WAITING, Reason.STEP_QUEUE_FULL, ctx.cluster_id, message)
        yield FollowUp.POLL
    if not batch:
        return
    params: Json = {"JobFlowId": ctx.cluster_id}
    if role := ctx.manifest.spec.step_execution_role_arn:
        params["ExecutionRoleArn"] = role
    reason = f"step {batch[0].step.name!r}"
    if batch[0].attempt > 1:
        reason += f" (attempt {batch[0].attempt})"
    reason += f" and {len(batch) - 1} more are due" if len(batch) > 1 else " is due"
    changes = tuple(step_change(ctx, each.step) for each in batch)
    yield SubmitSteps(params=params, reason=reason, changes=changes, steps=batch)
