"""Gets back the last valid version of job flows, from the ledger or from this machine's copy of the source.

This reads files and runs git, so it belongs on a worker thread.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import IO

from pydantic import ValidationError

from emr_reconciler.controller.fetcher import loader_for
from emr_reconciler.controller.settings import Settings
from emr_reconciler.deadlines import Abandoned, within
from emr_reconciler.loader.loader import Snapshot
from emr_reconciler.manifest import validate_cluster
from emr_reconciler.manifest.job_code import JobFile
from emr_reconciler.manifest.manifest import Manifest
from emr_reconciler.manifest.spec import Document
from emr_reconciler.sources.source import Source, SourceError
from emr_reconciler.state.record import Record

READ_SECONDS = 30  # for one revision, which needs no network


def recall(records: Sequence[Record], source: Source, settings: Settings, newest_revision: str) -> dict[str, Manifest]:
    """By id. Job flows whose last valid version cannot be had are left out."""
    found = {}
    # Where commits must be signed, a right to write the ledger must not become a right to run code.
    if not source.signed:
        found = {record.id: manifest for record in records if (manifest := _from_ledger(record, source, settings))}
    # Most are unchanged in the newest revision, which saves reading an old commit for each.
    for revision in dict.fromkeys([newest_revision, *(record.revision for record in records)]):
        wanted = [record for record in records if record.id not in found]
        is_worth_reading = any(revision in (newest_revision, record.revision) for record in wanted)
        if is_worth_reading and (snapshot := reread(source, settings, revision)):
            found |= {record.id: snapshot.manifests[record.id] for record in wanted if _is_in(snapshot, record)}
    return found


def reread(source: Source, settings: Settings, revision: str) -> Snapshot | None:
    """From this machine's own copy, if it has one."""
    try:
        return within(READ_SECONDS, lambda: loader_for(settings).load(source.fetch_revision(revision)))
    except (SourceError, Abandoned):
        return None


def _is_in(snapshot: Snapshot, record: Record) -> bool:
    manifest = snapshot.manifests.get(record.id)
    if not (manifest and record.last_valid):
        return False
    return manifest.digest == record.last_valid.digest or snapshot.revision == record.revision


def _from_ledger(record: Record, source: Source, settings: Settings) -> Manifest | None:
    applied = record.last_valid
    if not (applied and applied.document) or (applied.job_files and not settings.staging):
        return None
    try:
        spec = Document.model_validate(applied.document).spec
    except ValidationError:
        return None
    files = {name: _job_file(source, record.revision, name, path) for name, path in applied.job_files.items()}
    manifest = Manifest(record.id, record.name, spec, applied.file, files, applied.document)
    if manifest.digest != applied.digest:  # a password was masked in it
        return None
    return None if validate_cluster.is_too_large(manifest, settings.max_instances) else manifest


def _job_file(source: Source, revision: str, name: str, path: str) -> JobFile:
    """It is read only if the staging bucket does not have it."""
    sha256 = name.partition("/")[0]

    def copy_to(copy: IO[bytes]) -> None:
        with suppress(SourceError):
            if (file := source.job_file(revision, path)).sha256 == sha256:
                file.copy_to(copy)
                return
        raise SourceError(
            f"its last valid version needs {path} as it was in revision {revision[:12]}, and neither the staging "
            "bucket nor this machine has that; its schedule has stopped until the source is mended"
        )

    return JobFile(path, sha256, copy_to)
