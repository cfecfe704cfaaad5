"""Finds the logs of a failed step or bootstrap action in S3, and reads them as streams.

Below `<LogUri>/<cluster id>/`, EMR keeps `steps/<step id>/`, `containers/<application>/<container>/` and
`node/<instance>/bootstrap-actions/<n>/`. Each holds gzipped files, and a rotated one has a date in its name.
"""

import codecs
import gzip
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, replace
from itertools import groupby, islice
from typing import Any, TypeAlias

from emr_reconciler.aws.s3 import bucket_and_key, s3_errors
from emr_reconciler.diagnosis.known_causes import KnownCause
from emr_reconciler.diagnosis.log_parser import Clue, Reading, Weight, read_log, weightiest
from emr_reconciler.errors import UserError

Scrub: TypeAlias = Callable[[Iterable[bytes]], Iterator[bytes]]

MAX_CONTAINERS = 12
MAX_NODES = 50
MAX_LISTED = 5000
MAX_ROTATIONS = 6

_BLOCK_BYTES = 1 << 20
# Of equally good clues the later one wins. stdout is last, since PySpark writes its traceback there.
_KINDS = ("controller", "prelaunch", "syslog", "stderr", "stdout")
_TAIL_ORDER = ("stderr", "stdout", "syslog", "controller", "prelaunch")
_URI = re.compile(r"s3[an]?://([^/]+)/*(.*?)/*", re.I)
_EXIT_CODE = re.compile(rb"exit code (\d+)")
_CUT_SHORT = b"\n[the rest of this file is missing or damaged]\n"
_ADVICE = {
    "AccessDenied": "allow s3:ListBucket and s3:GetObject there, and kms:Decrypt if the logs are encrypted",
    "InvalidObjectState": "restore the log from its archive storage class",
    "501": "this endpoint has no S3; set AWS_ENDPOINT_URL_S3",
    "NoSuchBucket": "check logUri",
}


class NoLog(UserError):
    """There is nothing to read, though nothing is wrong with S3."""


class LogsMissing(NoLog):
    """EMR has uploaded nothing yet."""


@dataclass(frozen=True)
class LogPlace:
    """Without a step, it means the cluster's bootstrap actions."""

    log_uri: str | None
    cluster_id: str
    step_id: str | None = None
    step_log_uri: str | None = None


def diagnose(
    s3_client: Any, place: LogPlace, progress: Callable[[int], None] = lambda _: None, scrub: Scrub = iter
) -> KnownCause | None:
    """The probable cause, or None if the logs are empty or show that every bootstrap action succeeded.

    `progress` is told how many bytes of text have been read in all. `scrub` sees each file before any of it
    is picked out, since an excerpt can part a secret from the name that gives it away.
    """
    logs = _Logs(s3_client, progress, scrub)
    readings = logs.read(_own_files(logs, place))
    best = weightiest(reading.clue for reading in readings.values())
    application = max((reading.application or "" for reading in readings.values()), default="")
    note = ""
    if application and place.log_uri and not _is_decisive(best):
        folder = f"{_folder(place.log_uri)}{place.cluster_id}/containers/{application}/"
        if listed := logs.files(folder):
            best = weightiest([best, _search_containers(logs, folder, listed, list(readings.values()))])
        else:
            note = f" The containers' logs may say more, but are not in {folder} yet."
    newest_first = [file for kind in _TAIL_ORDER for file in reversed(readings) if file.kind == kind]
    cause = best.cause if best else next(filter(None, (readings[file].tail for file in newest_first)), None)
    return cause and replace(cause, advice=cause.advice + note)


def raw_lines(s3_client: Any, place: LogPlace, scrub: Scrub = iter) -> Iterator[str]:
    """The step's or failed bootstrap action's files, each under its address, in blocks that keep newlines."""
    logs = _Logs(s3_client, lambda _: None, scrub)
    for file in _own_files(logs, place):
        yield f"==> {file.address} <==\n"
        block = "\n"
        for block in codecs.iterdecode(logs.blocks(file), "utf-8", errors="replace"):
            yield block
        if not block.endswith("\n"):
            yield "\n"


