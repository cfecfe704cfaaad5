"""The ledger as records and a head, over any store. What it hands out is shared: copy before changing."""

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
from emr_reconciler.ledger import migrations
from emr_reconciler.ledger.store import RESTORE_IT, Conflict, Store, Stored, StoreError
from emr_reconciler.state.record import FORMAT, HEAD, RECORD, Finding, Head, Loss, Record, Status
from emr_reconciler.text import did_you_mean

T = TypeVar("T", Head, Record)

_HEAD_KEY, _RECORD_PREFIX, _DAMAGED_PREFIX = "head", "jobflows/", "damaged/"
_REBUILDING = "its record is missing, damaged or out of date; the next pass rebuilds it from EMR"


class ForeignLedger(UserError):
    """The ledger is of another account, region or owner."""


def new_ledger_id() -> str:
    return secrets.token_hex(6)


class Ledger:
    def __init__(self, store: Store, dry: bool = False) -> None:
        """A dry ledger keeps what is saved in memory, for `plan`."""
        self.store, self.dry = store, dry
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
            self.head, self.needs_migration = None, False
        elif head_changed or self.needs_migration:
            self._read_head(stored[_HEAD_KEY], records)
        stand_ins = _stand_ins(self.head, records) if self.head else {}
        self.records, self.stand_ins = intact | stand_ins, set(stand_ins)
        self._intact, self._stored = intact, dict(stored)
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
        self._swap(key, record.encode())
        self.records[record.id] = self._intact[record.id] = record
        self.stand_ins.discard(record.id)

    def save_head(self, head: Head) -> None:
        self._swap(_HEAD_KEY, HEAD.dump_json(head).decode())
        self.head, self.needs_migration = head, False

    def update_head(self, **changes: Any) -> None:
        assert self.head
        if (head := replace(self.head, **changes)) != self.head or self.needs_migration:
            self.save_head(head)

    def note_in_head(self, **changes: Any) -> None:
        """For times that change on every pass and do no harm if they are old. They go with the head's next write."""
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
        if name in self.records:
            return self.records[name]
        found = [each for each in self.records.values() if each.name == name]
        if len(found) != 1:
            advice = did_you_mean(name, [each.id for each in found or self.records.values()], "; `status` lists them")
            raise UserError(f"{'several job flows are' if found else 'no job flow is'} called {name!r}{advice}")
        return found[0]

    def _version(self, key: str) -> str | None:
        return self._stored[key].version if key in self._stored else None

    def _swap(self, key: str, body: str) -> None:
        if not self.dry and (key not in self._stored or self._stored[key].body != body):
            self._stored[key] = Stored(body, self.store.swap(key, body, self._version(key)))

    def _read_record(self, id: str, stored: Stored) -> Record | None:
        record = self._decode(RECORD, stored, migrations.record_from_format_1)
        return record if record and record.id == id else None

    def _read_head(self, stored: Stored, records: Mapping[str, Record | None]) -> None:
        head = self._decode(HEAD, stored, lambda old: migrations.head_from_format_1(old, records, new_ledger_id()))
        if head is None:
            raise self._corrupt("its head cannot be read")
        self.head, self.needs_migration = head, json.loads(stored.body).get("format") != FORMAT

    def _decode(self, adapter: TypeAdapter[T], stored: Stored, from_format_1: Callable[[Json], T]) -> T | None:
        """None if it is damaged."""
        with suppress(ValueError):
            if (current := adapter.validate_json(stored.body)).format == FORMAT:
                return current
        with suppress(ValueError, KeyError, TypeError):
            document = json.loads(stored.body)
            if document["format"] == 1:
                return from_format_1(document)
            if document["format"] > FORMAT:
                raise StoreError(
                    f"the ledger {self.store.location} was written by a newer emr-reconciler; upgrade this one"
                )
        return None

    def _corrupt(self, cause: str) -> StoreError:
        return StoreError(f"the ledger {self.store.location} is corrupt ({cause}); {RESTORE_IT}")


def _stand_ins(head: Head, stored: Mapping[str, Record | None]) -> dict[str, Record]:
    """For each record that is damaged, or that the head shows to be missing or an old copy."""
    stand_ins = {}
    for id in {*stored, *head.last_sent}:
        record, last_sent = stored.get(id), head.last_sent.get(id, 0)
        if record is None or record.last_sent < last_sent:
            stand_in = stand_ins[id] = record.copy() if record else Record(id, id)
            stand_in.loss = Loss("record", until=max(last_sent, head.surveyed_at or 0), searched=False)
            stand_in.last_sent, stand_in.baseline.unread = last_sent, True
            stand_in.status = Status([Finding("error", _REBUILDING)])
    return stand_ins
