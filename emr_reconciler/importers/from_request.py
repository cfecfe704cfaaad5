"""Finds RunJobFlow requests in a document, wherever another tool keeps them."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from emr_reconciler.aliases import FieldPath
from emr_reconciler.errors import UserError
from emr_reconciler.importers.to_manifest import Original
from emr_reconciler.loader.syntax_errors import MAX_DEPTH
from emr_reconciler.loader.yaml_parser import ParseError, parse
from emr_reconciler.manifest.spec import API_VERSION
from emr_reconciler.text import counted, dotted, fold

_LISTED = 30
_WRAPPERS = ("Parameters", "Arguments", "Properties", "extra", "job_flow_overrides")


def original_of(file: Path, documents: list[Any], selector: str | None) -> Original:
    root = documents[0] if len(documents) == 1 else documents
    if any(isinstance(each, dict) and each.get("apiVersion") == API_VERSION for each in documents):
        raise UserError(f"{file} is a manifest already; `validate` checks it")
    maps = dict(_maps(root, ()))
    requests = [path for path, value in maps.items() if _is_request(value)]
    path = _chosen(file, requests, selector)
    notes = [
        f"left out the state {dotted(where)} ({value['Resource'].partition('elasticmapreduce:')[2]}): "
        "it is no part of the request"
        for where, value in maps.items()
        if isinstance(value.get("Resource"), str) and ":elasticmapreduce:" in value["Resource"] and where != path[:-1]
    ]
    around = [dotted((*path[:n], key)) for n in range(len(path)) for key in maps.get(path[:n], ()) if key != path[n]]
    if around:
        notes.append(f"imported {dotted(path)} alone, and not what is around it: {_listing(around, ', ')}")
    names = [file.stem, *[part for part in path if isinstance(part, str) and part not in _WRAPPERS][-1:]]
    return Original(maps[path], "-".join(names), notes)


def _is_request(value: dict[str, Any]) -> bool:
    fields = {fold(key.removesuffix(".$")): item for key, item in value.items()}
    if "status" in fields or "executionstatusdetail" in fields:  # one of EMR's answers
        return False
    instances = fields.get("instances")
    sized = isinstance(instances, dict) and any("instance" in fold(key) for key in instances)
    return sized or ("releaselabel" in fields and bool(fields.keys() & {"name", "instances", "steps"}))


def _maps(value: Any, path: FieldPath) -> Iterator[tuple[FieldPath, dict[str, Any]]]:
    if isinstance(value, str) and value.lstrip().startswith("{") and "instances" in value.lower():
        with suppress(ParseError):  # an Airflow connection keeps its request as JSON text
            value = parse("embedded.json", value.encode(), [])[0]
    if isinstance(value, dict):
        yield path, value
    if isinstance(value, dict | list) and len(path) < MAX_DEPTH:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _maps(item, (*path, key))


def _chosen(file: Path, found: list[FieldPath], selector: str | None) -> FieldPath:
    if not found:
        raise UserError(
            f"{file} holds no RunJobFlow request (a map with Instances) and is no mrjob.conf (runners.emr); "
            "to import a cluster that EMR described, give its id"
        )
    exact = [path for path in found if dotted(path) == selector]
    matching = exact or [path for path in found if selector is None or selector in map(str, path)]
    if len(matching) == 1:
        return matching[0]
    cause = f"--select {selector} matches {len(matching)} of them; " if selector else ""
    choices = _listing([dotted(path) or "(the whole file)" for path in found], "\n  ")
    count = counted(len(found), "request")
    raise UserError(f"{file} holds {count}; {cause}pass --select with one of these, or a key in it:\n  {choices}")


def _listing(items: list[str], separator: str) -> str:
    return separator.join(items[:_LISTED] + ([f"and {len(items) - _LISTED} more"] if items[_LISTED:] else []))
