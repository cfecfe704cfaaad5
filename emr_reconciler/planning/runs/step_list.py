"""Questions about the steps that a cluster holds."""

from emr_reconciler.emr.states import ACTIVE_STEP_STATES
from emr_reconciler.planning.context import Context
from emr_reconciler.state.run import Run, RunState


def open_emr_steps(ctx: Context) -> list[Run]:
    return [run for run in ctx.record.step_runs_on(ctx.cluster) if run.is_open and run.is_emr_step]


def active_count(ctx: Context) -> int:
    """Of everyone's steps, including those of ours that the list does not show yet."""
    ours = {run.step_id or run.token for run in open_emr_steps(ctx)}
    return len(ours | {step.id for step in ctx.seen.steps if step.state in ACTIVE_STEP_STATES})


def unlisted_steps(ctx: Context) -> list[Run]:
    """Our open steps that EMR's list does not show."""
    listed = {step.id for step in ctx.seen.steps}
    return [run for run in open_emr_steps(ctx) if run.step_id not in listed]


def is_under_way(ctx: Context) -> bool:
    """Whether the steps must be polled. Until a cluster is ready, its state alone says when to look again."""
    cluster = ctx.record.open_cluster
    if cluster is None:
        return False
    runs = ctx.record.step_runs_on(cluster)
    return any(run.state is RunState.SENDING or (run.is_open and cluster.is_ready) for run in runs)
