"""The ledger as records and a head, over any store. What it hands out is shared: copy before changing."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import TypeAdapter

from emr_reconciler.ledger.store import Store, Stored, StoreError
from emr_reconciler.model.problems import UserError
from emr_reconciler.model.record import FORMAT, HEAD, RECORD, Head, Record
from emr_reconciler.model.spelling import did_you_mean

T = TypeVar("T", Head, Record)

_HEAD_KEY, _RECORD_PREFIX = "head", "jobflows/"


class ForeignLedger(UserError):
    """The ledger is of another account, region or owner."""


class Ledger:
    def __init__(self, store: Store, dry: bool = False) -> None:
        """A dry ledger keeps what is saved in memory, for `plan`."""
        self.store, self.dry = store, dry
        self.head: Head | None = None
        self.records: dict[str, Record] = {}
        self._stored: dict[str, Stored] = {}

    def refresh(self) -> bool:
        """Read what changed, all or nothing. Returns whether someone else replaced the head."""
        stored: Mapping[str, Stored] = dict(self.store.read_all())
        if stored and _HEAD_KEY not in stored:
            raise self._corrupt("it has records but no head")
        changed = {key for key, document in stored.items() if self._version(key) != document.version}
        head_changed = _HEAD_KEY in changed or bool(self.head and not stored)
        head = self._decode(HEAD, _HEAD_KEY, stored[_HEAD_KEY]) if _HEAD_KEY in changed else self.head
        records = {}
        for key in (key for key in stored if key.startswith(_RECORD_PREFIX)):
            id = key.removeprefix(_RECORD_PREFIX)
            records[id] = self._decode(RECORD, key, stored[key]) if key in changed else self.records[id]
        self.head, self.records, self._stored = head if stored else None, records, dict(stored)
        return head_changed

    def save(self, record: Record) -> None:
        """Raises Conflict if someone else changed the record since it was read."""
        self._swap(_RECORD_PREFIX + record.id, record.encode())
        self.records[record.id] = record

    def save_head(self, head: Head) -> None:
        self._swap(_HEAD_KEY, HEAD.dump_json(head).decode())
        self.head = head

    def update_head(self, **changes: Any) -> None:
        assert self.head
        self.save_head(replace(self.head, **changes))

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

    def _decode(self, adapter: TypeAdapter[T], key: str, stored: Stored) -> T:
        try:
            document = adapter.validate_json(stored.body)
        except ValueError:
            document = None
        if document and document.format == FORMAT:
            return document
        try:
            newer = json.loads(stored.body)["format"] > FORMAT
        except (ValueError, KeyError, TypeError):
            newer = False
        if newer:
            raise StoreError(
                f"the ledger {self.store.location} was written by a newer emr-reconciler; upgrade this one"
            )
        raise self._corrupt(f"{key} cannot be read")

    def _corrupt(self, cause: str) -> StoreError:
        advice = "restore it from a backup, or move it away and it is rebuilt from EMR"
        return StoreError(f"the ledger {self.store.location} is corrupt ({cause}); {advice}")
