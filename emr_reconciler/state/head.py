"""The ledger's head: whose ledger it is, and what holds for all its records."""

from dataclasses import dataclass, field

from emr_reconciler.emr.ownership import Ownership

FORMAT = 2  # of every stored document. A later release must open each released format whole; see migrations.py
STALLED_AFTER = 900  # seconds without an answer from EMR, after one was due


@dataclass(frozen=True, slots=True)
class Claim:
    """The newest cluster that another ledger was seen to run under one job flow's id."""

    owner: str
    origin: str  # that ledger, as Ownership.origin names it
    job_flow: str
    cluster_id: str
    created_at: float


@dataclass(frozen=True, slots=True)
class Head:
    account: str
    region: str
    owner: str
    source: str
    id: str  # random; it is in the token tag of every cluster that this ledger launches or adopts
    format: int = FORMAT
    revision: str = ""

    # Other ledgers
    inherited: dict[str, float] = field(default_factory=dict)  # by origin: its clusters up to this time are ours
    claims: list[Claim] = field(default_factory=list)
    separate_from: list[str] = field(default_factory=list)  # owners that `approve` has allowed to run the same ids

    # Discovery
    discovered_at: float | None = None  # every cluster created well before this has been looked at
    foreign_clusters: list[str] = field(default_factory=list)  # ids that were looked at and need no second look
    # Digests of other clusters' names, each with the time by which EMR will have forgotten those clusters.
    unread_names: dict[str, float] = field(default_factory=dict)

    # Recovery
    last_sent: dict[str, float] = field(default_factory=dict)  # each record's, which shows if one is lost or old
    rebuilding: bool = False  # from EMR, after the ledger was lost; until every manifest has a record again

    # How the controller is doing
    audit_interval: float = 0
    looked_at: float = 0  # when a pass last had an answer from EMR
    interval: float = 0  # between the polls of a daemon; 0 under cron
    failure: str | None = None  # why the last pass failed
    problems: list[str] = field(default_factory=list)  # errors in the source
    warnings: list[str] = field(default_factory=list)  # things that are wrong but stop nothing
    alerted: dict[str, str] = field(default_factory=dict)  # what was announced, and what is yet to be delivered

    @property
    def next_look_at(self) -> float:
        return self.looked_at + self.interval

    def owns(self, tags: Ownership, created_at: float) -> bool:
        """Whether these tags are this ledger's, or those of one that it took over."""
        return tags.owner == self.owner and (tags.ledger == self.id or created_at <= self.inherited.get(tags.origin, 0))
