"""The ledger of several hosts: one S3 object for each document, replaced by conditional writes.

    documents/<key>.json    the ledger itself; a document's version is its ETag
    lease.json              who holds the lock
    checkpoint.json.gz      a copy of the documents, believed only where the listing shows the same ETag

An ETag is usually a hash of the content, so each write wraps the document with a random id. No version then
comes round again, and a writer can tell its own write from a rival's equal one.
"""

import gzip
import json
import re
import secrets
import threading
import zlib
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError
from pydantic import TypeAdapter

from emr_reconciler.clock import Clock
from emr_reconciler.ledger.lease import Fetched, Lease
from emr_reconciler.ledger.store import Conflict, Stored, StoreError, unusable

# A checkpoint is read or rewritten once it saves this many GETs, and rewritten only for this share of all.
CHECKPOINT_MIN_CHANGES = 8
CHECKPOINT_MIN_SHARE = 0.02
CHECKPOINT_EVERY_SECONDS = 600

_DOCUMENTS = "documents/"
_CHECKPOINT = "checkpoint.json.gz"
_CHECKPOINT_FORMAT = TypeAdapter(dict[str, Stored])
_PAUSES_AFTER_409 = (0.05, 0.2, 0.5, 1.0)
_URL = re.compile(r"s3://([\w.-]+)(?:/(.*))?")
_WRAPPED = re.compile(
    r'\{"write": "(?P<write>\w+)", "replaces": (?P<replaces>"(?:[^"\\]|\\.)*"|null), "document": (?P<body>.*)\}\n', re.S
)
_DENIED = "allow s3:ListBucket on the bucket, and s3:GetObject and s3:PutObject below the prefix"
_ADVICE = {
    "AccessDenied": _DENIED,
    "NoSuchBucket": "create the bucket or correct --state",
    "NotImplemented": "use a service that supports conditional writes",
}
_UNREACHABLE = "check the AWS credentials, region and network, then try again"


class S3Store:
    def __init__(self, client: Any, url: str, clock: Clock) -> None:
        self.location = url
        self._objects = _Objects(client, url, clock)
        self._lease = Lease(self._objects, clock)
        self._clock = clock
        self._parallel_gets: int = client.meta.config.max_pool_connections
        self._mutex = threading.Lock()
        self._documents: dict[str, Stored] = {}
        # The versions in the checkpoint. None until this process has read the ledger.
        self._checkpointed: set[str] | None = None
        self._next_checkpoint = float("-inf")

    def read_all(self) -> Mapping[str, Stored]:
        with self._mutex:
            listed = {
                name.removeprefix(_DOCUMENTS).removesuffix(".json"): etag
                for name, etag in self._objects.etags(_DOCUMENTS)
                if name.endswith(".json")
            }
            documents = _still_current(self._documents, listed)
            if len(listed) - len(documents) >= CHECKPOINT_MIN_CHANGES:
                checkpoint = self._load_checkpoint()
                self._checkpointed = {stored.version for stored in checkpoint.values()}
                documents = _still_current(checkpoint, listed) | documents
            changed = [key for key in listed if key not in documents]
            with ThreadPoolExecutor(self._parallel_gets) as pool:
                replies = pool.map(self._objects.fetch, map(_object_name, changed))
                documents |= {key: got.stored for key, got in zip(changed, replies, strict=True) if got}
            self._documents = documents
            self._checkpointed = self._checkpointed or set()
            if self._clock.now() >= self._next_checkpoint:
                self._save_checkpoint()
            return dict(documents)

    def swap(self, key: str, body: str, expected: str | None) -> str:
        version = self._objects.replace(_object_name(key), body, expected)
        with self._mutex:
            self._documents[key] = Stored(body, version)
        return version

    def acquire(self, holder: str) -> None:
        self._lease.acquire(holder)

    def holds_lock(self) -> bool:
        return self._lease.held()

    def close(self) -> None:
        with self._mutex:
            self._save_checkpoint()
        self._lease.release()

    def _load_checkpoint(self) -> dict[str, Stored]:
        with suppress(StoreError, OSError, EOFError, zlib.error, ValueError):
            if found := self._objects.get(_CHECKPOINT):
                return _CHECKPOINT_FORMAT.validate_json(gzip.decompress(found[0]))
        return {}

    def _save_checkpoint(self) -> None:
        if self._checkpointed is None or not self.holds_lock():
            return
        versions = {stored.version for stored in self._documents.values()}
        worthwhile = max(CHECKPOINT_MIN_CHANGES, CHECKPOINT_MIN_SHARE * len(versions))
        if len(versions - self._checkpointed) < worthwhile:
            return
        self._next_checkpoint = self._clock.now() + CHECKPOINT_EVERY_SECONDS
        content = gzip.compress(_CHECKPOINT_FORMAT.dump_json(self._documents), compresslevel=1)
        with suppress(StoreError):
            self._objects.overwrite(_CHECKPOINT, content)
            self._checkpointed = versions


