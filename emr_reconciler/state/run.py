"""A run is one attempt at a step or at a whole transient job. docs/architecture.md draws its states."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto

from emr_reconciler.digest import digest


class RunState(StrEnum):
    SENDING = auto()  # the intent is stored, and EMR has not answered
    PENDING = auto()
    RUNNING = auto()
    CANCELLING = auto()
    SUCCEEDED = auto()
    FAILED = auto()
    STOPPED = auto()  # a person cancelled it before it started
    NOT_STARTED = auto()  # it never started, through nobody's choice, so it can safely go again
    UNKNOWN = auto()  # it may have run


OPEN_STATES = frozenset({RunState.SENDING, RunState.PENDING, RunState.RUNNING, RunState.CANCELLING})
_OUTCOMES = frozenset({RunState.SUCCEEDED, RunState.FAILED, RunState.STOPPED, RunState.NOT_STARTED, RunState.UNKNOWN})

# We poll, so a run can jump over states.
RUN_TRANSITIONS: Mapping[RunState, frozenset[RunState]] = {
    RunState.SENDING: _OUTCOMES | {RunState.PENDING, RunState.RUNNING, RunState.CANCELLING},
    RunState.PENDING: _OUTCOMES | {RunState.RUNNING, RunState.CANCELLING},
    # A resize step or a job can end as not started, if it is dropped before it has done any work.
    RunState.RUNNING: _OUTCOMES - {RunState.STOPPED} | {RunState.CANCELLING},
    # A cancellation can fail to take effect.
    RunState.CANCELLING: _OUTCOMES | {RunState.PENDING, RunState.RUNNING},
    RunState.SUCCEEDED: frozenset(),
    RunState.FAILED: frozenset(),
    # The cancellation can turn out to have been the cluster shutting down.
    RunState.STOPPED: frozenset({RunState.NOT_STARTED}),
    RunState.NOT_STARTED: frozenset(),
    # EMR can list it after all.
    RunState.UNKNOWN: _OUTCOMES - {RunState.UNKNOWN} | {RunState.PENDING, RunState.RUNNING, RunState.CANCELLING},
}


class Work(StrEnum):
    JOB = auto()
    STEP = auto()
    SETUP_STEP = auto()  # one that we add, such as for debugging
    RESIZE_STEP = auto()  # we carry it out ourselves, so EMR's step list never shows it


class Cause(StrEnum):
    """Why a run ended as it did."""

    STEP_FAILED = auto()
    TIMED_OUT = auto()
    CANCELLED = auto()  # by someone else
    WITHDRAWN = auto()  # by us
    FLUSHED = auto()  # EMR cancelled the queue behind a step that failed
    CLUSTER_ENDED = auto()
    CLUSTER_LOST = auto()  # it never appeared, EMR forgot it, or our tags were removed
    NOT_LISTED = auto()
    GROUP_SUSPENDED = auto()

    # Holds: this record sent nothing, but the work may have run all the same.
    NO_TRACE = auto()  # the ledger or the record was lost
    RAN_AS_OTHER_WORK = auto()  # under another id, or before keep-alive was edited
    LOOKS_RENAMED = auto()  # it equals a step that has just left the manifest


_HOLDS = (Cause.NO_TRACE, Cause.RAN_AS_OTHER_WORK, Cause.LOOKS_RENAMED)

# The words of `history` and `logs`, where they are not the state's own name.
_OUTCOME_WORDS = {
    RunState.CANCELLING: "cancel pending",
    RunState.STOPPED: "cancelled",
    RunState.NOT_STARTED: "not run",
}


class Resolution(StrEnum):
    """What a person decided with `resolve`."""

    RETRY = auto()
    SKIP = auto()


@dataclass(frozen=True, slots=True)
class Run:
    work: Work
    name: str  # the step's name, or the job flow's id
    key: str  # of the runId and slot that it is for
    work_digest: str
    state: RunState
    sent_at: float
    attempt: int = 1
    run_id: str | None = None
    slot: float | None = None
    revision: str = ""
    token: str | None = None  # by which we find it in EMR: in a step's marker, or in a job's token tag
    cluster_token: str | None = None
    started_at: float | None = None
    ended_at: float | None = None
    cause: Cause | None = None
    reason: str = ""  # the cause in words, EMR's if it gave any
    timeouts: Mapping[str, float] = field(default_factory=dict)  # the limits that were hit, by step
    resolution: Resolution | None = None

    # Of a step
    step_id: str | None = None
    log_uri: str | None = None
    cancelled_for: Cause | None = None  # set when we ask EMR to cancel it

    # Of a job
    steps: tuple[str, ...] | None = None  # what it must complete; None if its cluster was recovered from tags
    partly_done: bool = False  # some steps succeeded, so running it again would repeat them

    def can_become(self, state: RunState) -> bool:
        return state is self.state or state in RUN_TRANSITIONS[self.state]

    def advance(self, state: RunState, cause: Cause | None = None, reason: str = "") -> "Run":
        """The only way in which a run changes state."""
        if not self.can_become(state):
            raise ValueError(f"a run cannot go from {self.state} to {state}")
        return replace(self, state=state, cause=cause, reason=reason)

    @property
    def is_job(self) -> bool:
        return self.work is Work.JOB

    @property
    def is_emr_step(self) -> bool:
        return self.work in (Work.STEP, Work.SETUP_STEP)

    @property
    def is_open(self) -> bool:
        return self.state in OPEN_STATES

    @property
    def is_hold(self) -> bool:
        return self.cause in _HOLDS

    @property
    def went_wrong(self) -> bool:
        return self.state in (RunState.FAILED, RunState.STOPPED, RunState.UNKNOWN)

    @property
    def is_unresolved(self) -> bool:
        return self.went_wrong and self.resolution is None

    @property
    def identity(self) -> Hashable:
        """The same for as long as it is the same attempt."""
        return self.work is Work.JOB, self.name, self.key, self.attempt, self.token, self.sent_at

    @property
    def occurrence(self) -> str:
        """Names this attempt in findings. Ledgers remember announced alerts by it, so it must stay stable."""
        if self.is_job and self.token:
            return self.token
        return digest(self.name, self.token, self.sent_at)

    @property
    def label(self) -> str:
        return "the job" if self.is_job else f"step {self.name!r}"

    @property
    def outcome(self) -> str:
        return _OUTCOME_WORDS.get(self.state, self.state.value)


def deciding_attempt(attempts: Sequence[Run]) -> Run | None:
    """Of the attempts at one key, oldest first, the one that says how that work stands.

    That is the latest, except that a launch which failed is no attempt at a job. It says nothing about the work, so the
    outcome before it still stands.
    """
    for run in reversed(attempts):
        if not (run.is_job and run.state is RunState.NOT_STARTED):
            return run
    return attempts[-1] if attempts else None


def has_started(attempts: Iterable[Run]) -> bool:
    """Whether any of them is under way, has run, or may have."""
    return any(run.state is not RunState.NOT_STARTED for run in attempts)
