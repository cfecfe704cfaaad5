"""A cluster as EMR reports it. Times are seconds since the epoch.

Each value keeps EMR's reply as `raw`, for the code that turns it back into a request. Planning never reads that.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from emr_reconciler.aliases import Json
from emr_reconciler.emr.states import CapacityState, ClusterState, EndCode, OnFailure, StepState


class Part(StrEnum):
    """What one call reads of a cluster."""

    CLUSTER = "cluster"
    STEPS = "steps"
    CAPACITY = "capacity"
    BOOTSTRAP = "bootstrap actions"
    SCALING = "managed scaling policy"
    IDLE = "idle timeout"


@dataclass(frozen=True, kw_only=True)
class ObservedCluster:
    """From DescribeCluster. ListClusters gives only the fields down to `ended_at`."""

    id: str
    name: str
    state: ClusterState
    reason: str  # why it is in its state, in EMR's words
    end_code: EndCode | None
    created_at: float | None
    ready_at: float | None
    ended_at: float | None
    tags: Mapping[str, str]
    log_uri: str | None
    has_fleets: bool
    keep_alive: bool
    termination_protected: bool
    unhealthy_node_replacement: bool
    step_concurrency_level: int
    extended_support: bool
    raw: Json = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class ObservedStep:
    id: str
    name: str
    state: StepState
    reason: str
    created_at: float | None
    started_at: float | None
    ended_at: float | None
    on_failure: OnFailure | None
    log_uri: str | None
    raw: Json = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class ObservedGroup:
    id: str
    name: str
    state: CapacityState | None  # None if EMR has added a state that this release does not know
    reason: str
    role: str  # master, core or task
    instance_type: str
    market: str | None
    requested_count: int
    running_count: int
    auto_scaling_policy: Json | None
    configurations: list[Json] | None  # those in force: a reconfiguration that fails is rolled back
    requested_version: int | None  # of the configurations
    applied_version: int | None
    raw: Json = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class ObservedFleet:
    id: str
    name: str
    state: CapacityState | None
    reason: str
    role: str  # master, core or task
    on_demand_target: int
    spot_target: int
    raw: Json = field(repr=False)


@dataclass(frozen=True)
class WriteReply:
    """What EMR says when it accepts a write. Most operations say nothing."""

    cluster_id: str | None = None
    step_ids: tuple[str, ...] = ()
    cancel_refusal: str | None = None  # CancelSteps succeeds as a call even if it cancels nothing


@dataclass
class Observed:
    """What has been read of one cluster so far. A part that was not read causes no action."""

    cluster_id: str
    read: dict[Part, float] = field(default_factory=dict)  # when each part was read
    refused: dict[Part, str] = field(default_factory=dict)  # parts that EMR has no answer for, and why
    cluster: ObservedCluster | None = None  # still None after the read if EMR does not know the id
    unshown: tuple[str, ...] = ()  # fields that a saved file has no place for
    steps: list[ObservedStep] = field(default_factory=list)  # oldest first, and at least all after the step cursor
    groups: list[ObservedGroup] = field(default_factory=list)
    fleets: list[ObservedFleet] = field(default_factory=list)
    bootstrap_actions: list[Json] = field(default_factory=list)
    policies: dict[Part, Json] = field(default_factory=dict)

    @property
    def has_fleets(self) -> bool:
        return bool(self.cluster and self.cluster.has_fleets)

    @property
    def capacity(self) -> list[ObservedGroup | ObservedFleet]:
        return [*self.groups, *self.fleets]

    @property
    def size(self) -> int:
        """Instances in groups, or capacity units in fleets."""
        in_groups = sum(group.requested_count for group in self.groups)
        return in_groups + sum(fleet.on_demand_target + fleet.spot_target for fleet in self.fleets)
