"""The manifests in force: the newest revision, and the last valid version of each job flow that it cannot give."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import partial

from emr_reconciler.aws.scheduler import AwaitUntil, Task, result_of
from emr_reconciler.clock import Clock
from emr_reconciler.controller import last_valid
from emr_reconciler.controller.fetcher import Fetch, Fetcher
from emr_reconciler.controller.settings import Settings
from emr_reconciler.ledger.ledger import Ledger
from emr_reconciler.loader.loader import Snapshot
from emr_reconciler.planning.context import Guard, SourceTrouble
from emr_reconciler.redaction.values import masked
from emr_reconciler.sources.source import Source, SourceError
from emr_reconciler.times import span
from emr_reconciler.workers import Lane, Workers

PATIENCE = 15  # how long work waits for a fetch, before it goes on with the last valid versions
OVERDUE_SECONDS = 60  # a fetch that takes longer is an error, though it may yet succeed


@dataclass(frozen=True)
class InForce:
    snapshot: Snapshot  # with the last valid versions among its manifests
    fetched: bool = True  # the last fetch gave this revision
    problems: tuple[str, ...] = ()
    invalid: frozenset[str] = frozenset()  # job flows that run their last valid version, as the new one has an error
    missing: frozenset[str] = frozenset()  # job flows whose last valid version is needed, and cannot be had
    revisions: dict[str, str] = field(default_factory=dict)  # of the last valid versions

    @classmethod
    def of(cls, snapshot: Snapshot) -> "InForce":
        return cls(snapshot, problems=tuple(map(str, snapshot.problems)))

    def revision_of(self, id: str) -> str:
        return self.revisions.get(id, self.snapshot.revision)

    def usual_guard(self, source: Source, settings: Settings) -> Guard:
        """For a job flow about which there is nothing particular to say."""
        grace = source.prune_after if settings.prune_after is None else settings.prune_after
        if not self.fetched:
            return Guard(settings.prune, grace, SourceTrouble.UNREACHABLE)
        if self.problems:
            return Guard(settings.prune, grace, SourceTrouble.HAS_ERRORS)
        return Guard(settings.prune, grace, None if self.snapshot.manifests else SourceTrouble.EMPTY)


class DesiredState:
    def __init__(self, source: Source, settings: Settings, ledger: Ledger, workers: Workers, clock: Clock) -> None:
        self.source = source
        self.fetcher = Fetcher(source, settings, workers, clock)
        self._settings = settings
        self._ledger = ledger
        self._workers = workers
        self._clock = clock
        self.in_force: InForce | None = None
        self.error: str | None = None  # why the newest revision could not be had
        self.fetched_at: float | None = None
        self._may_rebind = settings.rebind
        self._fetch_again = False

    @property
    def snapshot(self) -> Snapshot | None:
        in_force = self.in_force  # read once: other threads ask too
        return in_force.snapshot if in_force else None

    @property
    def problems(self) -> list[str]:
        found = [*filter(None, [self.error]), *(self.in_force.problems if self.in_force else ())]
        return list(dict.fromkeys(found))

    @property
    def is_read_in_time(self) -> bool:
        """A source that is always slow is not mended each time that a fetch ends."""
        fetched = bool(self.in_force and self.in_force.fetched)
        return fetched and not self.error and self.fetcher.seconds <= OVERDUE_SECONDS

    @property
    def can_fall_back(self) -> bool:
        """`plan` never does, since it is asked about the source as it is now."""
        head = self._ledger.head
        return bool(head and head.revision and not self._ledger.dry and self.source.may_be(head.source))

    def request_fetch(self) -> None:
        """A fetch that is under way may have missed what this one is for, so another follows it."""
        if self.fetcher.under_way:
            self._fetch_again = True
        else:
            self._fetch_again = False
            self.fetcher.start(None if self._ledger.dry or self._may_rebind else self._ledger.head)

    def follow(self, on_change: Callable[[], None]) -> Task[None]:
        """Takes in each fetch as it ends."""
        while fetch := self.fetcher.under_way:
            yield fetch.future
            head = self._ledger.head
            if fetch.head and head and fetch.head.revision != head.revision:  # another controller has been at work
                self._fetch_again = True
            else:
                yield from self._take_in(fetch)
                on_change()
            self.fetcher.forget_if_ended()
            fetch.taken_in.set_result(None)
            if self._fetch_again:
                self.request_fetch()

    def await_fetch(self, however_long: bool) -> Task[None]:
        """Before a write, since the fetch that is under way may bring the edit that calls it off."""
        fetch = self.fetcher.under_way
        if fetch and however_long:
            yield fetch.taken_in
        elif fetch:
            yield AwaitUntil(fetch.taken_in, fetch.began + PATIENCE)

    def _take_in(self, fetch: Fetch) -> Task[None]:
        try:
            snapshot = fetch.future.result()
        except SourceError as error:
            self.error = masked(str(error))
            if not self.can_fall_back:
                raise
            self.in_force = yield from self._without_a_fetch()
        else:
            self.in_force = yield from self._with_last_valid_versions(snapshot)
            self.error, self.fetched_at, self._may_rebind = None, self._clock.now(), False

    def fall_back(self, on_change: Callable[[], None]) -> Task[None]:
        """Stop waiting for the fetch that is under way."""
        assert self._ledger.head
        fetch = self.fetcher.under_way
        known_problems = tuple(self._ledger.head.problems)
        in_force = yield from self._without_a_fetch()
        if fetch and self.fetcher.under_way is fetch:
            # Nothing shows yet that the errors on record are mended.
            self.in_force = in_force if self._remembered() else replace(in_force, problems=known_problems)
            on_change()

    def notice_an_overdue_fetch(self) -> None:
        if self.in_force and self.fetcher.seconds_so_far > OVERDUE_SECONDS:
            self.in_force = replace(self.in_force, fetched=False)
            self.error = self.error or f"{self.source.label}: a fetch is taking over {span(OVERDUE_SECONDS)}"

    def _remembered(self) -> InForce | None:
        """What this process had in force, unless another controller has applied something else since."""
        head = self._ledger.head
        in_force = self.in_force
        return in_force if head and in_force and in_force.snapshot.revision == head.revision else None

    def _without_a_fetch(self) -> Task[InForce]:
        if remembered := self._remembered():
            return replace(remembered, fetched=False, problems=tuple(map(str, remembered.snapshot.problems)))
        head = self._ledger.head
        assert head
        # The commit itself comes first: a record learns of an edit only when its job flow is next visited.
        reread = partial(last_valid.reread, self.source, self._settings, head.revision)
        if snapshot := (yield from result_of(self._workers.submit(Lane.SOURCE, reread))):
            in_force = yield from self._with_last_valid_versions(replace(snapshot, identity=head.source))
        else:
            applied = [id for id, record in self._ledger.records.items() if record.last_valid or record.loss]
            in_force = yield from self._recalled(InForce(Snapshot(head.source, head.revision, {})), applied)
        return replace(in_force, fetched=False)

    def _with_last_valid_versions(self, snapshot: Snapshot) -> Task[InForce]:
        """A job flow that was removed stops, even if something else in the source has an error."""
        in_force = InForce.of(snapshot)
        remembered = self._remembered()
        if not snapshot.problems:
            return in_force
        last_files = {
            id: record.last_valid.file if record.last_valid else ""
            for id, record in self._ledger.records.items()
            if record.declared and not record.removed_at
        }
        known = remembered.snapshot.manifests if remembered else {}
        last_files |= {id: manifest.file for id, manifest in known.items()}
        hidden = {id for id, file in last_files.items() if id not in snapshot.manifests and snapshot.may_hide(id, file)}
        if remembered:
            kept = {id: known[id] for id in hidden if id in known}
            in_force = replace(
                in_force,
                snapshot=replace(snapshot, manifests=snapshot.manifests | kept),
                revisions={id: remembered.revision_of(id) for id in kept},
            )
        in_force = yield from self._recalled(in_force, hidden - known.keys())
        return replace(in_force, invalid=frozenset(hidden - in_force.missing))

    def _recalled(self, in_force: InForce, ids: Collection[str]) -> Task[InForce]:
        if not ids:
            return in_force
        assert self._ledger.head
        records = {id: self._ledger.records[id] for id in ids}
        recall = partial(
            last_valid.recall, [*records.values()], self.source, self._settings, self._ledger.head.revision
        )
        found = yield from result_of(self._workers.submit(Lane.SOURCE, recall))
        return replace(
            in_force,
            snapshot=replace(in_force.snapshot, manifests=in_force.snapshot.manifests | found),
            missing=frozenset(records.keys() - found.keys()),
            revisions=in_force.revisions | {id: records[id].revision for id in found},
        )
