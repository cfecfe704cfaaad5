"""The revision to apply: fetched, checked against the ledger, and loaded."""

from dataclasses import dataclass

from emr_reconciler.controller.settings import Settings
from emr_reconciler.model.problems import UserError
from emr_reconciler.model.record import Head
from emr_reconciler.planning.draft import Guard
from emr_reconciler.sources.loading import Loader, Snapshot
from emr_reconciler.sources.tree import Source, SourceError, Tree, UnverifiedCommit


class OtherSource(UserError):
    """The ledger serves another source. Waiting will not mend that."""


@dataclass
class Desired:
    source: Source
    settings: Settings
    snapshot: Snapshot | None = None
    error: str | None = None  # why the snapshot is not the newest revision
    fetched_at: float | None = None

    def __post_init__(self) -> None:
        self._loader = Loader(self.settings.max_instances, can_stage=bool(self.settings.staging))
        self._may_rebind = self.settings.rebind

    @property
    def problems(self) -> list[str]:
        return [*filter(None, [self.error]), *map(str, self.snapshot.problems if self.snapshot else ())]

    @property
    def guard(self) -> Guard:
        """For a job flow about which there is nothing particular to say."""
        grace = self.source.prune_after if self.settings.prune_after is None else self.settings.prune_after
        if self.problems:
            return Guard(self.settings.prune, grace, "broken")
        return Guard(self.settings.prune, grace, None if self.snapshot and self.snapshot.manifests else "empty")

    def refresh(self, head: Head | None, now: float) -> Snapshot:
        """If the source fails, the last good revision stands, so that schedules keep running."""
        if head and self.snapshot and self.snapshot.revision != head.revision and not self._may_rebind:
            self.snapshot = None  # another controller has applied something else since
        try:
            self.snapshot, self.error = self._loader.load(self._checked(self.source.fetch(), head)), None
            self.fetched_at = now
        except SourceError as error:
            self.error = str(error)
            if self.snapshot is None and isinstance(error, UnverifiedCommit) and head and head.revision:
                self.snapshot = self._loader.load(self._checked(self.source.fetch_revision(head.revision), head))
            if self.snapshot is None:
                raise
        return self.snapshot

    def _checked(self, tree: Tree, head: Head | None) -> Tree:
        may_rebind, self._may_rebind = self._may_rebind, False
        if head is None or may_rebind:
            return tree
        if tree.identity != head.source:
            raise OtherSource(
                f"this ledger serves {head.source}, not {tree.identity}. For a second environment pass another "
                "--owner; if the source has moved, pass --rebind once"
            )
        if tree.revision != head.revision and self.source.precedes(tree.revision, head.revision):
            raise SourceError(
                f"commit {tree.revision[:12]} is older than {head.revision[:12]}, which is already applied; "
                "to go back, revert with a new commit, or pass --rebind once"
            )
        return tree
