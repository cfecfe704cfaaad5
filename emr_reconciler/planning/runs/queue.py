"""Walks the declared steps in order, and finds those that can go now. Nothing goes past a step that has to wait."""

from dataclasses import dataclass, replace
from enum import Enum, auto

from emr_reconciler.emr.ownership import Purpose
from emr_reconciler.emr.states import OnFailure
from emr_reconciler.manifest.manifest import Step
from emr_reconciler.manifest.step_types import Resize
from emr_reconciler.planning.actions import DueStep
from emr_reconciler.planning.context import Context
from emr_reconciler.planning.runs import gates
from emr_reconciler.planning.runs.retry import Done, InProgress, NeedsOperator, Start
from emr_reconciler.planning.runs.step_status import StepStatus, runs_as_a_job, step_statuses
from emr_reconciler.state.findings import Finding, Kind, Reason
from emr_reconciler.state.run import Run, RunState, Work


class Stop(Enum):
    """Why the walk did not reach the last step."""

    STUCK = auto()  # a person has to act
    WAITING = auto()


@dataclass(frozen=True)
class StepQueue:
    due: tuple[DueStep, ...]
    resize: DueStep | None  # a resize step whose turn it is, since every step before it has ended
    stop: Stop | None
    findings: tuple[Finding, ...]

    @property
    def is_all_sent(self) -> bool:
        return not self.due and self.stop is None

    @property
    def has_more(self) -> bool:
        """Whether more steps will be sent without anyone's help."""
        return bool(self.due) or self.stop is Stop.WAITING


def step_queue(ctx: Context) -> StepQueue:
    as_a_job = runs_as_a_job(ctx)
    open_steps = {run.name for run in ctx.record.runs if run.is_open and not run.is_job}
    due: list[DueStep] = []
    findings: list[Finding] = []
    resize = None
    stop = None
    has_open_step = False
    for step, move in _of_this_job_run(ctx) if as_a_job else step_statuses(ctx):
        match move:
            case Done(run):
                if run.work_digest != step.digest and not (as_a_job or step.declared.schedule):
                    findings.append(_edited_after_run(step))
            case InProgress(run):
                has_open_step = True
                # EMR keeps the order only among the steps that it holds.
                if run.work is Work.RESIZE_STEP or run.state is RunState.SENDING:
                    stop = Stop.WAITING
            case NeedsOperator(run):
                if not as_a_job:
                    findings.append(_stuck(ctx, run))
                if step.action_on_failure is not OnFailure.CONTINUE:
                    stop = Stop.STUCK
            case Start(attempt=attempt):
                next_step = DueStep(_for_this_cluster(ctx, step), ctx.record.step_trigger(step.declared.name), attempt)
                if isinstance(step.work, Resize):
                    resize = None if has_open_step or due else next_step
                    stop = Stop.WAITING
                elif obstacle := gates.obstacle(ctx, step, open_steps):
                    findings.append(obstacle)
                    stop = Stop.WAITING
                else:
                    due.append(next_step)
        if stop:
            break
    if as_a_job and not stop and (obstacle := _step_removed_from_run(ctx)):
        findings.append(obstacle)
        stop = Stop.WAITING
    return StepQueue(tuple(due), resize, stop, tuple(findings))


def _of_this_job_run(ctx: Context) -> list[StepStatus]:
    """A step that is added while a job runs is no part of that run."""
    if ctx.cluster.purpose is not Purpose.FED_JOB:
        names = {run.name for run in ctx.record.step_runs_on(ctx.cluster)}
    elif (launched_with := _steps_of_job_run(ctx)) is not None:
        names = set(launched_with)
    else:
        return step_statuses(ctx)
    return [status for status in step_statuses(ctx) if status.step.name in names]


def _steps_of_job_run(ctx: Context) -> tuple[str, ...] | None:
    job = ctx.record.job_run_on(ctx.cluster)
    return job.steps if job else None


def _step_removed_from_run(ctx: Context) -> Finding | None:
    sent = {run.name for run in ctx.record.step_runs_on(ctx.cluster)}
    removed = set(_steps_of_job_run(ctx) or ()) - sent - {step.name for step in ctx.manifest.steps}
    if not removed:
        return None
    message = f"this run began with step {min(removed)!r}, which has left the manifest"
    return Finding(Kind.BLOCKED, Reason.STEP_REMOVED_FROM_RUN, min(removed), message, "put it back")


def _for_this_cluster(ctx: Context, step: Step) -> Step:
    """By default a job's failed step ends its cluster. That must not end a long-running one, past the guards."""
    is_long_running = ctx.record.open_cluster and ctx.cluster.is_long_running
    ends_by_default = step.action_on_failure is OnFailure.TERMINATE_CLUSTER and not step.declared.action_on_failure
    if is_long_running and ends_by_default:
        return replace(step, action_on_failure=OnFailure.CANCEL_AND_WAIT)
    return step


def _edited_after_run(step: Step) -> Finding:
    message = f"step {step.name!r} was edited after it ran"
    return Finding(Kind.NOTE, Reason.EDITED_AFTER_RUN, step.name, message, "a new runId on it runs it again")


def _stuck(ctx: Context, run: Run) -> Finding:
    if run.state is RunState.UNKNOWN:
        message = f"{run.label} may have run: {run.reason}"
        remedy = f"{ctx.retry_command} sends it, and {ctx.skip_command} takes it as done"
        return Finding(Kind.HELD, Reason.RUN_MAY_HAVE_HAPPENED, run.name, message, remedy, run.occurrence)
    message = f"{run.label} failed: {run.reason}"
    remedy = f"to try again, edit it or run {ctx.retry_command}. To go on without it, run {ctx.skip_command}"
    return Finding(Kind.FAILED, Reason.RUN_FAILED, run.name, message, remedy, run.occurrence)
