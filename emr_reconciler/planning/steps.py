"""Sends the steps that are due, in order, and nothing past one that is stuck."""

from dataclasses import dataclass, field, replace
from typing import Literal

from emr_reconciler.aliases import Json
from emr_reconciler.emr.observed import Part
from emr_reconciler.manifest.manifest import MAX_ACTIVE_STEPS, Step
from emr_reconciler.manifest.step_types import Resize
from emr_reconciler.placeholders import PLACEHOLDER, SLOT_NAMES, find
from emr_reconciler.planning import cancelling, launching, resizing, step_history
from emr_reconciler.planning.actions import Action, DueStep
from emr_reconciler.planning.draft import Draft
from emr_reconciler.planning.standing import Standing, runs_whole, standings
from emr_reconciler.state.record import JOB, StepRun


@dataclass
class _Queue:
    """What can go now, and why the rest cannot."""

    due: list[DueStep] = field(default_factory=list)
    resize: DueStep | None = None  # every step before it has ended
    stop: Literal["stuck", "waiting"] | None = None


def converge(draft: Draft) -> Literal["all sent", "more to send", "stuck"]:
    withdrawing = cancelling.converge(draft)
    queue = _walk(draft)
    _report_open(draft)
    if queue.stop == "stuck" and not queue.due:
        return "stuck"
    if not (queue.due or queue.stop):
        return "all sent"
    if queue.due and not withdrawing and draft.has(Part.STEPS):
        _submit(draft, queue.due)
    return "more to send"


def start_resize(draft: Draft) -> None:
    """Ahead of the comparison of counts, which is what carries a resize step out."""
    resizing.follow(draft)
    if any(isinstance(step.work, Resize) for step in draft.manifest.steps):
        reported = len(draft.findings)
        resize = _walk(draft).resize
        del draft.findings[reported:]
        if resize:
            resizing.start(draft, resize)
            start_resize(draft)


def due(draft: Draft) -> list[Step]:
    """What would go to a new cluster."""
    queue = _walk(draft)
    return [each.step for each in [*queue.due, *filter(None, [queue.resize])]]


def progress(draft: Draft) -> tuple[int, int]:
    kinds = [standing.kind for _, standing in standings(draft) if standing.kind != "idle"]
    if draft.manifest.transient and not draft.record.open_cluster:
        run = draft.record.runs.get(draft.record.trigger(JOB).key)
        if run is None or run.outcome == "succeeded":
            return len(kinds) if run else 0, len(kinds)
    return kinds.count("done"), len(kinds)


def _walk(draft: Draft) -> _Queue:
    queue, record, whole = _Queue(), draft.record, runs_whole(draft)
    steps = _of_this_run(draft) if whole else standings(draft)
    open_names = {run.name for run in record.steps if run.open}  # runs of one step never overlap
    busy = False
    for step, standing in steps:
        run = standing.run
        if standing.kind == "done" and run and run.digest != step.digest and not (whole or step.declared.schedule):
            draft.report("note", f"step {step.name!r} was edited after it ran; a new runId on it runs it again")
        elif standing.kind == "open" and run:
            busy = True
            queue.stop = "waiting" if run.resize or run.state == "SENDING" else None
        elif standing.kind in ("failed", "held") and run:
            if not whole:
                _report_stuck(draft, standing, run)
            queue.stop = None if step.action_on_failure == "CONTINUE" else "stuck"
        elif standing.kind == "due":
            each = DueStep(_for_this_cluster(draft, step), record.trigger(step.declared.name), standing.attempt)
            if isinstance(step.work, Resize):
                queue.resize, queue.stop = None if busy or queue.due else each, "waiting"
            elif step.name in open_names or _lacks_application(draft, step) or _lacks_slot(draft, step):
                queue.stop = "waiting"
            else:
                queue.due.append(each)
        if queue.stop:
            return queue
    if whole and (missing := _left_while_running(draft)):
        draft.report("blocked", f"this run began with step {min(missing)!r}, which has left the manifest; put it back")
        queue.stop = "waiting"
    return queue


