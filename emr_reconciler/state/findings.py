"""What a plan says about a job flow. Code goes by a finding's kind, reason code and subject, never its wording."""

from dataclasses import dataclass
from enum import StrEnum, auto


class Kind(StrEnum):
    """How much a finding matters."""

    ERROR = "error"
    FAILED = "failed"
    HELD = "held"
    BLOCKED = "blocked"
    ORPHAN = "orphan"
    TWIN = "twin"
    OVERDUE = "overdue"
    RETRYING = "retrying"
    WAITING = "waiting"
    UNSOURCED = "unsourced"
    NOTE = "note"


NEEDS_A_PERSON = (Kind.FAILED, Kind.HELD, Kind.BLOCKED, Kind.ORPHAN, Kind.TWIN, Kind.OVERDUE)
TROUBLE = (Kind.ERROR, *NEEDS_A_PERSON)
UNDER_WAY = (Kind.RETRYING, Kind.WAITING)


class Reason(StrEnum):
    """What a finding is about. `status --output json` prints these, so a released value must not change."""

    # Runs
    RUN_FAILED = auto()
    RUN_MAY_HAVE_HAPPENED = auto()
    EARLIER_SLOT_FAILED = auto()
    JOB_RUNNING = auto()
    NEXT_RUN_DUE = auto()
    EDITED_AFTER_RUN = auto()
    EDITED_WHILE_RUNNING = auto()
    SCHEDULE_REMOVED = auto()
    LOOKS_RENAMED = auto()

    # Steps
    STEPS_RUNNING = auto()
    STEPS_UNANSWERED = auto()
    STEPS_NOT_LISTED = auto()
    STEP_QUEUE_FULL = auto()
    PREVIOUS_RUN_OPEN = auto()
    APPLICATION_MISSING = auto()
    SLOT_UNKNOWN = auto()
    STEP_REMOVED_FROM_RUN = auto()
    CANNOT_CANCEL = auto()
    RESIZING = auto()

    # Launching and adopting
    AWAITS_DISCOVERY = auto()
    LAUNCH_UNANSWERED = auto()
    LAUNCH_FAILED = auto()
    LAUNCHES_STALLED = auto()
    CLUSTER_STARTING = auto()
    CLUSTER_UNKNOWN_TO_EMR = auto()
    ENDED_WHILE_IDLE = auto()
    TAGS_REMOVED = auto()
    DUPLICATE_CLUSTER = auto()
    CANNOT_ADOPT = auto()

    # Changing a cluster
    IMMUTABLE_FIELD_CHANGED = auto()
    CLUSTER_NOT_READY = auto()
    CAPACITY_BUSY = auto()
    CAPACITY_SUSPENDED = auto()
    CANNOT_RECONFIGURE = auto()
    POLICY_UNREADABLE = auto()
    WRITE_REFUSED = auto()
    WRITE_NOT_SHOWN = auto()
    WRITE_HAD_NO_EFFECT = auto()

    # Ending a cluster
    NO_MANIFEST = auto()
    AWAITS_GUARD = auto()
    AWAITS_APPROVAL = auto()
    PROTECTED = auto()
    GRACE_PERIOD = auto()
    DRAINING = auto()
    CLUSTER_TERMINATING = auto()

    # The source and the ledger
    SUSPENDED = auto()
    LAST_VALID_VERSION = auto()
    MANIFEST_UNAVAILABLE = auto()
    SCHEDULE_STOPPED = auto()
    AWAITS_SOURCE = auto()
    RECORD_LOST = auto()
    CLAIMED_BY_ANOTHER_LEDGER = auto()
    CLAIMED_BY_ANOTHER_OWNER = auto()
    NEW_LEDGER_BLOCKED = auto()
    AWAITS_NEXT_PASS = auto()
    VISIT_FAILED = auto()
    NOT_IN_SAVED_FILE = auto()
    MATCHED_BY_NAME = auto()
    UNSPECIFIED = auto()  # stored by release 0.1.0, which had no codes


@dataclass(frozen=True, slots=True)
class Finding:
    kind: Kind
    code: Reason
    subject: str  # a step's name, a cluster's id, a field's path, or else the job flow's id
    message: str
    remedy: str = ""  # what a person can do about it
    occurrence: str = ""  # the run or write that it is about, since the same thing can go wrong again

    @property
    def text(self) -> str:
        if not self.remedy:
            return self.message
        return f"{self.message}. {self.remedy[0].upper()}{self.remedy[1:]}"