@dataclass(frozen=True)
class _File:
    address: str
    size: int

    @property
    def folder(self) -> str:
        return self.address.rpartition("/")[0] + "/"

    @property
    def name(self) -> str:
        return self.address.rpartition("/")[2].removesuffix(".gz")

    @property
    def kind(self) -> str:
        return re.split(r"[._-]", self.name)[0]


class _Logs:
    def __init__(self, client: Any, progress: Callable[[int], None], scrub: Scrub) -> None:
        self._client = client
        self._progress = progress
        self._scrub = scrub
        self._bytes_read = 0

    def files(self, folder: str) -> list[_File]:
        """The logs anywhere below `folder`, with each rotated file before the one that followed it."""
        bucket = bucket_and_key(folder)[0]
        listed = islice(self._listing(folder, "Contents"), MAX_LISTED)
        files = (_File(f"s3://{bucket}/{entry['Key']}", entry["Size"]) for entry in listed)
        return sorted(
            (file for file in files if file.kind in _KINDS),
            key=lambda file: (file.folder, _KINDS.index(file.kind), file.name == file.kind, file.name),
        )

    def subfolders(self, folder: str) -> Iterator[str]:
        for entry in self._listing(folder, "CommonPrefixes", Delimiter="/"):
            yield f"s3://{bucket_and_key(folder)[0]}/{entry['Prefix']}"

    def read(self, files: Sequence[_File], attempts: Sequence[str] = ()) -> dict[_File, Reading]:
        return {
            file: read_log(self.blocks(file), file.address, attempts)
            for _, rotations in groupby(files, lambda file: file.kind)
            for file in list(rotations)[-MAX_ROTATIONS:]
        }

    def blocks(self, file: _File) -> Iterator[bytes]:
        return self._scrub(self._whole_lines(file))

    def _whole_lines(self, file: _File) -> Iterator[bytes]:
        """Only a line of over a megabyte is split between blocks, and then at a space if it has one."""
        pending = bytearray()
        for chunk in self._chunks(file):
            pending += chunk
            self._bytes_read += len(chunk)
            if len(pending) >= _BLOCK_BYTES:
                end = pending.rfind(b"\n") + 1 or pending.rfind(b" ") + 1 or len(pending)
                yield bytes(memoryview(pending)[:end])
                del pending[:end]
                self._progress(self._bytes_read)
        if pending:
            yield bytes(pending)
        self._progress(self._bytes_read)

    def _chunks(self, file: _File) -> Iterator[bytes]:
        bucket, key = bucket_and_key(file.address)
        with (
            _explained(file.address),
            closing(self._client.get_object(Bucket=bucket, Key=key)["Body"]) as body,
        ):
            # read1, unlike read, hands over all that came before a damaged spot.
            read = gzip.GzipFile(fileobj=body, mode="rb").read1 if key.endswith(".gz") else body.read
            try:
                while chunk := read(_BLOCK_BYTES):
                    yield chunk
            except (EOFError, gzip.BadGzipFile, zlib.error):
                yield _CUT_SHORT

    def _listing(self, folder: str, part: str, **options: str) -> Iterator[dict[str, Any]]:
        bucket, prefix = bucket_and_key(folder)
        pages = self._client.get_paginator("list_objects_v2")
        with _explained(folder):
            for page in pages.paginate(Bucket=bucket, Prefix=prefix, **options):
                yield from page.get(part, ())


def _own_files(logs: _Logs, place: LogPlace) -> list[_File]:
    if place.step_id:
        return _step_files(logs, place)
    if not place.log_uri:
        raise _not_logged(place)
    return _bootstrap_files(logs, f"{_folder(place.log_uri)}{place.cluster_id}/node/")


