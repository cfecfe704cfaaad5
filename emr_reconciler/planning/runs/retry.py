"""The one rule for whether work runs, or runs again. Steps and whole jobs differ only in their RetryPolicy."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import TypeAlias

from emr_reconciler.manifest.manifest import Step
from emr_reconciler.state.run import Cause, Resolution, Run, RunState, deciding_attempt


@dataclass(frozen=True)
class RetryPolicy:
    retries: int = 0  # further attempts after a failure
    retry_unknown: bool = False  # `onUnknown: retry`: running twice is better than not at all
    rerun_on_edit: bool = True


class Why(Enum):
    """Why an attempt starts."""

    NOT_RUN_YET = auto()
    ASKED = auto()  # by `resolve --retry`, or by `onUnknown: retry`
    EDITED = auto()
    RETRIES_LEFT = auto()


@dataclass(frozen=True)
class Start:
    why: Why = Why.NOT_RUN_YET
    attempt: int = 1


@dataclass(frozen=True)
class InProgress:
    run: Run


@dataclass(frozen=True)
class Done:
    run: Run


@dataclass(frozen=True)
class NeedsOperator:
    run: Run


Move: TypeAlias = Start | InProgress | Done | NeedsOperator


def next_move(attempts: Sequence[Run], work_digest: str, steps: Sequence[Step], policy: RetryPolicy) -> Move:
    """`attempts` are those at one key, oldest first. `work_digest` and `steps` are the work as it is declared now."""
    run = deciding_attempt(attempts)
    if run is None:
        return Start()
    if run.is_open:
        return InProgress(run)
    if run.state is RunState.SUCCEEDED or run.resolution is Resolution.SKIP:
        return Done(run)
    if run.state is RunState.NOT_STARTED:
        return Start(Why.NOT_RUN_YET, run.attempt)
    next_attempt = 1 if run.is_hold else run.attempt + 1
    if run.resolution is Resolution.RETRY:
        return Start(Why.ASKED, next_attempt)
    if run.state is RunState.UNKNOWN:
        # Work that looks renamed has most likely run, so no policy covers it.
        if policy.retry_unknown and run.cause is not Cause.LOOKS_RENAMED:
            return Start(Why.ASKED, next_attempt)
        return NeedsOperator(run)
    if policy.rerun_on_edit and not run.partly_done and _was_edited(run, work_digest, steps):
        return Start(Why.EDITED)
    if run.state is RunState.FAILED and run.attempt <= policy.retries:
        return Start(Why.RETRIES_LEFT, next_attempt)
    return NeedsOperator(run)


def _was_edited(run: Run, work_digest: str, steps: Sequence[Step]) -> bool:
    """A timeout is no part of the digest, but raising the one that stopped the run is an edit too."""
    return run.work_digest != work_digest or any(step.outlasts(run.timeouts.get(step.name)) for step in steps)
