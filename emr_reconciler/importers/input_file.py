"""Reads the file that is to be imported, under the limits that hold for manifests."""

from pathlib import Path
from typing import Any

from emr_reconciler.errors import UserError
from emr_reconciler.files import read_at_most
from emr_reconciler.loader.yaml_parser import ParseError, parse
from emr_reconciler.manifest.problems import Problem
from emr_reconciler.sources.source import MAX_MANIFEST_BYTES


def read_documents(path: Path) -> list[Any]:
    data = read_at_most(path, MAX_MANIFEST_BYTES, "give a file, or a cluster id that begins j-")
    if data is None:
        raise UserError(f"{path} is past the limit of {MAX_MANIFEST_BYTES >> 20} MB; copy the request to its own file")
    problems: list[Problem] = []
    try:
        documents = parse(str(path), data, problems)
    except ParseError as error:
        problems.append(error.problem)
    if problems:
        raise UserError("\n".join(map(str, problems[:20])))
    return [document for document in documents if document is not None]
