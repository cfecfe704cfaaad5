"""What the ledger holds: one record for each manifest, and a head. Times are seconds since the epoch.

This is format 2. Every later release must open a released format whole; see ledger/migrations.py.
"""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from pydantic import TypeAdapter

from emr_reconciler.aliases import Json
from emr_reconciler.digest import digest
from emr_reconciler.emr.observed import ACTIVE_STATES, ACTIVE_STEP_STATES
from emr_reconciler.emr.ownership import Mode, Ownership
from emr_reconciler.manifest.step_names import chain_of

FORMAT = 2
STALLED_AFTER = 900  # seconds without an answer from EMR, after one was due
JOB = ""  # the trigger of a whole transient job, beside those of steps

# SENDING is an open intent. NOT_RUN never started, through no choice of anyone's, and goes again.
StepState: TypeAlias = Literal[
    "SENDING", "PENDING", "RUNNING", "CANCEL_PENDING", "COMPLETED", "FAILED", "CANCELLED", "NOT_RUN", "UNKNOWN"
]
Outcome: TypeAlias = Literal["succeeded", "failed", "unknown"]
Verdict: TypeAlias = Literal["retry", "skip"]
Kind: TypeAlias = Literal[
    "error", "failed", "held", "blocked", "orphan", "twin", "overdue", "retrying", "waiting", "unsourced", "note"
]
DISMISS_CLAIMS = "claims"  # as a finding's `retry`
NEEDS_A_PERSON = ("failed", "held", "blocked", "orphan", "twin", "overdue")
TROUBLE = ("error", *NEEDS_A_PERSON)
UNDER_WAY = ("retrying", "waiting")


@dataclass(frozen=True, slots=True)
class Finding:
    kind: Kind
    text: str
    retry: str | None = None  # set if `resolve --retry` applies: the write's fingerprint, or any word
    about: str | None = None  # the attempt that went wrong, if it is one: the same words can be about another


@dataclass(frozen=True, slots=True)
class Change:
    path: str
    old: str | None
    new: str | None


@dataclass(frozen=True, slots=True)
class Event:
    at: float
    kind: str
    text: str
    revision: str


@dataclass(slots=True)
class Trigger:
    """What makes work due again: its runId and its schedule's current slot."""

    run_id: str | None = None
    cron: str | None = None
    time_zone: str = "UTC"
    slot: float | None = None
    next_slot: float | None = None
    armed: bool = True  # false until a new schedule's first slot
    skipped: int = 0

    @property
    def key(self) -> str:
        return digest(self.run_id, self.slot and int(self.slot), length=8)


@dataclass(slots=True)
class StepRun:
    """The latest attempt at one step under one key."""

    name: str
    key: str
    digest: str
    state: StepState
    sent_at: float
    token: str | None = None
    launch: str | None = None  # the cluster's token
    step_id: str | None = None
    resize: bool = False
    setup: bool = False
    renamed: bool = False  # held only because it looks like a step that just left
    attempt: int = 1
    slot: float | None = None
    revision: str = ""
    started_at: float | None = None
    ended_at: float | None = None
    reason: str = ""
    log_uri: str | None = None
    withdrawn: bool = False  # we asked to cancel it while it was pending
    timed_out_after: float | None = None
    edited_to: str | None = None  # the digest last declared, if that is not the one that ran
    verdict: Verdict | None = None
    left_at: float | None = None  # when it left the manifest

    @property
    def open(self) -> bool:
        return self.state == "SENDING" or self.state in ACTIVE_STEP_STATES

    @property
    def went_wrong(self) -> bool:
        return self.state in ("FAILED", "CANCELLED", "UNKNOWN")

    @property
    def identity(self) -> str:
        return digest(self.name, self.token, self.sent_at)


@dataclass(slots=True)
class JobRun:
    """How the latest attempt at one runId or slot of a transient job ended."""

    outcome: Outcome
    work_digest: str
    reason: str = ""
    attempt: int = 1
    partly_done: bool = False
    slot: float | None = None
    verdict: Verdict | None = None
    identity: str | None = None  # its cluster's token
    step_names: list[str] = field(default_factory=list)  # what may have run, if the outcome is unknown

    @property
    def went_wrong(self) -> bool:
        return self.outcome != "succeeded"


@dataclass(slots=True)
class Launch:
    """A cluster, from the intent to launch it until long after it ended."""

    token: str
    mode: Mode
    name: str
    sent_at: float
    id: str | None = None
    state: str = "SENDING"  # EMR's, or LOST (never seen), FORGOTTEN (by EMR) or RELEASED (its tags are gone)
    closed: bool = False  # it has ended, and all that it did is recorded
    run_key: str = ""
    work_digest: str = ""
    run_id: str | None = None
    slot: float | None = None
    attempt: int = 1
    revision: str = ""
    ready_at: float | None = None
    ended_at: float | None = None
    reason: str = ""
    outcome: Outcome | None = None
    log_uri: str | None = None
    ended_for: str | None = None  # set before we end it

    @property
    def active(self) -> bool:
        return self.state in ACTIVE_STATES


