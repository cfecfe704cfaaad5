"""A cluster as EMR reports it. It is read part by part, and a part that was not read causes no action."""

from dataclasses import dataclass, field
from enum import StrEnum

from emr_reconciler.aliases import Json

READY_STATES = ("RUNNING", "WAITING")
ACTIVE_STATES = ("STARTING", "BOOTSTRAPPING", *READY_STATES)
LIVE_STATES = (*ACTIVE_STATES, "TERMINATING")
ENDED_STATES = ("TERMINATED", "TERMINATED_WITH_ERRORS")
ACTIVE_STEP_STATES = ("PENDING", "RUNNING", "CANCEL_PENDING")
SUSPENDED_STATES = ("SUSPENDED", "ARRESTED")


class Part(StrEnum):
    CLUSTER = "cluster"
    STEPS = "steps"
    CAPACITY = "capacity"
    BOOTSTRAP = "bootstrap actions"
    SCALING = "managed scaling policy"
    IDLE = "idle timeout"


@dataclass(frozen=True)
class Item:
    """A cluster, step, group or fleet in EMR's own shape, with times as seconds since the epoch."""

    raw: Json

    @property
    def id(self) -> str:
        return str(self.raw["Id"])

    @property
    def name(self) -> str:
        return str(self.raw.get("Name", ""))

    @property
    def status(self) -> Json:
        return self.raw.get("Status") or {}

    @property
    def state(self) -> str:
        return str(self.status.get("State", ""))

    @property
    def tags(self) -> dict[str, str]:
        return {tag["Key"]: tag.get("Value", "") for tag in self.raw.get("Tags", ())}

    @property
    def reason(self) -> str:
        """Why it is in its state, in EMR's words."""
        change, failure = self.status.get("StateChangeReason", {}), self.status.get("FailureDetails", {})
        details = [detail.get("ErrorMessage") for detail in self.status.get("ErrorDetails", ())]
        words = [change.get("Code"), change.get("Message"), failure.get("Reason"), failure.get("Message"), *details]
        return ": ".join(dict.fromkeys(word.strip().rstrip(".") for word in words if word and word != "NONE"))

    def time(self, event: str) -> float | None:
        """When it had its `Creation`, `Ready`, `Start` or `End`."""
        at: float | None = self.status.get("Timeline", {}).get(f"{event}DateTime")
        return at


@dataclass
class Observed:
    cluster_id: str
    read: dict[Part, float] = field(default_factory=dict)  # and when
    refused: dict[Part, str] = field(default_factory=dict)  # read, but there is no answer to be had, and why
    cluster: Item | None = None  # None once read: EMR does not know the id
    unshown: tuple[str, ...] = ()  # paths that a saved file has no place for
    steps: list[Item] = field(default_factory=list)  # oldest first, from just after the ledger's settled step
    capacity: list[Item] = field(default_factory=list)  # groups or fleets
    bootstrap_actions: list[Json] = field(default_factory=list)
    policies: dict[Part, Json] = field(default_factory=dict)

    @property
    def has_fleets(self) -> bool:
        return bool(self.cluster and self.cluster.raw.get("InstanceCollectionType") == "INSTANCE_FLEET")
