"""Withdraws our steps that have not started and are no longer wanted, and stops those that ran past their timeout."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from emr_reconciler.emr.observed import Part
from emr_reconciler.emr.states import OnFailure
from emr_reconciler.manifest.manifest import Step
from emr_reconciler.planning.actions import CancelSteps
from emr_reconciler.planning.context import Context
from emr_reconciler.planning.decision import Conclusion, Conclusions, RecheckAt
from emr_reconciler.planning.runs import step_list
from emr_reconciler.planning.runs.step_status import runs_as_a_job
from emr_reconciler.state.findings import Finding, Kind, Reason
from emr_reconciler.state.run import Run, RunState
from emr_reconciler.state.status import Change
from emr_reconciler.times import span


class Cancellations(NamedTuple):
    conclusions: Sequence[Conclusion]
    is_outstanding: bool  # one is wanted or under way


def wanted(ctx: Context, only_timeouts: bool = False) -> Cancellations:
    runs = step_list.open_emr_steps(ctx)
    declared = {step.name: step for step in ctx.manifest.steps}
    conclusions: list[Conclusion] = []
    timed_out: list[tuple[Run, float]] = []
    withdrawn: list[tuple[Run, str]] = []
    for_the_rest = None  # why every later pending step has to be withdrawn too
    for run in runs:
        step = declared.get(run.name)
        if run.state is RunState.RUNNING and step and step.declared.timeout and run.started_at:
            deadline = run.started_at + step.declared.timeout
            if ctx.now < deadline:
                conclusions.append(RecheckAt(deadline))
                continue
            timed_out.append((run, step.declared.timeout))
            # A cancellation does not trigger ActionOnFailure, so what waits behind it would run.
            if step.action_on_failure is not OnFailure.CONTINUE:
                for_the_rest = for_the_rest or "waits behind a step that timed out"
        elif run.state is not RunState.PENDING:
            continue
        elif for_the_rest:
            withdrawn.append((run, for_the_rest))
        elif only_timeouts or runs_as_a_job(ctx):
            continue
        elif step is None:
            withdrawn.append((run, "left the manifest before it started"))
        elif _was_edited(ctx, run, step):
            withdrawn.append((run, "was edited before it started"))
            for_the_rest = "waits behind a step that was edited"

    if withdrawn and not ctx.manifest.release.cancels_pending_steps:
        run, cause = withdrawn[0]
        message = f"{run.label} {cause}, but this release cannot cancel it"
        conclusions.append(Finding(Kind.NOTE, Reason.CANNOT_CANCEL, run.name, message))
        return Cancellations(conclusions, is_outstanding=False)
    reasons = [f"{run.label} has run for over {span(limit)}" for run, limit in timed_out]
    reasons += [f"{run.label} {cause}" for run, cause in withdrawn]
    if reasons:
        chosen = [run for run, _ in (*timed_out, *withdrawn)]
        conclusions += cancel_steps(ctx, chosen, reasons[0], {run.name: limit for run, limit in timed_out})
    return Cancellations(conclusions, bool(reasons) or any(run.state is RunState.CANCELLING for run in runs))


def cancel_steps(ctx: Context, queue: Sequence[Run], reason: str, timeouts: Mapping[str, float]) -> Conclusions:
    if needs := ctx.unread(Part.STEPS):
        yield from needs
        return
    runs = tuple(run for run in reversed(queue) if run.step_id)  # last first, or the next would start in its place
    if runs:
        yield CancelSteps(
            params={"ClusterId": ctx.cluster_id, "StepIds": [run.step_id for run in runs]},
            reason=reason,
            changes=tuple(Change(f"steps[{run.name}]", run.outcome, None) for run in runs),
            runs=runs,
            timeouts=timeouts,
        )


def _was_edited(ctx: Context, run: Run, step: Step) -> bool:
    """A new runId is an edit. A new slot is not: the earlier slot still has to run."""
    has_new_run_id = not run.slot and run.key != ctx.record.step_trigger(step.declared.name).key
    return run.work_digest != step.digest or has_new_run_id
