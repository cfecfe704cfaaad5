"""Instance groups and fleets. Both are pools of capacity that do one thing at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from emr_reconciler.simulator import echo
from emr_reconciler.simulator.shapes import Json, pick
from emr_reconciler.simulator.world import Change, Timer, World


class Capacity(NamedTuple):
    """A group has one market, so it keeps its whole count in `on_demand`."""

    on_demand: int = 0
    spot: int = 0


class _Resize(NamedTuple):
    reaches: Capacity | None  # None: it is going to be arrested
    seconds: float


class Pool(ABC):
    def __init__(self, world: World, id_prefix: str, role: str, config: Json, requested: Capacity) -> None:
        self._world = world
        self.id = world.new_id(id_prefix)
        self.role = role
        self.config = config
        self.created = world.change()
        self.phase = "PROVISIONING"
        self.requested = requested
        self.running = Capacity()
        self._reason: Json = {"Message": ""}
        self._ready_time: float | None = None
        self._end_time: float | None = None
        self._resize: _Resize | None = None
        self._work = Timer()
        self._stale_views: list[tuple[Change, Json]] = []
        self._version = self._attempted_version = self._applied_version = 0

    def view(self) -> Json:
        for change, view in self._stale_views:
            if not self._world.is_listed(change):
                return view
        return self._fresh_view()

    def about_to_change(self) -> None:
        """Lagging lists go on showing the pool as it is now."""
        if self._world.caller.list_lag:
            self._stale_views = [pair for pair in self._stale_views if not self._world.is_listed(pair[0])]
            self._stale_views.append((self._world.change(), self._fresh_view()))

    def become_ready(self) -> None:
        self.running = self.requested
        self._settle("RUNNING")

    def resize(self, requested: Capacity, reaches: Capacity | None, seconds: float) -> None:
        """Supersedes a resize in progress."""
        self.requested = requested
        self._resize = _Resize(reaches, seconds)
        if self.phase != "RECONFIGURING":
            self._work.cancel()
            self._start_next()

    def shut_down(self) -> None:
        self._work.cancel()
        self._stale_views.clear()
        self.phase = "TERMINATING"
        self._reason = {"Code": "CLUSTER_TERMINATED", "Message": "Job flow terminated"}

    def end(self) -> None:
        self.phase, self.running, self._end_time = "TERMINATED", Capacity(), self._world.now

    def _queue_reconfiguration(self) -> None:
        self._version += 1
        if self._work.action is None:
            self._start_next()

    def _start_next(self) -> None:
        if self._resize:
            self._start_resize(self._resize)
        elif self._work.action is None and self._attempted_version != self._version:
            self._start_reconfiguration()

    def _start_reconfiguration(self) -> None:
        conclude = self._begin_reconfiguring()
        version = self._version
        previous_phase = self.phase
        fails = self._world.outcomes.failed_reconfigurations.take()

        def finish() -> None:
            conclude(not fails)
            if fails:
                message = f"Reconfiguration failed and was reverted to version {self._applied_version}."
                self._settle(previous_phase, Message=message)
            else:
                self._applied_version = version
                self._settle(previous_phase)

        self.phase = "RECONFIGURING"
        self._attempted_version = version
        self._work = self._world.after(self._world.timings.reconfiguring, finish)

    def _start_resize(self, resize: _Resize) -> None:
        self._resize = None
        # For a moment after the call the pool still reads as it did.
        unnoticed = self._world.timings.resizing / 10

        def show() -> None:
            if self.phase != "PROVISIONING":
                self.phase = "RESIZING"
            self._work = self._world.after(finish_at - self._world.now, finish)

        def finish() -> None:
            if resize.reaches is None:
                self._settle("SUSPENDED", Code="INSTANCE_FAILURE", Message="Error provisioning instances")
            else:
                self.running = resize.reaches
                self._settle("RUNNING")

        finish_at = self._world.now + resize.seconds
        self._work = self._world.after(unnoticed, show)

    def _settle(self, phase: str, **reason: str) -> None:
        self.phase = phase
        self._reason = reason or {"Message": ""}
        if phase == "RUNNING" and self._ready_time is None:
            self._ready_time = self._world.now
        self._start_next()

    def _fresh_view(self) -> Json:
        status = echo.status(self.phase, self._reason, self.created.at, self._ready_time, self._end_time)
        return {"Id": self.id, "Status": status} | self._details()

    @abstractmethod
    def _begin_reconfiguring(self) -> Callable[[bool], None]:
        """Returns what to call at the end, with whether it succeeded."""

    @abstractmethod
    def _details(self) -> Json: ...


class Group(Pool):
    def __init__(self, world: World, config: Json) -> None:
        super().__init__(world, "ig", config["InstanceRole"], config, Capacity(config["InstanceCount"]))
        self.auto_scaling: Json | None = config.get("AutoScalingPolicy")
        self.shrink_policy: Json = {}
        self._configurations: list[Json] = config.get("Configurations", [])
        self._applied = self._configurations

    def reconfigure(self, configurations: list[Json], merge: bool) -> None:
        self._configurations = _merged(self._applied, configurations) if merge else configurations
        self._queue_reconfiguration()

    def _begin_reconfiguring(self) -> Callable[[bool], None]:
        attempted = self._configurations

        def conclude(succeeded: bool) -> None:
            # After a failure, what was requested stays on show, ahead of what was applied.
            if succeeded:
                self._applied = attempted

        return conclude

    def _details(self) -> Json:
        details = {
            "Market": "ON_DEMAND",
            **pick(self.config, "Name", "Market", "BidPrice", "InstanceType", "CustomAmiId"),
            **echo.storage(self.config),
            "InstanceGroupType": self.role,
            "RequestedInstanceCount": self.requested.on_demand,
            "RunningInstanceCount": self.running.on_demand,
            "Configurations": echo.configurations(self._configurations),
            "ConfigurationsVersion": self._version,
            "LastSuccessfullyAppliedConfigurations": echo.configurations(self._applied),
            "LastSuccessfullyAppliedConfigurationsVersion": self._applied_version,
            "ShrinkPolicy": self.shrink_policy,
        }
        if self.auto_scaling:
            state = "PENDING" if self._ready_time is None else "ATTACHED"
            details["AutoScalingPolicy"] = echo.auto_scaling_policy(self.auto_scaling, state)
        return details


class Fleet(Pool):
    def __init__(self, world: World, config: Json) -> None:
        super().__init__(world, "if", config["InstanceFleetType"], config, fleet_target(config))
        self.configurations = self._applied = configurations_by_type(config)

    def reconfigure(self, configurations: dict[str, list[Json]]) -> None:
        self.configurations = configurations
        self._queue_reconfiguration()

    def _begin_reconfiguring(self) -> Callable[[bool], None]:
        attempted = self.configurations

        def conclude(succeeded: bool) -> None:
            # A fleet shows no versions, so after a failure it shows what it went back to.
            if succeeded:
                self._applied = attempted
            elif self.configurations is attempted:
                self.configurations = self._applied

        return conclude

    def _details(self) -> Json:
        return pick(self.config, "Name", "LaunchSpecifications", "ResizeSpecifications", "Context") | {
            "InstanceFleetType": self.role,
            "TargetOnDemandCapacity": self.requested.on_demand,
            "TargetSpotCapacity": self.requested.spot,
            "ProvisionedOnDemandCapacity": self.running.on_demand,
            "ProvisionedSpotCapacity": self.running.spot,
            "InstanceTypeSpecifications": [
                echo.instance_type(config | {"Configurations": self.configurations.get(config["InstanceType"], [])})
                for config in reversed(self.config["InstanceTypeConfigs"])
            ],
        }


def configurations_by_type(fleet: Json) -> dict[str, list[Json]]:
    """A type that is sent without configurations keeps those that it has."""
    types = fleet.get("InstanceTypeConfigs", [])
    return {each["InstanceType"]: each["Configurations"] for each in types if each.get("Configurations")}


def fleet_target(config: Json) -> Capacity:
    return Capacity(config.get("TargetOnDemandCapacity", 0), config.get("TargetSpotCapacity", 0))


def _merged(old: list[Json], new: list[Json]) -> list[Json]:
    merged = {item.get("Classification"): item for item in old}
    for item in new:
        base = merged.get(item.get("Classification"), {})
        merged[item.get("Classification")] = item | {
            "Properties": base.get("Properties", {}) | item.get("Properties", {}),
            "Configurations": _merged(base.get("Configurations", []), item.get("Configurations", [])),
        }
    return list(merged.values())
