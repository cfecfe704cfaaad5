"""Folds a cluster's step list into the record.

The markers in step names do three jobs here. They bind a step whose reply was lost, they tell our steps from other
people's, and they restore what a lost or stale ledger does not know.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from emr_reconciler.emr.observed import ObservedStep, Part
from emr_reconciler.emr.ownership import Marker
from emr_reconciler.emr.states import ACTIVE_STEP_STATES, OnFailure, StepState
from emr_reconciler.manifest.manifest import Step
from emr_reconciler.manifest.step_types import Resize
from emr_reconciler.planning.context import Context
from emr_reconciler.planning.runs import step_list
from emr_reconciler.state.cluster import StepCursor
from emr_reconciler.state.events import EventKind
from emr_reconciler.state.record import Record
from emr_reconciler.state.run import Cause, Run, RunState, Work

_LONGEST_REASON = 1000
_OPEN_STATES = {
    StepState.PENDING: RunState.PENDING,
    StepState.RUNNING: RunState.RUNNING,
    StepState.CANCEL_PENDING: RunState.CANCELLING,
}


def absorb_steps(ctx: Context) -> Record:
    cluster = replace(ctx.cluster, cursor=replace(ctx.cluster.cursor, unread=False))
    ctx = ctx.with_record(ctx.record.with_cluster(cluster))
    if Part.STEPS in ctx.seen.refused:
        return ctx.record
    listed = _after_the_cursor(ctx)
    ctx = ctx.with_record(_follow_listed(ctx, listed))
    ctx = ctx.with_record(_give_up_on_unlisted(ctx))
    return _move_cursor(ctx, listed)


def new_step_run(step: Step, key: str, state: RunState, sent_at: float, attempt: int = 1) -> Run:
    if isinstance(step.work, Resize):
        work = Work.RESIZE_STEP
    else:
        work = Work.SETUP_STEP if step.setup else Work.STEP
    return Run(work, step.name, key, step.digest, state, sent_at, attempt)


def may_yet_be_listed(run: Run) -> bool:
    return run.state is RunState.UNKNOWN and run.token is not None and run.resolution is None


def as_listed(ctx: Context, run: Run, step: ObservedStep, was_flushed: bool = False) -> Run:
    """`was_flushed`: a step ahead of it failed, and EMR cancelled the queue behind that one."""
    started_at = step.started_at or run.started_at
    if step.state is StepState.RUNNING:
        started_at = started_at or ctx.now
    updated = replace(run, started_at=started_at, ended_at=step.ended_at, log_uri=step.log_uri)
    state, cause, reason = _meaning_of(step, updated, was_flushed)
    if not run.can_become(state):  # the list is older than one that we have already read
        return run
    return updated.advance(state, cause, ctx.redact(reason)[:_LONGEST_REASON] if reason else "")


def _meaning_of(step: ObservedStep, run: Run, was_flushed: bool) -> tuple[RunState, Cause | None, str]:
    if step.state in _OPEN_STATES:
        return _OPEN_STATES[step.state], None, ""
    if step.state is StepState.COMPLETED:
        return RunState.SUCCEEDED, None, ""
    if step.state is StepState.FAILED:
        return RunState.FAILED, Cause.STEP_FAILED, step.reason or "EMR gave no reason"
    if run.cancelled_for is Cause.TIMED_OUT:
        return RunState.FAILED, Cause.TIMED_OUT, "it ran past its timeout and was cancelled"
    if run.started_at or step.state is StepState.INTERRUPTED:
        reason = f"it was {step.state.lower()} while it ran"
        return RunState.FAILED, Cause.CANCELLED, f"{reason}: {step.reason}" if step.reason else reason
    if run.cancelled_for or was_flushed:
        return RunState.NOT_STARTED, run.cancelled_for or Cause.FLUSHED, "cancelled before it started"
    return RunState.STOPPED, Cause.CANCELLED, "someone cancelled it before it started"


def _after_the_cursor(ctx: Context) -> list[ObservedStep]:
    """Everyone's steps after the one up to which all had ended. Oldest first."""
    for index, step in enumerate(ctx.seen.steps):
        if step.id == ctx.cluster.cursor.settled_step:
            return ctx.seen.steps[index + 1 :]
    return ctx.seen.steps


