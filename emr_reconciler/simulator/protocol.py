"""AWS's wire formats: JSON 1.1 for EMR, and the one query-protocol call of STS."""

import json
import re
from collections.abc import Container, Mapping
from typing import NamedTuple
from urllib.parse import parse_qs

from emr_reconciler.simulator.errors import ServiceError
from emr_reconciler.simulator.shapes import Json
from emr_reconciler.simulator.world import ACCOUNT_ID, DEFAULT_REGION

Headers = Mapping[str, str | bytes]

_TARGET_PREFIX = "ElasticMapReduce."
_SIGNED_REGION = re.compile(r"/([a-z\d-]{1,32})/elasticmapreduce/aws4_request")
_SIGNING_KEY = re.compile(r"Credential=([^/]+)/")
_BAD_KEY = "The security token included in the request is invalid."
_BAD_KEY_IN_XML = f"<ErrorResponse><Error><Code>InvalidClientTokenId</Code><Message>{_BAD_KEY}</Message></Error>"
_CALLER_IDENTITY = f"""\
<GetCallerIdentityResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/">
  <GetCallerIdentityResult>
    <Arn>arn:aws:iam::{ACCOUNT_ID}:user/simulator</Arn>
    <UserId>SIMULATOR</UserId>
    <Account>{ACCOUNT_ID}</Account>
  </GetCallerIdentityResult>
</GetCallerIdentityResponse>""".encode()


class Reply(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes
    latency: float = 0  # real seconds before the first byte; infinite for a reply that never comes
    seconds_per_byte: float = 0


class Request(NamedTuple):
    operation: str
    params: Json
    region: str


def parse(headers: Headers, body: bytes, revoked_keys: Container[str] = ()) -> Request | Reply:
    """An EMR request, or the answer to anything else."""
    # botocore holds its headers as bytes until they are sent.
    fields = {
        name.lower(): value.decode("latin-1") if isinstance(value, bytes) else value for name, value in headers.items()
    }
    target = fields.get("x-amz-target", "")
    if (key := _SIGNING_KEY.search(fields.get("authorization", ""))) and key[1] in revoked_keys:
        if target:
            return refusal(ServiceError("UnrecognizedClientException", _BAD_KEY))
        return Reply(403, {"Content-Type": "text/xml"}, f"{_BAD_KEY_IN_XML}</ErrorResponse>".encode())
    if not target.startswith(_TARGET_PREFIX):
        if parse_qs(body.decode("latin-1")).get("Action") == ["GetCallerIdentity"]:
            return Reply(200, {"Content-Type": "text/xml"}, _CALLER_IDENTITY)
        message = "The simulator serves Amazon EMR and STS GetCallerIdentity only."
        return refusal(ServiceError("UnknownOperationException", message))
    try:
        params = json.loads(body)
    except (ValueError, RecursionError):
        params = None
    if not isinstance(params, dict):
        return refusal(ServiceError("SerializationException", "The body is not a JSON object."))
    region = _SIGNED_REGION.search(fields.get("authorization", ""))
    return Request(target.removeprefix(_TARGET_PREFIX), params, region[1] if region else DEFAULT_REGION)


def answer(document: Json, status: int = 200) -> Reply:
    return Reply(status, {"Content-Type": "application/x-amz-json-1.1"}, json.dumps(document).encode())


def refusal(error: ServiceError) -> Reply:
    status = 500 if error.code == "InternalServerError" else 400
    return answer({"__type": error.code, "Message": error.message}, status)
