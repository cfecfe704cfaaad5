"""Things that happened to a job flow, as `history` lists them."""

from dataclasses import dataclass
from enum import StrEnum, auto


class EventKind(StrEnum):
    # Writes that we sent. `plan` shows these words too.
    LAUNCH = auto()
    ADOPT = auto()
    SUBMIT = auto()
    CANCEL = auto()
    UPDATE = auto()
    ADD = auto()
    STOP_KEEP_ALIVE = "release"
    TERMINATE = auto()
    REFUSED = auto()

    # Things that we learned from EMR or the clock
    ADOPTED = auto()
    RECOVERED = auto()
    FAILED = auto()
    HELD = auto()
    SKIPPED = auto()
    ENDED = auto()

    # A person's decisions
    RESOLVED = auto()
    APPROVED = auto()


LEARNED = (
    EventKind.ADOPTED,
    EventKind.RECOVERED,
    EventKind.FAILED,
    EventKind.HELD,
    EventKind.SKIPPED,
    EventKind.ENDED,
)


@dataclass(frozen=True, slots=True)
class Event:
    at: float
    kind: EventKind
    text: str
    revision: str
