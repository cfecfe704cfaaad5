"""Checks what an importer wrote, with the same loader that `validate` uses."""

from emr_reconciler.loader.loader import Loader, Snapshot
from emr_reconciler.manifest.job_code import JobFile
from emr_reconciler.sources.source import SourceError, Tree


def load(text: str) -> Snapshot:
    return Loader().load(Tree("import", "", {"manifest.yaml": text.encode()}, (), _no_job_file))


def _no_job_file(path: str) -> JobFile:
    raise SourceError(f"{path} would be read from the source; put it beside the manifest, or give its S3 address")