def _object_name(key: str) -> str:
    return f"{_DOCUMENTS}{key}.json"


def _still_current(documents: Mapping[str, Stored], listed: Mapping[str, str]) -> dict[str, Stored]:
    return {key: stored for key, stored in documents.items() if listed.get(key) == stored.version}


class _Objects:
    """The objects below one prefix. SDK errors stop here."""

    def __init__(self, client: Any, url: str, clock: Clock) -> None:
        parts = _URL.fullmatch(url)
        if not parts:
            raise StoreError(f"{url!r} is not an S3 address; give --state as s3://bucket/prefix")
        folder = (parts[2] or "").strip("/")
        self._bucket, self._prefix = parts[1], f"{folder}/" if folder else ""
        self._client, self._url, self._clock = client, url, clock

    def etags(self, folder: str) -> Iterator[tuple[str, str]]:
        pages = self._client.get_paginator("list_objects_v2")
        with self._explained():
            for page in pages.paginate(Bucket=self._bucket, Prefix=self._prefix + folder):
                for entry in page.get("Contents", ()):
                    yield entry["Key"].removeprefix(self._prefix), entry["ETag"]

    def get(self, name: str) -> tuple[bytes, dict[str, Any]] | None:
        with self._explained(), suppress(self._client.exceptions.NoSuchKey):
            reply = self._client.get_object(Bucket=self._bucket, Key=self._prefix + name)
            return reply["Body"].read(), reply
        return None

    def overwrite(self, name: str, content: bytes) -> None:
        with self._explained():
            self._client.put_object(Bucket=self._bucket, Key=self._prefix + name, Body=content)

    def fetch(self, name: str) -> Fetched | None:
        if not (found := self.get(name)):
            return None
        content, reply = found
        answered = parsedate_to_datetime(reply["ResponseMetadata"]["HTTPHeaders"]["date"])
        age = (answered - reply["LastModified"]).total_seconds()
        return Fetched(Stored(self._unwrap(name, content)["body"], reply["ETag"]), age)

    def replace(self, name: str, body: str, expected: str | None) -> str:
        write = secrets.token_hex(16)
        content = f'{{"write": "{write}", "replaces": {json.dumps(expected)}, "document": {body}}}\n'.encode()
        request = {"Bucket": self._bucket, "Key": self._prefix + name, "ContentType": "application/json"}
        request |= {"IfNoneMatch": "*"} if expected is None else {"IfMatch": expected}
        pauses = iter(_PAUSES_AFTER_409)
        resent = False
        with self._explained():
            while True:
                try:
                    return str(self._client.put_object(Body=content, **request)["ETag"])
                except ClientError as error:
                    code = error.response["Error"]["Code"]
                    resent |= error.response["ResponseMetadata"].get("RetryAttempts", 0) > 0
                    if code in ("PreconditionFailed", "NoSuchKey"):
                        if resent:
                            return self._settle_resend(name, write, expected)
                        raise Conflict(name) from None
                    # A 409 says only that two requests overlapped. The condition decides the next try.
                    if code != "ConditionalRequestConflict" or (pause := next(pauses, None)) is None:
                        raise
                    self._clock.sleep(pause)

    def _settle_resend(self, name: str, write: str, expected: str | None) -> str:
        """The SDK sent this write again and was refused, perhaps because its first try had landed."""
        if not (found := self.get(name)):
            raise Conflict(name)
        current = self._unwrap(name, found[0])
        if current["write"] == write:
            return str(found[1]["ETag"])
        # Only one write can replace a version. After further ones, nothing shows whose that was.
        if current["replaces"] == json.dumps(expected):
            raise Conflict(name)
        raise self._error(f"{name} changed before S3 confirmed our write", "try again")

    def _unwrap(self, name: str, content: bytes) -> re.Match[str]:
        with suppress(UnicodeDecodeError):
            if wrapped := _WRAPPED.fullmatch(content.decode()):
                return wrapped
        advice = "restore an earlier version of it, or give --state a prefix of its own"
        raise self._error(f"{name} is damaged or not ours", advice)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except ClientError as error:
            code, message = (error.response["Error"].get(field, "") for field in ("Code", "Message"))
            raise self._error(f"{code} ({message})", _ADVICE.get(code, _UNREACHABLE)) from error
        except BotoCoreError as error:
            raise self._error(str(error), _UNREACHABLE) from error

    def _error(self, cause: str, advice: str) -> StoreError:
        return unusable(self._url, cause, advice)
