"""The ledger of several hosts: one S3 object for each document, replaced by conditional writes.

    documents/<key>.json    the ledger itself; a document's version is its ETag
    history/<id>/<name>     batches of the history log, which never change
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
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import Any, Protocol, TypeVar

from botocore.exceptions import ClientError
from pydantic import TypeAdapter

from emr_reconciler.aws.s3 import s3_errors
from emr_reconciler.clock import Clock
from emr_reconciler.errors import UserError
from emr_reconciler.ledger.s3_lease import Fetched, Lease
from emr_reconciler.ledger.store import Conflict, Stored, StoreError, unusable

T = TypeVar("T")

# A checkpoint is read or rewritten once it saves this many GETs, and rewritten only for this share of all.
CHECKPOINT_MIN_CHANGES = 8
CHECKPOINT_MIN_SHARE = 0.02
CHECKPOINT_EVERY_SECONDS = 600
PARALLEL_GETS = 10

_DOCUMENTS = "documents/"
_HISTORY = "history/"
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


class Caller(Protocol):
    """The AWS session, which gives each call its deadline and may replace the client."""

    @property
    def s3(self) -> Any: ...

    def raw_call(self, request: Callable[[], T]) -> T: ...


class S3Store:
    def __init__(self, caller: Caller, url: str, clock: Clock) -> None:
        self.location = url
        self._objects = _Objects(caller, url, clock)
        self._lease = Lease(self._objects, clock)
        self._clock = clock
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
            with ThreadPoolExecutor(PARALLEL_GETS) as pool:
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

    def append_history(self, job_flow: str, name: str, body: str) -> None:
        self._objects.overwrite(f"{_HISTORY}{job_flow}/{name}", body.encode())

    def read_history(self, job_flow: str, newest: int | None = None) -> dict[str, str]:
        folder = f"{_HISTORY}{job_flow}/"
        names = sorted(name for name, _ in self._objects.etags(folder))[-(newest or 0) :]
        with ThreadPoolExecutor(PARALLEL_GETS) as pool:
            replies = zip(names, pool.map(self._objects.get, names), strict=True)
            return {name.removeprefix(folder): got[0].decode(errors="replace") for name, got in replies if got}

    def acquire(self, holder: str, is_working: Callable[[], bool] = lambda: True) -> None:
        self._lease.acquire(holder, is_working)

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


def _unwrap(content: bytes) -> re.Match[str] | None:
    try:
        return _WRAPPED.fullmatch(content.decode())
    except UnicodeDecodeError:
        return None


def _still_current(documents: Mapping[str, Stored], listed: Mapping[str, str]) -> dict[str, Stored]:
    return {key: stored for key, stored in documents.items() if listed.get(key) == stored.version}


class _Objects:
    """The objects below one prefix. SDK errors stop here."""

    def __init__(self, caller: Caller, url: str, clock: Clock) -> None:
        parts = _URL.fullmatch(url)
        if not parts:
            raise StoreError(f"{url!r} is not an S3 address; give --state as s3://bucket/prefix")
        folder = (parts[2] or "").strip("/")
        self._bucket = parts[1]
        self._prefix = f"{folder}/" if folder else ""
        self._caller = caller
        self._url = url
        self._clock = clock

    def etags(self, folder: str) -> Iterator[tuple[str, str]]:
        request = {"Bucket": self._bucket, "Prefix": self._prefix + folder}
        while True:
            with self._explained():
                page = self._caller.raw_call(lambda: self._caller.s3.list_objects_v2(**request))
            for entry in page.get("Contents", ()):
                yield entry["Key"].removeprefix(self._prefix), entry["ETag"]
            if not page.get("IsTruncated"):
                return
            request["ContinuationToken"] = page["NextContinuationToken"]

    def get(self, name: str) -> tuple[bytes, dict[str, Any]] | None:
        def download() -> tuple[bytes, dict[str, Any]] | None:
            s3 = self._caller.s3
            with suppress(s3.exceptions.NoSuchKey):
                reply = s3.get_object(Bucket=self._bucket, Key=self._prefix + name)
                return reply["Body"].read(), reply
            return None

        with self._explained():
            return self._caller.raw_call(download)

    def overwrite(self, name: str, content: bytes) -> None:
        with self._explained():
            self._put(name, content)

    def fetch(self, name: str) -> Fetched | None:
        if not (found := self.get(name)):
            return None
        content, reply = found
        answered = parsedate_to_datetime(reply["ResponseMetadata"]["HTTPHeaders"]["date"])
        age = (answered - reply["LastModified"]).total_seconds()
        wrapped = _unwrap(content)
        if not (wrapped or name.startswith(_DOCUMENTS)):
            raise self._error(f"{name} is damaged or not ours", "delete it, or give --state a prefix of its own")
        body = wrapped["body"] if wrapped else f"damaged: {content.decode(errors='replace')}"
        return Fetched(Stored(body, reply["ETag"]), age)

    def replace(self, name: str, body: str, expected: str | None) -> str:
        write = secrets.token_hex(16)
        content = f'{{"write": "{write}", "replaces": {json.dumps(expected)}, "document": {body}}}\n'.encode()
        condition = {"IfNoneMatch": "*"} if expected is None else {"IfMatch": expected}
        pauses = iter(_PAUSES_AFTER_409)
        resent = False
        with self._explained():
            while True:
                try:
                    return str(self._put(name, content, ContentType="application/json", **condition)["ETag"])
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
        if not (found := self.get(name)) or not (current := _unwrap(found[0])):
            raise Conflict(name)
        if current["write"] == write:
            return str(found[1]["ETag"])
        # Only one write can replace a version. After further ones, nothing shows whose that was.
        if current["replaces"] == json.dumps(expected):
            raise Conflict(name)
        raise self._error(f"{name} changed before S3 confirmed our write", "try again")

    def _put(self, name: str, content: bytes, **options: str) -> dict[str, Any]:
        request = {"Bucket": self._bucket, "Key": self._prefix + name, "Body": content, **options}
        return dict(self._caller.raw_call(lambda: self._caller.s3.put_object(**request)))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            with s3_errors(f"cannot use the ledger {self._url}", _ADVICE, StoreError):
                yield
        except StoreError:
            raise
        except UserError as error:  # the session has no usable client
            raise StoreError(f"cannot use the ledger {self._url}: {error}") from error

    def _error(self, cause: str, advice: str) -> StoreError:
        return unusable(self._url, cause, advice)
