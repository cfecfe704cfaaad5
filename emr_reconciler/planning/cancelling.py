"""Takes back steps of ours that have not started and are no longer wanted, and stops those past their timeout."""

from dataclasses import replace

from emr_reconciler.emr.observed import Part
from emr_reconciler.planning.actions import Action
from emr_reconciler.planning.draft import Draft
from emr_reconciler.planning.standing import runs_whole
from emr_reconciler.state.record import Change, StepRun
from emr_reconciler.times import span


def converge(draft: Draft, only_timeouts: bool = False) -> bool:
    """Whether a cancellation is outstanding. Until it lands, a new step could jump the queue."""
    declared = {step.name: step for step in draft.manifest.steps}
    runs = [run for run in draft.record.steps_on(draft.cluster) if run.open and not run.resize]
    causes: dict[str, str] = {}
    timed_out: dict[str, float] = {}
    behind = None
    for run in runs:
        step = declared.get(run.name)
        if run.state == "RUNNING" and step and step.declared.timeout and run.started_at:
            if not draft.waits_until(run.started_at + step.declared.timeout):
                timed_out[run.step_id or ""] = step.declared.timeout
                # A cancellation does not trigger ActionOnFailure, so what waits behind it would run.
                behind = behind or (None if step.action_on_failure == "CONTINUE" else "timed out")
        elif run.state != "PENDING":
            continue
        elif behind:
            causes[run.name] = f"waits behind a step that {behind}"
        elif only_timeouts or runs_whole(draft):
            continue
        elif step is None:
            causes[run.name] = "left the manifest before it started"
        elif run.digest != step.digest or (not run.slot and run.key != draft.record.trigger(step.declared.name).key):
            causes[run.name], behind = "was edited before it started", "was edited"
    pending = [run for run in runs if run.state == "PENDING" and run.name in causes]
    if pending and not draft.manifest.release.cancels_pending_steps:
        draft.report("note", f"step {pending[0].name!r} {causes[pending[0].name]}, but this release cannot cancel it")
        return False
    if overdue := [run for run in runs if run.step_id in timed_out]:
        reason = f"step {overdue[0].name!r} has run for over {span(next(iter(timed_out.values())))}"
        cancel(draft, [*overdue, *pending], reason, timed_out)
    elif pending:
        cancel(draft, pending, f"step {pending[0].name!r} {causes[pending[0].name]}", {})
    return bool(pending or timed_out) or any(run.state == "CANCEL_PENDING" for run in runs)


def cancel(draft: Draft, queue: list[StepRun], reason: str, timed_out: dict[str, float]) -> None:
    runs = [run for run in reversed(queue) if run.step_id]  # last first, or the next would start in its place
    if draft.has(Part.STEPS) and runs:
        params = {"ClusterId": draft.cluster_id, "StepIds": [run.step_id for run in runs]}
        changes = tuple(Change(f"steps[{run.name}]", run.state.lower(), None) for run in runs)
        action = Action("cancel", "CancelSteps", params, reason, changes, alters=Part.STEPS, echo_lag=60)
        draft.act(replace(action, timed_out=timed_out))