class _Matcher:
    """Finds the run that each listed step is."""

    def __init__(self, ctx: Context, listed: Sequence[ObservedStep]) -> None:
        runs = [run for run in ctx.record.runs if not run.is_job]
        self._ctx = ctx
        self._position = {step.id: index for index, step in enumerate(listed)}
        self._by_id = {run.step_id: run for run in runs if run.step_id}
        self._by_token = {run.token: run for run in runs if run.token}
        self._latest = {(run.name, run.key): run for run in runs}

    def run_of(self, step: ObservedStep) -> Run | None:
        """None if the step is not ours, or is an attempt that a later one has replaced."""
        if step.id in self._by_id:
            return self._by_id[step.id]
        marker = Marker.read(step.name)
        if marker is None:
            return None
        if sent := self._by_token.get(marker.token):
            return None if sent.step_id else sent  # a second step with one token is somebody's clone of ours
        latest = self._latest.get((marker.name, marker.key))
        if latest and latest.token and self._replaces(latest, step):
            return None
        is_a_retry = latest and latest.token and latest.work_digest == marker.digest
        attempt = latest.attempt + 1 if latest and is_a_retry else 1
        sent_at = step.created_at or self._ctx.now
        run = Run(Work.STEP, marker.name, marker.key, marker.digest, RunState.PENDING, sent_at, attempt)
        run = self._latest[marker.name, marker.key] = replace(run, token=marker.token)
        return run

    def note(self, run: Run) -> None:
        if run.token:
            self._by_token[run.token] = run
        if self._latest[run.name, run.key].identity == run.identity:
            self._latest[run.name, run.key] = run

    def _replaces(self, latest: Run, step: ObservedStep) -> bool:
        if latest.cluster_token != self._ctx.cluster.token:
            return False
        is_later = latest.step_id is None or self._position.get(latest.step_id, -1) > self._position[step.id]
        return is_later or latest.is_open or latest.state is RunState.SUCCEEDED


def _follow_listed(ctx: Context, listed: Sequence[ObservedStep]) -> Record:
    matcher = _Matcher(ctx, listed)
    changed = []
    events = []
    flushed_at = 0.0
    for step in listed:
        if known := matcher.run_of(step):
            run = replace(known, step_id=step.id, cluster_token=ctx.cluster.token)
            if run.is_open or run.state is RunState.UNKNOWN:
                run = as_listed(ctx, run, step, was_flushed=0 < (step.created_at or 0) <= flushed_at)
                # A cluster that shuts down cancels its queue too, which is no failure of those steps.
                if run.state is RunState.FAILED or (run.state is RunState.STOPPED and ctx.cluster.is_active):
                    events.append(ctx.event(EventKind.FAILED, f"{run.label} failed: {run.reason}"))
            if run != known:
                matcher.note(run)
                changed.append(run)
        if step.state is StepState.FAILED and step.on_failure is not OnFailure.CONTINUE:
            flushed_at = step.ended_at or ctx.now
    return ctx.record.with_runs(changed).with_events(*events)


def _give_up_on_unlisted(ctx: Context) -> Record:
    """A step can take a while to be listed. After the settle window, all that we know is that it may have run."""
    changed = []
    for run in step_list.unlisted_steps(ctx):
        if ctx.seen.read[Part.STEPS] >= run.sent_at + ctx.situation.settle:
            reason = (
                "EMR's history no longer shows how it ended" if run.step_id else "it was sent, but EMR never listed it"
            )
            changed.append(run.advance(RunState.UNKNOWN, Cause.NOT_LISTED, reason))
    events = [ctx.event(EventKind.HELD, f"{run.label}: {run.reason}") for run in changed]
    return ctx.record.with_runs(changed).with_events(*events)


def _move_cursor(ctx: Context, listed: Sequence[ObservedStep]) -> Record:
    """Not while a step of ours is missing, since it could turn up anywhere in the list."""
    never_listed = any(may_yet_be_listed(run) and not run.step_id for run in ctx.record.step_runs_on(ctx.cluster))
    if never_listed or step_list.unlisted_steps(ctx):
        return ctx.record
    settled = list(takewhile(lambda step: step.state not in ACTIVE_STEP_STATES, listed))
    if len(settled) < len(listed):
        # A failure stays in view while steps wait behind it, since it explains their cancellation.
        settled = [step for step in settled if step.state is StepState.COMPLETED]
    if not settled:
        return ctx.record
    return ctx.record.with_cluster(replace(ctx.cluster, cursor=StepCursor(settled[-1].id)))
