"""Fetches and loads the source on a worker thread, one fetch at a time."""

from concurrent.futures import Future
from dataclasses import dataclass, field

from emr_reconciler.aws.scheduler import Outcome
from emr_reconciler.clock import Clock
from emr_reconciler.controller.settings import Settings
from emr_reconciler.deadlines import Abandoned, within
from emr_reconciler.errors import UserError
from emr_reconciler.loader.loader import Loader, Snapshot
from emr_reconciler.sources.source import Source, SourceError, Tree
from emr_reconciler.state.head import Head
from emr_reconciler.times import span
from emr_reconciler.workers import Lane, Workers

FETCH_SECONDS = 780  # Git has limits of its own; a directory on a hung mount has none


class OtherSource(UserError):
    """The ledger serves another source. Waiting will not mend that."""


@dataclass(frozen=True)
class Fetch:
    future: Future[Snapshot]
    began: float  # monotonic
    head: Head | None  # what the revision is checked against
    taken_in: Outcome[None] = field(default_factory=Outcome)  # done once the loop has acted on its result


def loader_for(settings: Settings) -> Loader:
    return Loader(settings.max_instances, can_stage=bool(settings.staging))


class Fetcher:
    def __init__(self, source: Source, settings: Settings, workers: Workers, clock: Clock) -> None:
        self._source = source
        self._settings = settings
        self._workers = workers
        self._clock = clock
        self._loader = loader_for(settings)
        self.under_way: Fetch | None = None
        self._last_seconds = 0.0

    @property
    def seconds_so_far(self) -> float:
        fetch = self.under_way  # read once: other threads ask too
        return self._clock.monotonic() - fetch.began if fetch and not fetch.future.done() else 0

    @property
    def seconds(self) -> float:
        """How long the last fetch took, or this one has so far if that is longer."""
        return max(self._last_seconds, self.seconds_so_far)

    def start(self, head: Head | None) -> None:
        """Without a head, any source and any commit is accepted."""
        began = self._clock.monotonic()
        self.under_way = Fetch(self._workers.submit(Lane.SOURCE, lambda: self._load(head, began)), began, head)

    def forget_if_ended(self) -> None:
        if self.under_way and self.under_way.future.done():
            self.under_way = None

    def _load(self, head: Head | None, began: float) -> Snapshot:
        loader = self._loader
        try:
            return within(FETCH_SECONDS, lambda: loader.load(self._checked(self._source.fetch(), head)))
        except Abandoned:
            self._loader = loader_for(self._settings)  # the abandoned thread may still be using the old one
            raise SourceError(f"{self._source.label} could not be read within {span(FETCH_SECONDS)}") from None
        finally:
            self._last_seconds = self._clock.monotonic() - began

    def _checked(self, tree: Tree, head: Head | None) -> Tree:
        if head is None:
            return tree
        if tree.identity != head.source:
            # If the command line still fits, it is the remote that has changed its default branch.
            kind = SourceError if self._source.may_be(head.source) else OtherSource
            raise kind(
                f"this ledger serves {head.source}, not {tree.identity}. For a second environment pass another "
                "--owner; if the source has moved, pass --rebind once"
            )
        if tree.revision != head.revision and self._source.precedes(tree.revision, head.revision):
            raise SourceError(
                f"commit {tree.revision[:12]} is older than {head.revision[:12]}, which is already applied; "
                "to go back, revert with a new commit, or pass --rebind once"
            )
        return tree