def _step_files(logs: _Logs, place: LogPlace) -> list[_File]:
    step = f"{place.step_id}/"
    usual = f"{place.cluster_id}/steps/{step}"
    folders = []
    if place.step_log_uri:
        # The API does not say how much of the usual path EMR puts below a step's own location.
        own = _folder(place.step_log_uri)
        folders = [own] if own.endswith(f"/{step}") else [own + usual, f"{own}steps/{step}", own + step]
    if place.log_uri:
        folders.append(_folder(place.log_uri) + usual)
    if not folders:
        raise _not_logged(place)
    if files := next(filter(None, map(logs.files, dict.fromkeys(folders))), None):
        return files
    raise _not_uploaded(folders[0])


def _bootstrap_files(logs: _Logs, nodes: str) -> list[_File]:
    """The action that ended in failure on some node, or else one that never ended."""
    unfinished: list[_File] = []
    uploaded = False
    for node in islice(logs.subfolders(nodes), MAX_NODES):
        files = logs.files(f"{node}bootstrap-actions/")
        if not files:
            continue
        uploaded = True
        # Actions run in order and stop at the first failure. Their folders are numbers.
        last = max((file.folder for file in files), key=lambda folder: (len(folder), folder))
        action = [file for file in files if file.folder == last]
        code = _exit_code(logs, action)
        if code:
            return action
        if code is None:
            unfinished = unfinished or action
    if not uploaded:
        raise _not_uploaded(nodes)
    return unfinished


def _exit_code(logs: _Logs, action: Sequence[_File]) -> int | None:
    code = None
    for file in action:
        for block in logs.blocks(file) if file.kind == "controller" else ():
            for found in _EXIT_CODE.finditer(block):
                code = int(found[1][:9])
    return code


def _search_containers(logs: _Logs, folder: str, listed: list[_File], step: list[Reading]) -> Clue | None:
    """Read the application master, then the containers that it or the step blames, then likely others."""
    attempts = [attempt for reading in step for attempt in reading.failed_attempts]
    containers = list(dict.fromkeys(file.folder for file in listed))
    masters = [container for container in containers if container.endswith("_000001/")][-1:]
    by_stderr = sorted((file for file in listed if file.kind == "stderr"), key=lambda file: -file.size)
    # A task that crashes writes more to stderr than its peers, and its retries get the last containers.
    likely = [file.folder for file in by_stderr[: MAX_CONTAINERS // 2]] + containers[::-1]
    readings = list(step)
    best = None
    seen: set[str] = set()
    while len(seen) < MAX_CONTAINERS and not _is_decisive(best):
        blamed = [f"{folder}{name}/" for reading in readings for name in reading.suspect_containers][::-1]
        container = next((each for each in (*masters, *blamed, *likely) if each not in seen), None)
        if container is None:
            break
        seen.add(container)
        found = logs.read(logs.files(container), attempts if container in masters else ()).values()
        if container in masters:
            readings += found
        best = weightiest([*(reading.clue for reading in found), best])
    return best


def _is_decisive(clue: Clue | None) -> bool:
    return clue is not None and clue.weight is Weight.DECISIVE


def _folder(uri: str) -> str:
    if not (parts := _URI.fullmatch(uri)):
        raise UserError(f"the log location {uri!r} is not in S3; set logUri to s3://bucket/prefix")
    return f"s3://{parts[1]}/{parts[2]}".rstrip("/") + "/"


def _not_logged(place: LogPlace) -> NoLog:
    return NoLog(f"{place.cluster_id} keeps no logs in S3; set logUri to have them for the next launch")


def _not_uploaded(folder: str) -> LogsMissing:
    return LogsMissing(f"no logs are in {folder} yet; EMR uploads them about every 5 minutes, so try again")


def _explained(address: str) -> AbstractContextManager[None]:
    return s3_errors(f"cannot read {address}", _ADVICE)
