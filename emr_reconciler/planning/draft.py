"""What a plan is made from, and the plan while it is being made."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from emr_reconciler.emr.observed import Observed, Part
from emr_reconciler.manifest.manifest import Manifest
from emr_reconciler.planning.actions import Action
from emr_reconciler.planning.claims import Dispute
from emr_reconciler.redaction.values import Redactor
from emr_reconciler.state.record import Change, Finding, Head, Kind, Launch, Record

OVERDUE_SECONDS = 3600  # a wait that has lasted this long needs a person


@dataclass(frozen=True)
class Guard:
    """What the source as a whole means for one job flow."""

    prune: bool = False
    grace: float = 0  # how long an absence must last to be believed
    distrust: Literal["unfetched", "broken", "empty"] | None = None  # why a missing manifest may not be a removed one
    last_valid: Literal["kept", "missing"] | None = None  # what became of its last valid version, if that is needed
    dispute: Dispute | None = None  # another ledger runs a cluster under its id
    may_end: bool = False  # by pruning, replacement or losing keep-alive
    approval: str | None = None  # the digest that `approve` needs before this cluster may end
    approval_for: str = ""
    renamed_from: str | None = None
    renamed_to: str | None = None

    @property
    def may_be_outdated(self) -> bool:
        """Whether somebody may have edited the manifest that we have. Nothing is ended on such a one."""
        return self.distrust == "unfetched" or self.last_valid == "kept"


@dataclass(frozen=True)
class Situation:
    now: float
    revision: str
    head: Head
    guard: Guard
    settle: float
    surveyed_at: float | None  # when this controller last began a search for its clusters that it completed
    audit: bool = False
    redactor: Redactor = field(default_factory=Redactor)


class Draft:
    """Planning changes only this, and its own copy of the record."""

    def __init__(
        self, manifest: Manifest | None, record: Record, observed: Mapping[str, Observed], situation: Situation
    ) -> None:
        self._manifest, self._observed = manifest, observed
        self.record, self.situation, self.now, self.guard = (record.copy(), situation, situation.now, situation.guard)
        self.actions: list[Action] = []
        self.needs: dict[tuple[str, Part], None] = {}
        self.findings: list[Finding] = []
        self.held_changes: list[Change] = []
        self.wake_at: float | None = None
        self.poll = False
        self.still_wanted: set[str] = set()  # fingerprints of writes that EMR is carrying out
        self.timers: set[str] = set()  # those of the record that are still running
        self.decided = False
        self.provisional = False  # to be planned again as soon as the survey is done
        self.audited = False  # groups and policies were compared
        self.unsettled = False  # they must be compared again next time

    @property
    def declared(self) -> bool:
        return self._manifest is not None

    @property
    def manifest(self) -> Manifest:
        assert self._manifest
        return self._manifest

    @property
    def cluster(self) -> Launch:
        assert self.record.cluster
        return self.record.cluster

    @property
    def cluster_id(self) -> str:
        assert self.cluster.id
        return self.cluster.id

    @property
    def seen(self) -> Observed:
        return self.observation(self.cluster_id)

    def observation(self, cluster_id: str) -> Observed:
        return self._observed.get(cluster_id) or Observed(cluster_id)

    def has(self, *parts: Part, of: str | None = None) -> bool:
        """Whether these parts were read. Those that were not are asked for."""
        seen = self.observation(of or self.cluster_id)
        missing = [(seen.cluster_id, part) for part in parts if part not in seen.read]
        self.needs.update(dict.fromkeys(missing))
        return not missing

    def act(self, action: Action) -> None:
        self.actions.append(action)

    def report(self, kind: Kind, text: str, retry: str | None = None, about: str | None = None) -> None:
        self.findings.append(Finding(kind, self.redact(text), retry, about))

    def log(self, kind: str, text: str) -> None:
        self.record.log(self.now, kind, self.redact(text), self.situation.revision)

    def redact(self, text: str) -> str:
        return self.situation.redactor.text(self._manifest.redactor.text(text) if self._manifest else text)

    def waits_until(self, instant: float) -> bool:
        """Whether `instant` is still to come. If so, the job flow is looked at again then."""
        if instant > self.now:
            self.wake_at = min(instant, self.wake_at or instant)
        return instant > self.now

    def since(self, timer: str) -> float:
        """When this was first asked, in an unbroken run of plans."""
        self.timers.add(timer)
        return self.record.timers.setdefault(timer, self.now)

    def command(self, flag: str) -> str:
        return f"`resolve {self.record.id} --{flag}`"
