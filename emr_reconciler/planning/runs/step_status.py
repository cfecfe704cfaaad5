"""Where each declared step stands: due, in progress, done, or stuck until a person acts."""

from collections.abc import Sequence
from typing import NamedTuple

from emr_reconciler.manifest.manifest import Step
from emr_reconciler.manifest.step_names import chain_of
from emr_reconciler.planning.context import Context
from emr_reconciler.planning.runs.retry import Done, InProgress, Move, NeedsOperator, RetryPolicy, Start, next_move
from emr_reconciler.state.record import Record
from emr_reconciler.state.run import Run, RunState

# The steps of a transient job are never tried again on their own. The whole job is.
_PART_OF_A_JOB = RetryPolicy(rerun_on_edit=False)


class StepStatus(NamedTuple):
    step: Step
    move: Move


def runs_as_a_job(ctx: Context) -> bool:
    """Whether the steps belong to one run of a transient job."""
    cluster = ctx.record.cluster
    return bool(ctx.manifest.transient and cluster and not cluster.is_long_running)


def step_statuses(ctx: Context) -> list[StepStatus]:
    """In the declared order. A step whose schedule has had no slot yet is left out."""
    record = ctx.record
    as_a_job = runs_as_a_job(ctx)
    cluster = record.cluster if as_a_job else record.open_cluster
    here = cluster.token if cluster else ""
    last_stages = _last_stages(record)
    statuses = []
    for step in ctx.manifest.steps:
        trigger = record.step_trigger(step.declared.name)
        if not (trigger.armed or as_a_job):
            continue
        attempts = record.step_attempts(step.name, trigger.key) or last_stages.get(
            (step.declared.name, trigger.key), ()
        )
        if as_a_job or step.per_cluster:
            attempts = [run for run in attempts if run.cluster_token == here]
        policy = _PART_OF_A_JOB if as_a_job else RetryPolicy(step.declared.retries, step.declared.on_unknown == "retry")
        statuses.append(StepStatus(step, next_move(attempts, step.digest, [step], policy)))
    return statuses if as_a_job else _with_early_stages_redone(statuses, here)


def step_progress(ctx: Context) -> tuple[int, int]:
    """How many steps are done, and how many there are."""
    statuses = step_statuses(ctx)
    done = sum(isinstance(status.move, Done) for status in statuses)
    if ctx.manifest.transient and not ctx.record.open_cluster:
        run = ctx.record.current_job_run
        if run is None or run.state is RunState.NOT_STARTED:
            done = 0
        elif run.state is RunState.SUCCEEDED:
            done = len(statuses)
    return done, len(statuses)


def stuck_steps(record: Record) -> dict[str, Run]:
    """The current run of each declared step, where it failed or is held. It needs no manifest."""
    if record.is_transient and not (record.open_cluster and record.open_cluster.is_long_running):
        return {}  # a transient job is resolved whole
    return {
        run.name: run
        for run in record.deciding_runs
        if run.is_unresolved
        and not run.is_job
        and not record.step_was_removed(run.name)
        and run.key == record.trigger_of(run).key
    }


def _last_stages(record: Record) -> dict[tuple[str, str], Sequence[Run]]:
    """By declared name and key. A chain whose last stage has run is done, however many stages it has now."""
    found: dict[tuple[str, str], Sequence[Run]] = {}
    for run in record.deciding_runs:
        if not run.is_job and run.state in (RunState.RUNNING, RunState.SUCCEEDED, RunState.UNKNOWN):
            declared_name, is_last = chain_of(run.name)
            if is_last:
                found[declared_name, run.key] = (run,)
    return found


def _with_early_stages_redone(statuses: list[StepStatus], here: str) -> list[StepStatus]:
    """An early stage writes only to HDFS. If its chain is to go on, and that output is gone or outdated, it is due."""
    chains_to_go_on = {step.name for step, move in statuses if isinstance(move, Start)}
    chains_to_go_on -= {step.feeds for step, move in statuses if isinstance(move, InProgress | NeedsOperator)}

    def must_be_redone(step: Step, move: Move) -> bool:
        if not (step.feeds in chains_to_go_on and isinstance(move, Done) and move.run.state is RunState.SUCCEEDED):
            return False
        return move.run.cluster_token != here or move.run.work_digest != step.digest

    return [StepStatus(step, Start() if must_be_redone(step, move) else move) for step, move in statuses]
