"""A `resize` step only moves the count that its group is held to, so it cannot fight the declared count.

diff/groups.py then sends the new count, and update/resize_steps.py records how that went.
"""

from typing import NamedTuple

from emr_reconciler.emr.observed import Part
from emr_reconciler.manifest.manifest import Step
from emr_reconciler.manifest.step_types import Resize
from emr_reconciler.planning.context import OVERDUE_SECONDS, Context
from emr_reconciler.planning.decision import Conclusions, FollowUp, RecheckAt
from emr_reconciler.state.findings import Finding, Kind, Reason
from emr_reconciler.state.run import Run, Work
from emr_reconciler.times import iso


class OpenResize(NamedTuple):
    run: Run
    step: Step
    resize: Resize
    group_key: str


def open_resize_runs(ctx: Context) -> list[Run]:
    return [run for run in ctx.record.step_runs_on(ctx.cluster) if run.is_open and run.work is Work.RESIZE_STEP]


def still_declared(ctx: Context, run: Run) -> OpenResize | None:
    """None if the step or its group's count has been edited since the resize began."""
    for step in ctx.manifest.steps:
        if step.name == run.name and step.digest == run.work_digest and isinstance(step.work, Resize):
            key = ctx.manifest.resized_group(step.work)
            if key and key in ctx.cluster.spec.resized:
                return OpenResize(run, step, step.work, key)
    return None


def report(ctx: Context) -> Conclusions:
    for run in open_resize_runs(ctx):
        if declared := still_declared(ctx, run):
            yield from ctx.unread(Part.CAPACITY) or _report_one(ctx, declared)


def _report_one(ctx: Context, declared: OpenResize) -> Conclusions:
    run, step, resize, _ = declared
    message = f"{run.label} is resizing {resize.group} to {resize.instance_count}"
    if ctx.now < run.sent_at + OVERDUE_SECONDS:
        yield RecheckAt(run.sent_at + OVERDUE_SECONDS)
        yield Finding(Kind.WAITING, Reason.RESIZING, run.name, message)
    else:
        causes = "Core does not shrink below dfs.replication, and an ignored count is never changed"
        message += f", since {iso(run.sent_at)}. {causes}"
        yield Finding(Kind.OVERDUE, Reason.RESIZING, run.name, message, "edit or remove the step")
    if step.declared.timeout:
        yield RecheckAt(run.sent_at + step.declared.timeout)
    yield FollowUp.POLL
    yield FollowUp.COMPARE_AGAIN
