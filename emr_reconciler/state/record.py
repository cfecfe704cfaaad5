"""What the ledger holds about one job flow. Records are values: a change makes a new one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from functools import cached_property

from emr_reconciler.aliases import Json
from emr_reconciler.manifest.step_names import chain_of
from emr_reconciler.state.cluster import Cluster, LaunchedSpec, Phase, Role
from emr_reconciler.state.events import Event
from emr_reconciler.state.history import HistoryBatch, job_runs_by_cluster, merged
from emr_reconciler.state.run import Run, deciding_attempt
from emr_reconciler.state.status import Status
from emr_reconciler.state.trigger import Trigger


@dataclass(frozen=True, slots=True)
class LastValid:
    """The last valid version of a manifest. It runs while the source cannot give a newer one."""

    digest: str  # of the manifest itself; the document has another if a password was masked in it
    file: str
    document: Json | None = None  # with templates and vars filled in; format 1 kept none
    job_files: Mapping[str, str] = field(default_factory=dict)  # paths in the source, by hash/name


@dataclass(frozen=True, slots=True)
class Declared:
    """What is needed of the manifest once it is gone, and by commands that have no source."""

    revision: str = ""  # the last in which the manifest was valid
    work_digest: str = ""
    transient: bool = False
    suspended: bool = False
    absent: bool = False
    drain_timeout: float | None = None
    secret_ids: tuple[str, ...] = ()  # all that it has ever referred to
    last_valid: LastValid | None = None  # None once the manifest is known to be gone


@dataclass(frozen=True, slots=True)
class StepEdit:
    """How the manifest has moved on since a step ran. It lets us recognise that step under a new name."""

    digest: str | None = None  # of its work as last declared
    removed_at: float | None = None


@dataclass(frozen=True, slots=True)
class PendingWrite:
    """A write that is not repeated yet: EMR refused it, or may still be carrying it out."""

    at: float
    count: int = 1
    error: str | None = None
    version: int | None = None  # of the configurations that it was to replace


@dataclass(frozen=True, slots=True)
class LaunchFailures:
    count: int
    at: float
    reason: str
    inputs: str  # a digest of the manifest and the run's key: an edit or a new slot starts the count again


class Lost(StrEnum):
    LEDGER = auto()
    RECORD = auto()


@dataclass(frozen=True, slots=True)
class Loss:
    """What this job flow did was lost, so work that has left no trace in EMR may still have run."""

    of: Lost
    until: float = 0  # a lost record knew of no slot after this
    searched: bool = True  # EMR has been searched for the job flow's clusters since


class RenameState(StrEnum):
    SUSPECTED = auto()  # the job flow is held
    RUN_AS_NEW = auto()  # by `resolve --retry`
    TAKE_AS_DONE = auto()  # by `resolve --skip`
    SETTLED = auto()  # a plan has acted on that, and the likeness no longer matters


@dataclass(frozen=True, slots=True)
class Rename:
    """This job flow equals one that had just left the source, so it may be that one under a new id."""

    old_id: str
    state: RenameState = RenameState.SUSPECTED


@dataclass(frozen=True)
class Record:
    id: str
    name: str
    format: int = 0  # set when it is stored; a default of FORMAT would be left out of the document
    declared: Declared | None = None  # None if this ledger has never seen its manifest
    removed_at: float | None = None

    clusters: tuple[Cluster, ...] = ()
    adopted: str | None = None  # the id that lifecycle.adopt was carried out for
    pending_writes: Mapping[str, PendingWrite] = field(default_factory=dict)  # by the action's fingerprint
    launch_failures: LaunchFailures | None = None

    runs: tuple[Run, ...] = ()  # in the order sent
    job_trigger: Trigger = field(default_factory=Trigger)
    step_triggers: Mapping[str, Trigger] = field(default_factory=dict)
    step_edits: Mapping[str, StepEdit] = field(default_factory=dict)

    loss: Loss | None = None
    rename: Rename | None = None
    claims_dismissed_at: float = 0  # by `resolve`: other ledgers' clusters from before then do not block it

    last_sent: float = 0  # when EMR last took a launch or steps. It goes down only if the record is restored
    sending_until: float | None = None  # a call is on the wire, and its answer is about to be stored
    checked_at: float | None = None
    status: Status = field(default_factory=Status)
    events: tuple[Event, ...] = ()
    outbox: HistoryBatch = field(default_factory=HistoryBatch)  # on its way to the history log

    # What was declared

    @property
    def revision(self) -> str:
        return self.declared.revision if self.declared else ""

    @property
    def is_transient(self) -> bool:
        return bool(self.declared and self.declared.transient)

    @property
    def is_suspended(self) -> bool:
        return bool(self.declared and self.declared.suspended)

    @property
    def secret_ids(self) -> tuple[str, ...]:
        return self.declared.secret_ids if self.declared else ()

    @property
    def last_valid(self) -> LastValid | None:
        return self.declared.last_valid if self.declared else None

    @property
    def work_digest(self) -> str:
        """As declared, or else as the newest cluster's tags give it."""
        if self.declared:
            return self.declared.work_digest
        return max(self.clusters, key=lambda cluster: cluster.sent_at).work_digest if self.clusters else ""

    @property
    def likely_rename(self) -> Rename | None:
        return self.rename if self.rename and self.rename.state is not RenameState.SETTLED else None

    @property
    def awaits_search(self) -> bool:
        return bool(self.loss and not self.loss.searched)

    # Clusters

    @cached_property
    def cluster(self) -> Cluster | None:
        """The current one, which may have ended."""
        return next((cluster for cluster in self.clusters if cluster.role is Role.CURRENT), None)

    @property
    def open_cluster(self) -> Cluster | None:
        """The current one, while it may still exist or have something to tell."""
        return self.cluster if self.cluster and self.cluster.phase is not Phase.ENDED else None

    @property
    def active_cluster(self) -> Cluster | None:
        return self.cluster if self.cluster and self.cluster.is_active else None

    @property
    def own_clusters(self) -> list[Cluster]:
        """Those that this record launched, adopted or took back. Oldest first."""
        return self.clusters_in(Role.PAST, Role.CURRENT)

    def clusters_in(self, *roles: Role) -> list[Cluster]:
        return [cluster for cluster in self.clusters if cluster.role in roles]

    def with_cluster(self, changed: Cluster) -> "Record":
        """With the current cluster changed."""
        if changed == self.cluster:
            return self
        return replace(self, clusters=tuple(changed if each is self.cluster else each for each in self.clusters))

    def with_new_cluster(self, new: Cluster) -> "Record":
        """With another cluster as the current one."""
        record = self
        if self.cluster:
            record = self.with_cluster(replace(self.cluster, role=Role.PAST, spec=LaunchedSpec(), waits=()))
        return replace(record, clusters=(*record.clusters, new), pending_writes={})

    # Triggers

    @property
    def triggers(self) -> list[Trigger]:
        return [self.job_trigger, *self.step_triggers.values()]

    @property
    def next_slot(self) -> float | None:
        """Of any of its schedules, unless the job flow is suspended, absent or removed."""
        if not self.declared or self.declared.suspended or self.declared.absent or self.removed_at:
            return None
        return min((trigger.next_slot for trigger in self.triggers if trigger.next_slot), default=None)

    def step_trigger(self, declared_name: str) -> Trigger:
        return self.step_triggers.get(declared_name, _NO_TRIGGER)

    def trigger_of(self, run: Run) -> Trigger:
        if run.is_job:
            return self.job_trigger
        return self.step_triggers.get(run.name) or self.step_trigger(chain_of(run.name)[0])

    # Runs

    @cached_property
    def _attempts(self) -> dict[tuple[str | None, str], list[Run]]:
        """By step and key, with None as the step of a whole job. In the order of each one's latest attempt."""
        attempts: dict[tuple[str | None, str], list[Run]] = {}
        for run in self.runs:
            which = (None if run.is_job else run.name, run.key)
            attempts[which] = [*attempts.pop(which, ()), run]
        return attempts

    def job_attempts(self, key: str) -> Sequence[Run]:
        return self._attempts.get((None, key), ())

    def step_attempts(self, name: str, key: str) -> Sequence[Run]:
        return self._attempts.get((name, key), ())

    @cached_property
    def deciding_runs(self) -> list[Run]:
        """For each job or step, and each key, the attempt that says how it stands."""
        return [run for attempts in self._attempts.values() if (run := deciding_attempt(attempts))]

    @property
    def current_job_run(self) -> Run | None:
        """For the job's current runId or slot."""
        return deciding_attempt(self.job_attempts(self.job_trigger.key))

    def job_run_on(self, cluster: Cluster) -> Run | None:
        return job_runs_by_cluster(self.job_attempts(cluster.run_key)).get(cluster.token)

    def step_runs_on(self, cluster: Cluster) -> list[Run]:
        return [run for run in self.runs if run.cluster_token == cluster.token and not run.is_job]

    def step_was_removed(self, name: str) -> bool:
        return name in self.step_edits and self.step_edits[name].removed_at is not None

    def with_runs(self, changed: Iterable[Run]) -> "Record":
        """Each takes the place of its earlier value, or goes last if it is a new attempt."""
        by_identity = {run.identity: run for run in changed}
        if not by_identity:
            return self
        kept = [by_identity.pop(run.identity, run) for run in self.runs]
        return replace(self, runs=(*kept, *by_identity.values()))

    # History and status

    def with_events(self, *events: Event) -> "Record":
        return replace(self, events=(*self.events, *events)) if events else self

    def history(self, log: Iterable[HistoryBatch] = ()) -> HistoryBatch:
        """All that the record knows of the past, together with these batches from the history log."""
        return merged([*log, self.outbox, HistoryBatch(self.runs, tuple(self.own_clusters), self.events)])

    def due_for_a_plan(self) -> "Record":
        return replace(self, status=replace(self.status, inputs=""))


def records_that_ran(cluster_id: str, records: Iterable[Record]) -> list[Record]:
    """The records that know which secrets this cluster was given.

    It goes by id, since a released cluster has lost its tags, and a clone has those of another.
    """
    declared = (record for record in records if record.declared)
    return [record for record in declared if any(cluster.id == cluster_id for cluster in record.own_clusters)]


_NO_TRIGGER = Trigger()
