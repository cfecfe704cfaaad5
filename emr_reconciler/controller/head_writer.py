"""Keeps the ledger's head: what it is bound to, and how the controller is doing, for commands that only read it."""

import math
from contextlib import suppress

from emr_reconciler.aws.session import Aws
from emr_reconciler.clock import Clock
from emr_reconciler.controller.desired_state import PATIENCE, DesiredState
from emr_reconciler.controller.fetcher import OtherSource
from emr_reconciler.controller.settings import Settings
from emr_reconciler.errors import UserError
from emr_reconciler.ledger.ledger import ForeignLedger, Ledger, new_ledger_id
from emr_reconciler.ledger.store import Conflict, LockTaken, StoreError
from emr_reconciler.planning import claims
from emr_reconciler.sources.source import SourceError
from emr_reconciler.state.head import Head
from emr_reconciler.times import span

STORE_EVERY = 120  # when only its times have changed. In a versioned bucket each write is kept
WRONG_CLOCK_SECONDS = 60
LEDGER_UNUSABLE = (StoreError, Conflict, ForeignLedger, OtherSource)


def describe_failure(error: Exception) -> str:
    """The text of an unforeseen error could hold anything, so only its type is shown."""
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, Conflict):
        return "another controller wrote to the ledger"
    return f"internal error ({type(error).__name__})"


class HeadWriter:
    def __init__(self, ledger: Ledger, desired: DesiredState, aws: Aws, settings: Settings, clock: Clock) -> None:
        self._ledger = ledger
        self._desired = desired
        self._aws = aws
        self._settings = settings
        self._clock = clock
        self._stored_at = -math.inf
        self.created = False  # the ledger, by this process

    def settle_scope(self) -> None:
        """Refuses a ledger of another account, region or owner, but lets a blocked new one change its owner."""
        ledger = self._ledger
        owner = self._settings.owner
        if (head := ledger.head) and head.owner != owner and self._was_told_to_change_owner(head):
            ledger.check_scope(self._aws.account, self._aws.region, head.owner)
            ledger.save_head(Head(head.account, head.region, owner, head.source, head.id, revision=head.revision))
        ledger.check_scope(self._aws.account, self._aws.region, owner)

    def bind(self) -> None:
        """Note the revision in force, before anything of it is applied."""
        ledger = self._ledger
        desired = self._desired
        assert desired.in_force
        snapshot = desired.in_force.snapshot
        if ledger.head is None:
            if not snapshot.manifests:  # a mistyped path must not become the ledger's one source
                found = "\n".join(desired.problems)
                raise SourceError(found or f"{desired.source.label} holds no JobFlow manifests; check the path")
            scope = self._aws.account, self._aws.region, self._settings.owner
            ledger.save_head(Head(*scope, snapshot.identity, new_ledger_id()))
            self.created = True
        assert ledger.head
        accounted_for = {id for id, record in ledger.records.items() if record.declared or record.loss}
        knows_every_manifest = desired.in_force.fetched and not desired.problems
        rebuilt = ledger.head.discovered_at and knows_every_manifest and accounted_for.issuperset(snapshot.manifests)
        ledger.update_head(
            source=snapshot.identity,
            revision=snapshot.revision,
            audit_interval=self._settings.audit_interval,
            problems=desired.problems[:100],
            rebuilding=ledger.head.rebuilding and not rebuilt,
        )

    def note_pass(self, interval: float) -> None:
        """After a pass that looked at EMR. `interval` is 0 for a run that is not followed by another."""
        ledger = self._ledger
        assert ledger.head
        ledger.note_in_head(looked_at=self._clock.now())
        ledger.update_head(
            interval=interval,
            failure=None,
            warnings=self._warnings(),
            last_sent={id: record.last_sent for id, record in ledger.records.items()},
        )
        if self._clock.monotonic() >= self._stored_at + STORE_EVERY:
            ledger.store_head()
            self._stored_at = self._clock.monotonic()

    def note_failure(self, error: Exception) -> None:
        """Not for a run that was pointed at the wrong ledger or source, which must leave no trace."""
        head = self._ledger.head
        ledger = self._ledger
        if head is None or isinstance(error, (*LEDGER_UNUSABLE, LockTaken, SourceError)):
            return
        if (head.region, head.owner) == (self._aws.region, self._settings.owner) and ledger.store.holds_lock():
            with suppress(StoreError, Conflict):
                ledger.update_head(failure=describe_failure(error))

    def _was_told_to_change_owner(self, head: Head) -> bool:
        """A new ledger that is blocked holds nothing yet, so it can follow its own finding's advice."""
        records = self._ledger.records
        return claims.is_new(head, records) and any(record.status.approval for record in records.values())

    def _warnings(self) -> list[str]:
        warnings = []
        if self._desired.fetcher.seconds > PATIENCE:
            warnings.append(f"the source takes over {span(PATIENCE)} to fetch; the last valid versions run meanwhile")
        if abs(error := self._clock.wall() - self._clock.now()) > WRONG_CLOCK_SECONDS:
            how = f"{span(round(abs(error) / 60) * 60)} {'ahead of' if error > 0 else 'behind'}"
            warnings.append(
                f"the controller's clock is {how} AWS's. Slots follow AWS's time, but AWS refuses requests from a "
                "clock that is minutes off, so set it"
            )
        return warnings
