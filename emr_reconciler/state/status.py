"""What the last plan concluded. It serves `status`, the page, and passes that have no cause to look again."""

from dataclasses import dataclass

from emr_reconciler.state.findings import Finding


@dataclass(frozen=True, slots=True)
class Change:
    """One difference between EMR and the manifest."""

    path: str
    old: str | None
    new: str | None


@dataclass(frozen=True, slots=True)
class Status:
    findings: tuple[Finding, ...] = ()
    changes: tuple[Change, ...] = ()
    inputs: str = ""  # a digest of what it was planned from; empty if it must be planned again
    recheck_at: float | None = None
    poll: bool = False  # something is under way that will not show in the cluster's state
    steps_done: int = 0
    steps_total: int = 0
    approval: str | None = None  # the digest that `approve` needs
