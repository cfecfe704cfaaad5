"""What we leave in EMR so that it can be recognised without the ledger: cluster tags and step markers.

Both carry a format version, and every later release must go on reading the earlier ones.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

TAG_PREFIX = "emr-reconciler"
OWNER_TAG = f"{TAG_PREFIX}/owner"
ID_TAG = f"{TAG_PREFIX}/id"
TOKEN_TAG = f"{TAG_PREFIX}/token"
DEFAULT_OWNER = "default"
MARKER_LENGTH = len(" [er1.12345678.12345678.12345678]")


_TOKEN = re.compile(r"(?:v1|v2:(\w+)):(\w+):(cluster|job|fed):(\w*):(\w+)")
_MARKER = re.compile(r"(.*) \[er1\.(\w{8})\.(\w{8})\.(\w{8})\]", re.DOTALL)


class Purpose(StrEnum):
    """What a cluster is for. The values are written into the token tag."""

    LONG_RUNNING = "cluster"
    JOB = "job"
    FED_JOB = "fed"  # it has more steps than a launch can carry, so we keep it alive and send the rest


@dataclass(frozen=True)
class Ownership:
    owner: str
    id: str
    token: str  # empty if the tag is missing or of a later format
    purpose: Purpose = Purpose.LONG_RUNNING
    run_key: str = ""
    work_digest: str = ""
    ledger: str = ""  # the id of the ledger that wrote the tag; format 1 has none

    @property
    def origin(self) -> str:
        return self.ledger or format_1_origin(self.id)

    def tags(self) -> list[dict[str, str]]:
        token = f"v2:{self.ledger}:{self.token}:{self.purpose}:{self.run_key}:{self.work_digest}"
        pairs = {OWNER_TAG: self.owner, ID_TAG: self.id, TOKEN_TAG: token}
        return [{"Key": key, "Value": value} for key, value in pairs.items()]

    @classmethod
    def read(cls, tags: Mapping[str, str]) -> "Ownership | None":
        if OWNER_TAG not in tags or ID_TAG not in tags:
            return None
        if match := _TOKEN.fullmatch(tags.get(TOKEN_TAG, "")):
            ledger, token, purpose, run_key, work_digest = match.groups("")
            return cls(tags[OWNER_TAG], tags[ID_TAG], token, Purpose(purpose), run_key, work_digest, ledger)
        return cls(tags[OWNER_TAG], tags[ID_TAG], "")


def format_1_origin(job_flow: str) -> str:
    """Nothing shows which format 1 tags came from the same ledger, so each job flow counts as a ledger of its own."""
    return f"v1/{job_flow}"


def is_format_1(origin: str) -> bool:
    return origin.startswith(format_1_origin(""))


@dataclass(frozen=True)
class Marker:
    """Steps have no tags, so this rides after the name, where it cannot affect the job."""

    name: str
    key: str
    digest: str
    token: str

    def __str__(self) -> str:
        return f"{self.name} [er1.{self.key}.{self.digest}.{self.token}]"

    @classmethod
    def read(cls, step_name: str) -> "Marker | None":
        match = _MARKER.fullmatch(step_name)
        return cls(*match.groups()) if match else None


def unmarked(step_name: str) -> str:
    marker = Marker.read(step_name)
    return marker.name if marker else step_name
