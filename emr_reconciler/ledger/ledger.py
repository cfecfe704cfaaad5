"""The ledger as records and a head, over any store. It also keeps the history log."""

import json
import secrets
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import TypeAdapter

from emr_reconciler.aliases import Json
from emr_reconciler.digest import digest
from emr_reconciler.errors import UserError
from emr_reconciler.ledger.store import RESTORE_IT, Conflict, Store, Stored, StoreError, unusable
from emr_reconciler.names import find_job_flow
from emr_reconciler.state import migrations
from emr_reconciler.state.findings import Finding, Kind, Reason
from emr_reconciler.state.head import FORMAT, Head
from emr_reconciler.state.history import HistoryBatch
from emr_reconciler.state.record import Loss, Lost, Record
from emr_reconciler.state.status import Status

T = TypeVar("T", Head, Record)

HISTORY_BATCH = 25  # entries; with S3, each batch is one object

_HEAD = TypeAdapter(Head)
_RECORD = TypeAdapter(Record)
_BATCH = TypeAdapter(HistoryBatch)
_HEAD_KEY = "head"
_RECORD_PREFIX = "jobflows/"
_DAMAGED_PREFIX = "damaged/"
_REBUILDING = "its record is missing, damaged or out of date; the next pass rebuilds it from EMR"


class ForeignLedger(UserError):
    """The ledger is of another account, region or owner."""


def new_ledger_id() -> str:
    return secrets.token_hex(6)


