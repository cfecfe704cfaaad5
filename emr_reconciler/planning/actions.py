"""What a plan is made of."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from emr_reconciler.aliases import Json
from emr_reconciler.digest import digest
from emr_reconciler.emr.observed import Part
from emr_reconciler.manifest.manifest import Step
from emr_reconciler.state.record import Change, Record, Trigger

Verb: TypeAlias = Literal["launch", "adopt", "submit", "cancel", "update", "add", "release", "terminate"]


@dataclass(frozen=True)
class DueStep:
    step: Step
    trigger: Trigger
    attempt: int = 1


@dataclass(frozen=True)
class Action:
    """One write to EMR. Its parameters still hold placeholders, and no token."""

    verb: Verb
    operation: str
    params: Json
    reason: str
    changes: tuple[Change, ...] = ()
    steps: tuple[DueStep, ...] = ()
    attempt: int = 1  # of a transient job
    awaited_by: str | None = None  # the first step that needs a long-running cluster to be launched
    timed_out: dict[str, float] = field(default_factory=dict)  # among the steps to cancel, with their timeouts
    alters: Part | None = Part.CLUSTER  # to be read again afterwards
    echo_lag: float = 0  # how long EMR may go on showing the old value
    once: bool = False  # if EMR accepts it and it does not take effect, it has failed
    version: int | None = None  # for Attempt.version
    applies: dict[str, str] = field(default_factory=dict)  # for Baseline.applied, once accepted
    fixes: dict[str, str] = field(default_factory=dict)  # for Baseline.fixed
    identity: object = None  # what makes it the same write as an earlier one, if not its parameters

    @property
    def fingerprint(self) -> str:
        steps = [(due.step.name, due.step.digest, due.trigger.key, due.attempt) for due in self.steps]
        return digest(self.operation, self.identity or self.params, steps)

    @property
    def needs_fresh_look(self) -> bool:
        """Whether it could do harm if the cluster has changed since it was read."""
        return self.verb in ("adopt", "submit", "cancel", "release", "terminate")

    @property
    def ends_cluster(self) -> bool:
        return self.verb in ("release", "terminate")


@dataclass(frozen=True)
class Plan:
    """For one job flow. While there are `needs`, it covers only what was observed."""

    record: Record  # with what was learned, and the findings in its status
    actions: tuple[Action, ...]
    needs: tuple[tuple[str, Part], ...]  # cluster id, part
