"""One cluster of a job flow, from the intent to launch it until long after its end. docs/architecture.md draws it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto

from emr_reconciler.emr.ownership import Purpose
from emr_reconciler.emr.states import ACTIVE_STATES, READY_STATES, ClusterState, EndCode
from emr_reconciler.state.run import Resolution


class Phase(StrEnum):
    SENDING = auto()  # the intent is stored, and we do not know the cluster's id
    ACTIVE = auto()  # starting, or up
    DRAINING = auto()  # we terminate it once its steps have ended
    TERMINATING = auto()  # EMR is ending it or has done so, and we have yet to record what ran there
    ENDED = auto()


CLUSTER_TRANSITIONS: Mapping[Phase, frozenset[Phase]] = {
    Phase.SENDING: frozenset({Phase.ACTIVE, Phase.ENDED}),
    Phase.ACTIVE: frozenset({Phase.DRAINING, Phase.TERMINATING, Phase.ENDED}),
    # The edit that began the drain can be undone.
    Phase.DRAINING: frozenset({Phase.ACTIVE, Phase.TERMINATING, Phase.ENDED}),
    Phase.TERMINATING: frozenset({Phase.ENDED}),
    # Only a launch that never appeared can come back, if it turns up late.
    Phase.ENDED: frozenset({Phase.ACTIVE}),
}


class Ending(StrEnum):
    """How a cluster ended for us. The values are what `status` shows as its state."""

    TERMINATED = "TERMINATED"
    FAILED = "TERMINATED_WITH_ERRORS"
    NEVER_APPEARED = "LOST"
    FORGOTTEN = "FORGOTTEN"  # EMR no longer knows its id
    UNTAGGED = "RELEASED"  # it may still run, but someone removed our tags


class Role(StrEnum):
    CURRENT = auto()
    PAST = auto()
    FOUND = auto()  # it bears our tags and the record did not know it; a plan takes it back or calls it a duplicate
    DUPLICATE = auto()  # we never touch it


class Approval(StrEnum):
    """Whether `approve` has to allow the cluster's end."""

    NOT_NEEDED = auto()
    AWAITED = auto()  # it stays so, even if the set of clusters that would end has shrunk since
    GIVEN = auto()


class WaitKind(StrEnum):
    REMOVAL_GRACE = auto()
    EDIT_GRACE = auto()
    DRAIN = auto()
    UNKNOWN_TO_EMR = auto()


@dataclass(frozen=True, slots=True)
class Wait:
    """The start of a wait. It is kept for as long as every plan still needs it."""

    kind: WaitKind
    since: float
    manifest_digest: str = ""  # of an edit's grace period, which starts again with each edit


@dataclass(frozen=True, slots=True)
class LaunchedSpec:
    """What we gave the cluster. We compare with this wherever EMR's report of a field cannot be trusted."""

    immutable: Mapping[str, str] | None = None  # None for a recovered cluster, until it has been compared once
    partly_reported: bool = False  # some of `immutable` is EMR's report, which is too weak to replace a cluster on
    manifest_digest: str = ""
    applied: Mapping[str, str] = field(default_factory=dict)  # digests of the nested settings last sent, by path
    tag_keys: tuple[str, ...] = ()
    resized: Mapping[str, tuple[int, int]] = field(default_factory=dict)  # by group: declared count, step's count
    protected: bool = False  # as last declared
    has_idle_timeout: bool = False  # as last declared
    idle_guard_removed: bool = False  # the idle timeout that we give a fed job


@dataclass(frozen=True, slots=True)
class StepCursor:
    """How far the cluster's step list has been read."""

    settled_step: str | None = None  # it and all before it have ended, so ListSteps can stop here
    unread: bool = False  # the list may hold steps that the record does not know


@dataclass(frozen=True, slots=True)
class Cluster:
    token: str
    name: str
    purpose: Purpose
    sent_at: float
    role: Role
    phase: Phase
    id: str | None = None
    emr_state: ClusterState | None = None
    run_key: str = ""  # of the job that it runs
    work_digest: str = ""
    revision: str = ""
    log_uri: str | None = None
    ready_at: float | None = None
    awaited_by: str | None = None  # the step that a long-running cluster was launched for

    # While it runs
    spec: LaunchedSpec = LaunchedSpec()
    cursor: StepCursor = StepCursor()
    size: int | None = None
    audited_at: float | None = None
    audited_digest: str = ""  # of the manifest that its groups and policies last agreed with
    capacity_retries: tuple[str, ...] = ()  # paths of the suspended groups or fleets that are to try again
    waits: tuple[Wait, ...] = ()
    approval: Approval = Approval.NOT_NEEDED

    # Its end
    terminated_for: str | None = None  # our reason, stored before we terminate it
    ending: Ending | None = None
    ended_at: float | None = None
    end_code: EndCode | None = None
    reason: str = ""  # why it ended, in EMR's words if it gave any
    launch_failure: str | None = None  # why it counts as a failed launch
    resolution: Resolution | None = None  # RETRY launches another, where we would otherwise leave it ended

    def can_become(self, phase: Phase) -> bool:
        if self.phase is Phase.ENDED and self.ending is not Ending.NEVER_APPEARED:
            return False
        return phase is self.phase or phase in CLUSTER_TRANSITIONS[self.phase]

    def advance(self, phase: Phase, ending: Ending | None = None) -> "Cluster":
        """The only way in which a cluster changes phase. ENDED needs an ending, and no other phase has one."""
        if not self.can_become(phase) or (phase is Phase.ENDED) != (ending is not None):
            raise ValueError(f"a cluster cannot go from {self.phase} to {phase} ({ending})")
        return replace(self, phase=phase, ending=ending)

    @property
    def is_active(self) -> bool:
        return self.phase in (Phase.ACTIVE, Phase.DRAINING)

    @property
    def is_ready(self) -> bool:
        return self.is_active and self.emr_state in READY_STATES

    @property
    def was_seen_to_end(self) -> bool:
        """If not, we lost sight of it, and cannot tell what became of its work."""
        return self.ending in (Ending.TERMINATED, Ending.FAILED)

    @property
    def is_long_running(self) -> bool:
        return self.purpose is Purpose.LONG_RUNNING

    @property
    def shown_state(self) -> str:
        return str(self.ending or self.emr_state or "SENDING")


def phase_on_first_sight(state: ClusterState) -> Phase:
    """For a cluster that we did not see being launched."""
    return Phase.ACTIVE if state in ACTIVE_STATES else Phase.TERMINATING


def with_capacity_retry(cluster: Cluster, path: str) -> Cluster:
    return replace(cluster, capacity_retries=tuple(sorted({*cluster.capacity_retries, path})))