class Ledger:
    def __init__(self, store: Store, dry: bool = False) -> None:
        """A dry ledger keeps what is saved in memory, for `plan`."""
        self.store = store
        self.dry = dry
        self.head: Head | None = None
        self.records: dict[str, Record] = {}
        self.stand_ins: set[str] = set()  # the ids whose record was lost, until what stands in for it is saved
        self.needs_migration = False  # the stored head is of an earlier format
        self._stored: dict[str, Stored] = {}
        self._intact: dict[str, Record] = {}  # those that could be read, as they are stored

    def refresh(self) -> bool:
        """Read what changed, all or nothing. Returns whether someone else replaced the head."""
        stored: Mapping[str, Stored] = dict(self.store.read_all())
        if stored and _HEAD_KEY not in stored:
            raise self._corrupt("it has records but no head")
        changed = {key for key, document in stored.items() if self._version(key) != document.version}
        head_changed = _HEAD_KEY in changed or bool(self.head and not stored)
        records: dict[str, Record | None] = {}
        for key in (key for key in stored if key.startswith(_RECORD_PREFIX)):
            id = key.removeprefix(_RECORD_PREFIX)
            records[id] = self._read_record(id, stored[key]) if key in changed else self._intact.get(id)
        intact = {id: record for id, record in records.items() if record}
        if not stored:
            self.head = None
            self.needs_migration = False
        elif head_changed or self.needs_migration:
            self._read_head(stored[_HEAD_KEY], records)
        stand_ins = _stand_ins(self.head, records) if self.head else {}
        self.records = intact | stand_ins
        self.stand_ins = set(stand_ins)
        self._intact = intact
        self._stored = dict(stored)
        return head_changed

    def save(self, record: Record, over: Record | None = None) -> None:
        """Raises Conflict if someone else changed the record since it was read, or since it was saved as `over`."""
        if over is not None and self.records.get(record.id) is not over:
            raise Conflict(record.id)
        if self.needs_migration:
            self.store_head()
        key = _RECORD_PREFIX + record.id
        if key in self._stored and record.id not in self._intact:
            damaged = self._stored[key].body
            self._swap(f"{_DAMAGED_PREFIX}{record.id}.{digest(damaged)}", json.dumps(damaged))
        # Not on either side of a write to EMR, which must be neither delayed nor lost.
        if len(record.outbox) >= HISTORY_BATCH and not (self.dry or over or record.sending_until):
            record = self._append_history(record)
        self._swap(key, _RECORD.dump_json(replace(record, format=FORMAT), exclude_defaults=True).decode())
        self.records[record.id] = self._intact[record.id] = record
        self.stand_ins.discard(record.id)

    def save_head(self, head: Head) -> None:
        self._swap(_HEAD_KEY, _HEAD.dump_json(head).decode())
        self.head = head
        self.needs_migration = False

    def update_head(self, **changes: Any) -> None:
        assert self.head
        if (head := replace(self.head, **changes)) != self.head or self.needs_migration:
            self.save_head(head)

    def note_in_head(self, **changes: Any) -> None:
        """Changes the head in memory only, to be stored with its next write.

        This is for times that change on every pass, and do no harm if they are old.
        """
        assert self.head
        self.head = replace(self.head, **changes)

    def store_head(self) -> None:
        assert self.head
        self.save_head(self.head)

    def check_scope(self, account: str, region: str, owner: str) -> None:
        head = self.head
        if head and (head.account, head.region, head.owner) != (account, region, owner):
            raise ForeignLedger(
                f"the ledger {self.store.location} is for account {head.account}, {head.region}, owner {head.owner}, "
                f"but this is account {account}, {region}, owner {owner}; pass another --state"
            )

    def named(self, name: str) -> Record:
        return find_job_flow(self.records, name, "`status` lists them")

    def history(self, record: Record, batches: int | None = None) -> HistoryBatch:
        """With all of the history log, or with only its newest batches."""
        log = []
        for key, body in self.store.read_history(record.id, batches).items():
            try:
                log.append(_BATCH.validate_json(body))
            except ValueError:
                cause = f"its history entry {key} is damaged"
                raise unusable(self.store.location, cause, "restore or delete that entry") from None
        return record.history(log)

    def _append_history(self, record: Record) -> Record:
        """The log is written first. A crash before the record follows can repeat entries, but never lose them."""
        body = _BATCH.dump_json(record.outbox, exclude_defaults=True).decode()
        self.store.append_history(record.id, f"{int(record.outbox.newest_at):011}-{digest(body)}", body)
        return replace(record, outbox=HistoryBatch())

    def _version(self, key: str) -> str | None:
        return self._stored[key].version if key in self._stored else None

    def _swap(self, key: str, body: str) -> None:
        if not self.dry and (key not in self._stored or self._stored[key].body != body):
            self._stored[key] = Stored(body, self.store.swap(key, body, self._version(key)))

    def _read_record(self, id: str, stored: Stored) -> Record | None:
        record = self._decode(_RECORD, stored, migrations.record_from_format_1)
        return record if record and record.id == id else None

    def _read_head(self, stored: Stored, records: Mapping[str, Record | None]) -> None:
        head = self._decode(_HEAD, stored, lambda old: migrations.head_from_format_1(old, records, new_ledger_id()))
        if head is None:
            raise self._corrupt("its head cannot be read")
        self.head = head
        self.needs_migration = json.loads(stored.body).get("format") != FORMAT

    def _decode(self, adapter: TypeAdapter[T], stored: Stored, from_format_1: Callable[[Json], T]) -> T | None:
        """None if it is damaged."""
        with suppress(ValueError):
            if (current := adapter.validate_json(stored.body)).format == FORMAT:
                return current
        with suppress(ValueError, KeyError, TypeError, AttributeError):
            document = json.loads(stored.body)
            if document["format"] == 1:
                # Converting checks no types, so the result is validated like any stored document.
                converted = adapter.dump_json(from_format_1(document), warnings=False)
                return adapter.validate_json(converted)
            if document["format"] > FORMAT:
                raise StoreError(
                    f"the ledger {self.store.location} was written by a newer emr-reconciler; upgrade this one"
                )
        return None

    def _corrupt(self, cause: str) -> StoreError:
        return StoreError(f"the ledger {self.store.location} is corrupt ({cause}); {RESTORE_IT}")


def _stand_ins(head: Head, stored: Mapping[str, Record | None]) -> dict[str, Record]:
    """A placeholder for each record that is damaged, or that the head shows to be missing or out of date."""
    stand_ins = {}
    for id in {*stored, *head.last_sent}:
        record = stored.get(id)
        last_sent = head.last_sent.get(id, 0)
        if record is None or record.last_sent < last_sent:
            stand_in = record or Record(id, id)
            if cluster := stand_in.cluster:
                stand_in = stand_in.with_cluster(replace(cluster, cursor=replace(cluster.cursor, unread=True)))
            stand_ins[id] = replace(
                stand_in,
                loss=Loss(Lost.RECORD, until=max(last_sent, head.discovered_at or 0), searched=False),
                last_sent=last_sent,
                status=Status((Finding(Kind.ERROR, Reason.RECORD_LOST, id, _REBUILDING),)),
            )
    return stand_ins
