"""What a plan is made from. All of it is frozen."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from emr_reconciler.emr.observed import Observed, ObservedCluster, Part
from emr_reconciler.manifest.manifest import Manifest
from emr_reconciler.planning.claims import Dispute
from emr_reconciler.planning.decision import Need
from emr_reconciler.redaction.values import Redactor
from emr_reconciler.state.cluster import Cluster, Wait, WaitKind
from emr_reconciler.state.events import Event, EventKind
from emr_reconciler.state.head import Head
from emr_reconciler.state.record import Record

OVERDUE_SECONDS = 3600  # a wait that has lasted this long needs a person


class SourceTrouble(Enum):
    """Why a manifest that is missing may not have been removed on purpose."""

    UNREACHABLE = auto()
    HAS_ERRORS = auto()
    EMPTY = auto()  # as a mount point is, with nothing mounted


class Fallback(Enum):
    """What became of a job flow whose manifest the source cannot give."""

    LAST_VALID = auto()  # its last valid version runs
    NOTHING = auto()  # that version cannot be had either


@dataclass(frozen=True)
class Guard:
    """What the source and the other job flows mean for this one."""

    prune: bool = False
    grace: float = 0  # how long a removal or an edit must stand before it ends a cluster
    source_trouble: SourceTrouble | None = None
    fallback: Fallback | None = None
    dispute: Dispute | None = None  # another ledger runs a cluster under its id
    counted_as_ending: bool = False  # the check on mass terminations has taken its cluster into account
    approval: str | None = None  # the digest that `approve` needs before its cluster may end
    approval_for: str = ""
    renamed_from: str | None = None
    renamed_to: str | None = None

    @property
    def may_be_outdated(self) -> bool:
        """Whether somebody may have edited the manifest that we have. If so, no cluster is ended."""
        return self.source_trouble is SourceTrouble.UNREACHABLE or self.fallback is Fallback.LAST_VALID


@dataclass(frozen=True)
class Situation:
    now: float
    revision: str
    head: Head
    guard: Guard
    settle: float  # how long to look for a request that got no reply
    discovered_at: float | None  # the start of this controller's last complete search for its clusters
    audit: bool = False
    redactor: Redactor = field(default_factory=Redactor)  # knows the values read from Secrets Manager

    def redact(self, manifest: Manifest | None, text: str) -> str:
        return self.redactor.text(manifest.redactor.text(text) if manifest else text)


@dataclass(frozen=True)
class Context:
    declared: Manifest | None
    record: Record
    observed: Mapping[str, Observed]  # by cluster id
    situation: Situation

    def with_record(self, record: Record) -> "Context":
        return Context(self.declared, record, self.observed, self.situation)

    @property
    def now(self) -> float:
        return self.situation.now

    @property
    def guard(self) -> Guard:
        return self.situation.guard

    # For rules that run only when there is a manifest, a cluster, or a description of it.

    @property
    def manifest(self) -> Manifest:
        assert self.declared
        return self.declared

    @property
    def cluster(self) -> Cluster:
        assert self.record.cluster
        return self.record.cluster

    @property
    def cluster_id(self) -> str:
        assert self.cluster.id
        return self.cluster.id

    @property
    def seen(self) -> Observed:
        return self.seen_of(self.cluster_id)

    @property
    def described(self) -> ObservedCluster:
        assert self.seen.cluster
        return self.seen.cluster

    def seen_of(self, cluster_id: str) -> Observed:
        return self.observed.get(cluster_id) or Observed(cluster_id)

    def unread(self, *parts: Part, of: str | None = None) -> list[Need]:
        """Those of these parts that have yet to be read. A rule that yields them is run again after the read."""
        seen = self.seen_of(of or self.cluster_id)
        return [Need(seen.cluster_id, part) for part in parts if part not in seen.read]

    def wait(self, kind: WaitKind, manifest_digest: str = "") -> Wait:
        """The wait that earlier plans began, or else one that begins now. A rule must yield it to keep it going."""
        for wait in self.cluster.waits:
            if (wait.kind, wait.manifest_digest) == (kind, manifest_digest):
                return wait
        return Wait(kind, self.now, manifest_digest)

    def redact(self, text: str) -> str:
        return self.situation.redact(self.declared, text)

    def event(self, kind: EventKind, text: str) -> Event:
        return Event(self.now, kind, self.redact(text), self.situation.revision)

    @property
    def retry_command(self) -> str:
        return f"`resolve {self.record.id} --retry`"

    @property
    def skip_command(self) -> str:
        return f"`resolve {self.record.id} --skip`"
