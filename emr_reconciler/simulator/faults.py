"""What the caller has arranged to go wrong: faults on the wire, and the fate of steps and launches."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Generic, NamedTuple, TypeVar

from emr_reconciler.simulator.errors import ServiceError

T = TypeVar("T")

FAIL_ARGUMENT = "simulator:fail"


@dataclass
class _Rule(Generic[T]):
    key: str
    effect: T
    remaining: int | None


class Rules(Generic[T]):
    """Effects that each apply a number of times (None: without end), oldest first."""

    def __init__(self) -> None:
        self._rules: list[_Rule[T]] = []

    def add(self, effect: T, times: int | None, key: str = "") -> None:
        """Zero times withdraws the rules under `key`."""
        if times is None or times > 0:
            self._rules.append(_Rule(key, effect, times))
        else:
            self._rules = [rule for rule in self._rules if rule.key != key]

    def take(self, matches: Callable[[str], bool] = lambda key: True) -> T | None:
        for position, rule in enumerate(self._rules):
            if matches(rule.key):
                if rule.remaining is not None:
                    rule.remaining -= 1
                    if rule.remaining == 0:
                        del self._rules[position]
                return rule.effect
        return None


class Failure(NamedTuple):
    reason: str
    message: str


def bootstrap_failure(number: int) -> Failure:
    message = f"On the master instance, bootstrap action {number} returned a non-zero return code"
    return Failure("BOOTSTRAP_FAILURE", message)


STEP_FAILURE = Failure("Unknown Error.", "The step exited with code 1.")
LAUNCH_FAILURE = bootstrap_failure(1)


@dataclass
class Outcomes:
    step_failures: Rules[Failure] = field(default_factory=Rules)
    step_seconds: dict[str, float] = field(default_factory=dict)
    launch_failures: Rules[Failure] = field(default_factory=Rules)
    arrested_resizes: Rules[bool] = field(default_factory=Rules)
    failed_reconfigurations: Rules[bool] = field(default_factory=Rules)


class Delivery(Enum):
    WHOLE = auto()
    DROPPED = auto()  # the connection is closed
    HUNG = auto()  # the connection stays open, and silent
    TRICKLED = auto()


class Fault(NamedTuple):
    carried_out: bool
    answer: ServiceError | None = None  # in place of the true reply
    delivery: Delivery = Delivery.WHOLE


_INTERNAL = ServiceError("InternalServerError", "The request failed because of an internal error.")
FAULTS = {
    "throttle": Fault(False, ServiceError("ThrottlingException", "Rate exceeded")),
    "deny": Fault(False, ServiceError("AccessDeniedException", "User is not authorized to perform this operation.")),
    "invalid": Fault(False, ServiceError("ValidationException", "The request is not valid.")),
    "error": Fault(False, _INTERNAL),
    "error_after": Fault(True, _INTERNAL),
    "wrong_clock": Fault(False, ServiceError("InvalidSignatureException", "Signature expired: it is too old.")),
    "drop": Fault(False, delivery=Delivery.DROPPED),
    "lose_reply": Fault(True, delivery=Delivery.DROPPED),
    "hang": Fault(False, delivery=Delivery.HUNG),
    "hang_after": Fault(True, delivery=Delivery.HUNG),
    "trickle": Fault(True, delivery=Delivery.TRICKLED),
}