@dataclass(slots=True)
class Baseline:
    """What we gave the current cluster. Diffs are against this wherever EMR's echo cannot be trusted."""

    fixed: dict[str, str] | None = None  # None: found or adopted, and not yet compared
    from_echo: bool = False  # `fixed` is partly EMR's echo, which is too weak a ground to replace a cluster on
    manifest_digest: str = ""
    applied: dict[str, str] = field(default_factory=dict)  # digests of live maps, by path
    tag_keys: list[str] = field(default_factory=list)
    step_names: list[str] | None = None  # what a transient job must complete
    resized: dict[str, tuple[int, int]] = field(default_factory=dict)  # group: declared count, step's count
    launched_for: str | None = None  # the step that was waiting for a long-running cluster
    settled_step: str | None = None  # it and all before it have ended, so ListSteps can stop here
    unread: bool = False  # it may hold steps that we have no record of
    protected: bool = False  # as last declared
    idle_policy: bool = False
    idle_guard_gone: bool = False  # the idle timeout that we give a fed job
    size: int | None = None


@dataclass(frozen=True, slots=True)
class Found:
    """A cluster that bears this record's tags, but that the record did not know."""

    id: str
    name: str
    created_at: float
    token: str
    mode: Mode
    run_key: str
    work_digest: str
    live: bool
    copy: bool  # a clone or a twin, which is never taken over


@dataclass(slots=True)
class Attempt:
    """A write that is not repeated yet: EMR refused it, or may still be carrying it out."""

    at: float
    count: int = 1
    error: str | None = None
    version: int | None = None  # of the configuration that it was to replace


@dataclass(slots=True)
class FailedLaunches:
    count: int
    at: float
    reason: str
    inputs: str  # an edit or a new slot starts the count again


@dataclass(frozen=True, slots=True)
class Applied:
    """The last valid version of a manifest. It runs while the source cannot give a newer one."""

    digest: str  # of the manifest itself, so the document has another if a password was masked in it
    file: str
    document: Json | None = None  # with templates and vars filled in; format 1 kept none
    job_files: dict[str, str] = field(default_factory=dict)  # paths in the source, by hash/name


@dataclass(frozen=True, slots=True)
class Loss:
    """What this job flow did was lost, so work that has left no trace in EMR may still have run."""

    of: Literal["ledger", "record"]
    until: float = 0  # a lost record knew of no slot after this
    searched: bool = True  # EMR has been searched for the job flow's clusters since


@dataclass(slots=True)
class Status:
    """The last plan, for `status`, the page, and passes that have no cause to look again."""

    findings: list[Finding] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    inputs: str = ""  # a digest of what it was planned from
    wake_at: float | None = None
    poll: bool = False  # something is under way that the cluster's state will not show
    steps_done: int = 0
    steps_total: int = 0
    approval: str | None = None


