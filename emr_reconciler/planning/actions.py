"""The writes that a plan can ask for. Their parameters still hold placeholders, and no token."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, TypeAlias

from emr_reconciler.aliases import Json
from emr_reconciler.digest import digest
from emr_reconciler.emr.observed import Part
from emr_reconciler.emr.operations import Operation
from emr_reconciler.manifest.manifest import Step
from emr_reconciler.state.events import EventKind
from emr_reconciler.state.run import Run
from emr_reconciler.state.status import Change
from emr_reconciler.state.trigger import Trigger

SHOW_LAG = 60  # how long EMR may go on showing the old value after it has accepted a change


@dataclass(frozen=True)
class DueStep:
    step: Step
    trigger: Trigger
    attempt: int = 1


@dataclass(frozen=True, kw_only=True)
class _Write:
    verb: ClassVar[EventKind]
    needs_fresh_look: ClassVar[bool] = False  # it could do harm if the cluster has changed since it was read
    ends_cluster: ClassVar[bool] = False

    operation: Operation
    params: Json
    reason: str
    changes: tuple[Change, ...] = ()
    alters: Part | None = Part.CLUSTER  # to be read again afterwards
    show_lag: float = 0  # it is not repeated for this long, even if EMR does not show it

    @cached_property
    def fingerprint(self) -> str:
        """Equal for as long as it is the same write. Ledgers store it, so it must stay stable."""
        steps = [(due.step.name, due.step.digest, due.trigger.key, due.attempt) for due in self.due_steps]
        return digest(self.operation, self._identity, steps)

    @property
    def due_steps(self) -> tuple[DueStep, ...]:
        return ()

    @property
    def _identity(self) -> object:
        return self.params


@dataclass(frozen=True, kw_only=True)
class _SendsSteps(_Write):
    steps: tuple[DueStep, ...] = ()

    @property
    def due_steps(self) -> tuple[DueStep, ...]:
        return self.steps


@dataclass(frozen=True, kw_only=True)
class Launch(_SendsSteps):
    verb = EventKind.LAUNCH

    operation: Operation = Operation.RUN_JOB_FLOW
    attempt: int = 1  # of a transient job
    awaited_by: str | None = None  # the first step that needs a long-running cluster to be launched


@dataclass(frozen=True, kw_only=True)
class Adopt(_Write):
    verb = EventKind.ADOPT
    needs_fresh_look = True

    operation: Operation = Operation.ADD_TAGS


@dataclass(frozen=True, kw_only=True)
class SubmitSteps(_SendsSteps):
    verb = EventKind.SUBMIT
    needs_fresh_look = True

    operation: Operation = Operation.ADD_JOB_FLOW_STEPS
    alters: Part | None = None  # the reply gives the new steps' ids


@dataclass(frozen=True, kw_only=True)
class CancelSteps(_Write):
    verb = EventKind.CANCEL
    needs_fresh_look = True

    operation: Operation = Operation.CANCEL_STEPS
    alters: Part | None = Part.STEPS
    show_lag: float = SHOW_LAG
    runs: tuple[Run, ...]
    timeouts: Mapping[str, float]  # by step, for those that are cancelled because they ran too long


@dataclass(frozen=True, kw_only=True)
class Modify(_Write):
    verb = EventKind.UPDATE

    applies: Mapping[str, str] = field(default_factory=dict)  # for LaunchedSpec.applied, once EMR accepts it
    send_once: bool = False  # if EMR accepts it and it does not take effect, it has failed
    version: int | None = None  # for PendingWrite.version
    retries: str | None = None  # the path of the suspended group or fleet that this makes try again
    identity: object = None  # what makes it the same write as an earlier one, if not its parameters

    @property
    def _identity(self) -> object:
        return self.identity or self.params


@dataclass(frozen=True, kw_only=True)
class AddCapacity(_Write):
    verb = EventKind.ADD

    alters: Part | None = Part.CAPACITY
    path: str  # of the new group or fleet
    immutable: Mapping[str, str]  # its fields, for LaunchedSpec.immutable

    @property
    def _identity(self) -> object:
        """An edit to the group must not make it a new write, or the group could be added twice."""
        return self.path


@dataclass(frozen=True, kw_only=True)
class StopKeepAlive(_Write):
    """The cluster then ends after its last step, even if it is protected."""

    verb = EventKind.STOP_KEEP_ALIVE
    needs_fresh_look = True
    ends_cluster = True

    operation: Operation = Operation.SET_KEEP_ALIVE


@dataclass(frozen=True, kw_only=True)
class Terminate(_Write):
    verb = EventKind.TERMINATE
    needs_fresh_look = True
    ends_cluster = True

    operation: Operation = Operation.TERMINATE_JOB_FLOWS


Action: TypeAlias = Launch | Adopt | SubmitSteps | CancelSteps | Modify | AddCapacity | StopKeepAlive | Terminate
