"""What planning rules produce. A rule is a generator of conclusions, and a Decision groups them by type."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple, TypeAlias

from emr_reconciler.emr.observed import Part
from emr_reconciler.planning.actions import Action
from emr_reconciler.state.cluster import Wait
from emr_reconciler.state.findings import Finding
from emr_reconciler.state.status import Change


class Need(NamedTuple):
    """A part of a cluster that has to be read before the rule can finish."""

    cluster_id: str
    part: Part


@dataclass(frozen=True)
class Withheld:
    """An action that is wanted, but cannot be sent yet. A finding says why."""

    action: Action


@dataclass(frozen=True)
class RecheckAt:
    instant: float


class FollowUp(Enum):
    POLL = auto()  # look again on every pass, since the cluster's state will not show the change
    COMPARE_AGAIN = auto()  # groups and policies do not agree with the manifest yet
    AFTER_DISCOVERY = auto()  # plan again as soon as EMR has been searched


@dataclass(frozen=True)
class Compared:
    """This plan compared the cluster's groups and policies with the manifest."""


@dataclass(frozen=True)
class SettingInForce:
    """EMR has this version of a nested setting."""

    path: str
    digest: str


@dataclass(frozen=True)
class CapacityClaimed:
    """A declared task group or fleet is there already, with these immutable fields."""

    fields: Mapping[str, str]


# Rules cannot change the record. They state facts, which update/conclusion.py stores.
Fact: TypeAlias = Wait | Compared | SettingInForce | CapacityClaimed
# A bare Change is a difference that no action covers yet.
Conclusion: TypeAlias = Action | Withheld | Change | Finding | Need | Fact | RecheckAt | FollowUp
Conclusions: TypeAlias = Iterator[Conclusion]


@dataclass(frozen=True)
class Decision:
    conclusions: tuple[Conclusion, ...] = ()

    @classmethod
    def of(cls, conclusions: Iterable[Conclusion]) -> "Decision":
        return cls(tuple(conclusions))

    def __add__(self, other: "Decision") -> "Decision":
        return Decision(self.conclusions + other.conclusions)

    @cached_property
    def actions(self) -> tuple[Action, ...]:
        """In the order in which they must be sent."""
        return tuple(each for each in self.conclusions if isinstance(each, Action))

    @cached_property
    def wanted_actions(self) -> tuple[Action, ...]:
        """Whether they are sent now or withheld."""
        return (*(each.action for each in self.conclusions if isinstance(each, Withheld)), *self.actions)

    @cached_property
    def needs(self) -> tuple[Need, ...]:
        return tuple(dict.fromkeys(each for each in self.conclusions if isinstance(each, Need)))

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(dict.fromkeys(each for each in self.conclusions if isinstance(each, Finding)))

    @property
    def changes(self) -> list[Change]:
        uncovered = [each for each in self.conclusions if isinstance(each, Change)]
        return uncovered + [change for action in self.wanted_actions for change in action.changes]

    @cached_property
    def facts(self) -> list[Fact]:
        return [each for each in self.conclusions if isinstance(each, Fact)]

    @cached_property
    def follow_ups(self) -> set[FollowUp]:
        return {each for each in self.conclusions if isinstance(each, FollowUp)}

    @property
    def recheck_at(self) -> float | None:
        return min((each.instant for each in self.conclusions if isinstance(each, RecheckAt)), default=None)
