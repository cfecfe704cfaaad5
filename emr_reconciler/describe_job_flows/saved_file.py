"""Reads a saved reply of DescribeJobFlows: JSON from `describe` or the AWS CLI, or the service's own XML."""

import json
from collections import Counter
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.parsers.expat import ErrorString

from pydantic import TypeAdapter, ValidationError

from emr_reconciler.describe_job_flows.shape import JobFlow, Many
from emr_reconciler.errors import UserError
from emr_reconciler.files import read_at_most
from emr_reconciler.text import dotted

MAX_BYTES = 100 << 20
_ADVICE = "save it again with `emr-reconciler describe > FILE`"


def read_job_flows(path: Path) -> list[JobFlow]:
    try:
        flows = TypeAdapter(Many[JobFlow]).validate_python(_listed(path, _parse(path, _read(path))))
    except RecursionError:
        raise UserError(f"{path}: nested too deeply to be a list of job flows; {_ADVICE}") from None
    except ValidationError as error:
        first = error.errors()[0]
        where = dotted(("JobFlows", *first["loc"]))
        cause = "should be an object" if first["type"] == "model_type" else first["msg"].removeprefix("Value error, ")
        raise UserError(f"{path}: {where}: {cause}; {_ADVICE}") from None
    if repeated := [id for id, count in Counter(flow.job_flow_id for flow in flows).items() if count > 1]:
        raise UserError(f"{path}: {repeated[0]!r} is listed twice; {_ADVICE}")
    return list(flows)


def _read(path: Path) -> bytes:
    content = read_at_most(path, MAX_BYTES, "check --observed")
    if content is None:
        raise UserError(f"{path} is over {MAX_BYTES >> 20} MB; save fewer job flows, with --id or --state")
    return content


def _parse(path: Path, content: bytes) -> Any:
    try:
        text = content.decode(json.detect_encoding(content)).lstrip()
        return _data(ElementTree.fromstring(text, _parser())) if text.startswith("<") else json.loads(content)
    except json.JSONDecodeError as error:
        where = f":{error.lineno}:{error.colno}"
        cause = f"not JSON or XML ({error.msg})"
    except ElementTree.ParseError as error:
        where = f":{error.position[0]}:{error.position[1] + 1}"
        cause = f"broken XML ({ErrorString(error.code)})"
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        where = f":{line}"
        cause = "not UTF-8 text"
    except ValueError as error:
        where = ""
        cause = str(error)
    raise UserError(f"{path}{where}: {cause}; {_ADVICE}")


def _parser() -> "ElementTree.XMLParser[ElementTree.Element]":
    class Builder(ElementTree.TreeBuilder):
        def doctype(self, *_: object) -> None:
            raise ValueError("it has a DOCTYPE, which no reply of EMR's has")

    return ElementTree.XMLParser(target=Builder())


def _data(element: ElementTree.Element) -> Any:
    """AWS's XML wraps each item of a list in <member>."""
    names = [child.tag.rpartition("}")[2] for child in element]
    if not names:
        text = element.text or ""
        return "" if text.isspace() and "\n" in text else text
    values = list(map(_data, element))
    return values if set(names) == {"member"} else dict(zip(names, values, strict=True))


def _listed(path: Path, document: Any) -> Any:
    """A bare list is what `--query JobFlows` prints."""
    if isinstance(document, list):
        return document
    result = document.get("DescribeJobFlowsResult", document) if isinstance(document, dict) else None
    if isinstance(result, dict) and "JobFlows" in result:
        return result["JobFlows"]
    raise UserError(f"{path}: there is no JobFlows list in it, so it is no reply of DescribeJobFlows; {_ADVICE}")