@dataclass(slots=True)
class Record:
    id: str
    name: str
    format: int = 0  # has no true default, so that it is always written
    declared: bool = False  # this ledger has seen its manifest
    revision: str = ""  # the last in which its manifest was valid
    applied: Applied | None = None  # None once the manifest is known to be gone
    work_digest: str = ""
    transient: bool = False
    suspended: bool = False
    absent: bool = False
    drain_timeout: float | None = None
    secret_ids: list[str] = field(default_factory=list)
    left_at: float | None = None
    timers: dict[str, float] = field(default_factory=dict)  # since when each thing that is waited out has held
    cluster: Launch | None = None
    baseline: Baseline = field(default_factory=Baseline)
    past: list[Launch] = field(default_factory=list)
    found: list[Found] = field(default_factory=list)
    adopted: str | None = None
    triggers: dict[str, Trigger] = field(default_factory=dict)
    steps: list[StepRun] = field(default_factory=list)
    runs: dict[str, JobRun] = field(default_factory=dict)
    attempts: dict[str, Attempt] = field(default_factory=dict)
    failed_launches: FailedLaunches | None = None
    last_sent: float = 0  # when EMR last took a launch or steps. It never goes down, unless the record is restored
    loss: Loss | None = None
    claims_dismissed_at: float = 0  # by `resolve`: other ledgers' clusters from before then do not block it
    renamed_from: str | None = None  # the id that it looks like; empty once `resolve` has settled that
    verdict: Verdict | None = None  # from `resolve`, until a plan has used it
    awaits_approval: bool = False  # it stays blocked, even if the set that it was one of has shrunk since
    sending_until: float | None = None  # a call is on the wire, and its answer is about to be stored
    approved: str | None = None  # the cluster that `approve` allows us to end
    checked_at: float | None = None
    audited_at: float | None = None
    audited_digest: str = ""
    status: Status = field(default_factory=Status)
    events: list[Event] = field(default_factory=list)

    def encode(self) -> str:
        self.format = FORMAT
        return RECORD.dump_json(self, exclude_defaults=True).decode()

    def copy(self) -> "Record":
        copied = RECORD.validate_json(RECORD.dump_json(self, exclude={"applied"}, exclude_defaults=True))
        copied.applied = self.applied  # large, and never changed
        return copied

    def has_sent(self, token: str) -> bool:
        return any(launch.token == token for launch in self.launches)

    @property
    def awaits_search(self) -> bool:
        return bool(self.loss and not self.loss.searched)

    @property
    def launches(self) -> list[Launch]:
        """Oldest first."""
        return [*self.past, *filter(None, [self.cluster])]

    @property
    def open_cluster(self) -> Launch | None:
        """The cluster, while it may still exist or have something to tell."""
        return self.cluster if self.cluster and not self.cluster.closed else None

    def trigger(self, scope: str) -> Trigger:
        return self.triggers.get(scope) or Trigger()

    def trigger_of(self, run: StepRun) -> Trigger:
        return self.triggers.get(run.name) or self.trigger(chain_of(run.name)[0])

    def step_run(self, name: str, key: str) -> StepRun | None:
        return next((run for run in self.steps if run.name == name and run.key == key), None)

    def put_step(self, run: StepRun) -> None:
        self.steps = [*(old for old in self.steps if (old.name, old.key) != (run.name, run.key)), run]

    def steps_on(self, launch: Launch) -> list[StepRun]:
        return [run for run in self.steps if run.launch == launch.token]

    def begin(self, launch: Launch, baseline: Baseline) -> None:
        self.past += [self.cluster] if self.cluster else []
        self.cluster, self.baseline = launch, baseline
        self.attempts, self.timers, self.audited_digest = {}, {}, ""
        self.approved, self.awaits_approval = None, False

    def log(self, at: float, kind: str, text: str, revision: str) -> None:
        self.events.append(Event(at, kind, text, revision))


@dataclass(frozen=True, slots=True)
class Claim:
    """The newest cluster that another ledger was seen to run under one job flow's id."""

    owner: str
    origin: str  # that ledger, as Ownership.origin names it
    job_flow: str
    cluster_id: str
    created_at: float


@dataclass(slots=True)
class Head:
    """Whose ledger this is, and what holds for all its records."""

    account: str
    region: str
    owner: str
    source: str
    id: str  # random; it rides in the token tag of every cluster that this ledger launches or adopts
    format: int = FORMAT
    inherited: dict[str, float] = field(default_factory=dict)  # by origin: its clusters up to this time are ours
    claims: list[Claim] = field(default_factory=list)
    separate_from: list[str] = field(default_factory=list)  # owners that, by `approve`, may run the same ids
    last_sent: dict[str, float] = field(default_factory=dict)  # of every record, so that a lost or old one shows
    revision: str = ""
    surveyed_at: float | None = None  # every cluster created well before this has been looked at
    strangers: list[str] = field(default_factory=list)  # ids that were looked at and need no second look
    # Digests of the names of other clusters than ours, each with when EMR will have forgotten them.
    unread_names: dict[str, float] = field(default_factory=dict)
    rebuilding: bool = False  # from EMR, after a loss; until every manifest has a record again
    audit_interval: float = 0
    looked_at: float = 0  # when a pass last had an answer from EMR
    interval: float = 0  # between the polls of a daemon; 0 under cron
    failure: str | None = None  # why the last pass failed
    problems: list[str] = field(default_factory=list)  # of the source
    warnings: list[str] = field(default_factory=list)  # of what is wrong and stops nothing
    alerted: dict[str, str] = field(default_factory=dict)  # what was announced, and what is yet to be delivered

    @property
    def next_look_at(self) -> float:
        return self.looked_at + self.interval

    def owns(self, tags: Ownership, created_at: float) -> bool:
        """Whether these tags are this ledger's, or those of one that it took over."""
        return tags.owner == self.owner and (tags.ledger == self.id or created_at <= self.inherited.get(tags.origin, 0))


RECORD = TypeAdapter(Record)
HEAD = TypeAdapter(Head)


def step_outcome(run: StepRun) -> str:
    if run.verdict == "skip":
        return "skipped"
    return "succeeded" if run.state == "COMPLETED" else run.state.lower().replace("_", " ")