def _of_this_run(draft: Draft) -> list[tuple[Step, Standing]]:
    """A step that is added while a job runs is no part of that run."""
    names = draft.record.baseline.step_names
    if draft.cluster.mode != "fed":
        names = [run.name for run in draft.record.steps_on(draft.cluster)]
    wanted = {step.name for step in draft.manifest.steps} if names is None else set(names)
    return [(step, standing) for step, standing in standings(draft) if step.name in wanted]


def _left_while_running(draft: Draft) -> set[str]:
    sent = {run.name for run in draft.record.steps_on(draft.cluster)}
    return set(draft.record.baseline.step_names or ()) - sent - {step.name for step in draft.manifest.steps}


def _for_this_cluster(draft: Draft, step: Step) -> Step:
    """While a cluster is long-running, a job's default must not let a failure end it, past the guards."""
    long_running = draft.record.open_cluster and draft.cluster.mode == "cluster"
    by_default = step.action_on_failure == "TERMINATE_CLUSTER" and not step.declared.action_on_failure
    return replace(step, action_on_failure="CANCEL_AND_WAIT") if long_running and by_default else step


def _lacks_application(draft: Draft, step: Step) -> bool:
    """An edit that adds both Hive and a Hive step must not send the step to the cluster without it."""
    needs = getattr(step.declared.body, "needs", None) if not step.setup else None
    installed = (draft.record.baseline.fixed or {}).get("applications") if draft.record.open_cluster else None
    if lacks := bool(needs and needs != "Hadoop" and installed and needs.lower() not in installed.split(", ")):
        draft.report("blocked", f"step {step.name!r} needs {needs}, which {draft.cluster_id} was launched without")
    return lacks


def _lacks_slot(draft: Draft, step: Step) -> bool:
    unknown = draft.manifest.transient and draft.record.open_cluster and draft.cluster.slot is None
    if lacks := bool(unknown and any(name in SLOT_NAMES for name in find(PLACEHOLDER, step.work))):
        advice = "terminate the cluster, and the next slot runs as usual"
        draft.report("blocked", f"step {step.name!r} needs a slot, and nothing shows which one this run is; {advice}")
    return lacks


def _report_stuck(draft: Draft, standing: Standing, run: StepRun) -> None:
    retry, skip = draft.command("retry"), draft.command("skip")
    if standing.kind == "held":
        text = f"may have run: {run.reason}. {retry} sends it; {skip} takes it as done"
    else:
        text = f"failed: {run.reason}. Edit it or run {retry}; {skip} goes on without it"
    draft.report("held" if standing.kind == "held" else "failed", f"step {run.name!r} {text}", about=run.identity)


def _report_open(draft: Draft) -> None:
    runs = [run for run in draft.record.steps_on(draft.cluster) if run.open and not run.resize]
    if any(run.state == "SENDING" for run in runs):
        draft.report("waiting", "steps were sent and got no reply; looking for them")
    elif runs:
        first = next((run for run in runs if run.state == "RUNNING"), runs[0])
        others = f", with {len(runs) - 1} more to go" if len(runs) > 1 else ""
        draft.report("waiting", f"step {first.name!r} is {first.state.lower().replace('_', ' ')}{others}")


def _submit(draft: Draft, due: list[DueStep]) -> None:
    free = MAX_ACTIVE_STEPS - len(step_history.active_step_ids(draft))
    if len(due) > free:
        left = len(due) - max(free, 0)
        draft.report("waiting", f"{left} steps wait for room: EMR holds {MAX_ACTIVE_STEPS} at a time")
        draft.poll = True
    if not (batch := tuple(due[: max(free, 0)])):
        return
    params: Json = {"JobFlowId": draft.cluster_id}
    if role := draft.manifest.spec.step_execution_role_arn:
        params["ExecutionRoleArn"] = role
    first = batch[0]
    again = f" (attempt {first.attempt})" if first.attempt > 1 else ""
    reason = f"step {first.step.name!r}{again}" + (f" and {len(batch) - 1} more are due" if batch[1:] else " is due")
    changes = tuple(launching.step_change(draft, each.step) for each in batch)
    draft.act(Action("submit", "AddJobFlowSteps", params, reason, changes, batch, alters=None))
