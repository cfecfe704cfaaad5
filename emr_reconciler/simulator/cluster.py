"""One cluster's life, from STARTING until EMR forgets it."""

import re
from collections.abc import Callable

from emr_reconciler.simulator import echo
from emr_reconciler.simulator.faults import FAIL_ARGUMENT, Failure, bootstrap_failure
from emr_reconciler.simulator.pools import Capacity, Pool
from emr_reconciler.simulator.releases import Version
from emr_reconciler.simulator.shapes import Json, present
from emr_reconciler.simulator.steps import Step, StepQueue
from emr_reconciler.simulator.world import ACCOUNT_ID, World

RETENTION_SECONDS = 60 * 24 * 3600
_DECOMMISSION_SECONDS = 3600
_ORDERLY_ENDS = ("USER_REQUEST", "ALL_STEPS_COMPLETED")


class Cluster:
    """`state` and `steps` consult the clock. The simulator itself reads `phase` and `queue`."""

    def __init__(
        self, world: World, request: Json, version: Version, pools: list[Pool], forget: Callable[[str], None]
    ) -> None:
        instances = request["Instances"]
        self._fixed_fields = echo.fixed_fields(request, version, world.caller.region)
        self._world = world
        self._forget = forget
        self.id = world.new_id("j")
        self.arn = f"arn:aws:elasticmapreduce:{world.caller.region}:{ACCOUNT_ID}:cluster/{self.id}"
        self.name: str = request["Name"]
        self.request = request
        self.version = version
        self.created = world.change()
        self.uses_fleets = bool(instances.get("InstanceFleets"))
        self.pools = {pool.id: pool for pool in pools}
        self.queue = StepQueue(world, self._step_ended)

        self.masters = self._size("MASTER")
        several_masters = self.masters > 1
        self.protected: bool = several_masters or instances.get("TerminationProtected", False)
        self.keep_alive: bool = several_masters or instances.get("KeepJobFlowAliveWhenNoSteps", False)
        self.replaces_unhealthy_nodes: bool = instances.get("UnhealthyNodeReplacement", version >= (7, 1))
        self.tags: dict[str, str] = {}
        self.concurrency: int = request.get("StepConcurrencyLevel", 1)
        self.extended_support: bool | None = request.get("ExtendedSupport")
        self.managed_scaling: Json | None = request.get("ManagedScalingPolicy")
        self.idle_timeout: int | None = None
        self._replication = _dfs_replication(request, self._size("CORE"))

        self.phase = "STARTING"
        self._reason: Json = {}
        self._error_details: list[Json] = []
        self._ready_time: float | None = None
        self._end_time: float | None = None
        self._launch_failure = world.outcomes.launch_failures.take() or _scripted_failure(request)
        self._transition = world.after(world.timings.starting, self._bootstrap)

    @property
    def state(self) -> str:
        with self._world.current():
            return self.phase

    @property
    def steps(self) -> list[Step]:
        with self._world.current():
            return list(self.queue.history.values())

    @property
    def is_live(self) -> bool:
        return not self.phase.startswith("TERMINAT")

    @property
    def is_up(self) -> bool:
        return self.phase in ("RUNNING", "WAITING")

    def __repr__(self) -> str:
        return f"<Cluster {self.id} {self.name!r} {self.phase}>"

    def carry_on(self) -> None:
        """Starts the steps that can start. With none left, waits or shuts down."""
        if not self.is_up:
            return
        self.queue.start_up_to(self.concurrency)
        if self.queue.running:
            self._transition.cancel()
            self.phase = "RUNNING"
            self._reason = {"Message": "Running step"}
        elif not self.keep_alive:
            message = "Steps completed with errors" if self.queue.any_failed else "Steps completed"
            self.shut_down("ALL_STEPS_COMPLETED", message)
        elif self.phase != "WAITING":
            self.phase = "WAITING"
            self._reason = {"Message": "Cluster ready to run steps."}
            self.set_idle_timeout(self.idle_timeout)

    def set_idle_timeout(self, seconds: int | None) -> None:
        """Idleness counts from now, or from the end of the last step if that is later."""
        self.idle_timeout = seconds
        if self.phase != "WAITING":
            return
        self._transition.cancel()
        if seconds is not None:
            message = f"Terminated according to the attached auto-termination policy after {seconds} idle seconds"
            self._transition = self._world.after(seconds, lambda: self.shut_down("USER_REQUEST", message))

    def resize(self, pool: Pool, requested: Capacity, may_fail: bool = True) -> None:
        seconds = self._world.timings.resizing
        reaches = requested
        if sum(requested) < sum(pool.running):
            busy_for = max((timer.at - self._world.now for timer in self.queue.running.values()), default=0)
            seconds = max(seconds, min(busy_for, _DECOMMISSION_SECONDS))
            if pool.role == "CORE" and not self.uses_fleets:
                reaches = max(requested, min(pool.running, Capacity(self._replication)))
        arrested = may_fail and self._world.outcomes.arrested_resizes.take()
        pool.resize(requested, None if arrested else reaches, seconds)

    def shut_down(self, code: str, message: str) -> None:
        if not self.is_live:
            return
        self.phase = "TERMINATING"
        self._reason = {"Code": code, "Message": message}
        self.queue.abandon(running_become="INTERRUPTED" if code == "USER_REQUEST" else "CANCELLED")
        for pool in self.pools.values():
            pool.shut_down()
        self._transition.cancel()
        self._transition = self._world.after(self._world.timings.terminating, self._end)

    def fail(self, failure: Failure) -> None:
        if self.is_live:
            self._error_details = [{"ErrorCode": failure.reason, "ErrorMessage": failure.message, "ErrorData": []}]
            self.shut_down(*failure)

    def summary(self) -> Json:
        status = echo.status(self.phase, self._reason, self.created.at, self._ready_time, self._end_time)
        return {
            "Id": self.id,
            "Name": self.name,
            "Status": status | present(ErrorDetails=self._error_details or None),
            "NormalizedInstanceHours": 0,
            "ClusterArn": self.arn,
        }

    def description(self) -> Json:
        return present(
            **(self._fixed_fields | self.summary()),
            InstanceCollectionType="INSTANCE_FLEET" if self.uses_fleets else "INSTANCE_GROUP",
            AutoTerminate=not self.keep_alive,
            TerminationProtected=self.protected,
            UnhealthyNodeReplacement=self.replaces_unhealthy_nodes,
            Tags=[{"Key": key, "Value": value} for key, value in reversed(self.tags.items())],
            StepConcurrencyLevel=self.concurrency,
            ExtendedSupport=self.extended_support,
            MasterPublicDnsName=None if self._ready_time is None else "ip-10-0-0-10.ec2.internal",
        )

    def _size(self, role: str) -> int:
        return sum(sum(pool.requested) for pool in self.pools.values() if pool.role == role)

    def _bootstrap(self) -> None:
        if self._launch_failure and self._launch_failure.reason != "BOOTSTRAP_FAILURE":
            self.fail(self._launch_failure)
            return
        self.phase = "BOOTSTRAPPING"
        self._reason = {"Message": "Running bootstrap actions"}
        for pool in self.pools.values():
            pool.phase = "BOOTSTRAPPING"
        self._transition = self._world.after(self._world.timings.bootstrapping, self._become_ready)

    def _become_ready(self) -> None:
        if self._launch_failure:
            self.fail(self._launch_failure)
            return
        self.phase, self._ready_time = "RUNNING", self._world.now
        for pool in self.pools.values():
            pool.become_ready()
        self.carry_on()

    def _step_ended(self, step: Step) -> None:
        if step.failure and self.concurrency == 1 and step.action_on_failure != "CONTINUE":
            if step.action_on_failure == "CANCEL_AND_WAIT" or (self.keep_alive and self.protected):
                self.queue.cancel_pending(f"Cancelled as step {step.id} failed")
            else:
                self.shut_down("STEP_FAILURE", "Shut down as step failed")
        self.carry_on()

    def _end(self) -> None:
        self.phase = "TERMINATED" if self._reason["Code"] in _ORDERLY_ENDS else "TERMINATED_WITH_ERRORS"
        self._end_time = self._world.now
        for pool in self.pools.values():
            pool.end()
        self._transition = self._world.after(RETENTION_SECONDS, lambda: self._forget(self.id))


def _scripted_failure(request: Json) -> Failure | None:
    for number, action in enumerate(request.get("BootstrapActions", []), 1):
        if FAIL_ARGUMENT in action["ScriptBootstrapAction"].get("Args", []):
            return bootstrap_failure(number)
    return None


def _dfs_replication(request: Json, core_nodes: int) -> int:
    for item in request.get("Configurations", []):
        configured = item.get("Properties", {}).get("dfs.replication", "")
        if item.get("Classification") == "hdfs-site" and re.fullmatch(r"\d{1,3}", configured):
            return int(configured)
    if core_nodes < 4:
        return 1
    return 2 if core_nodes < 10 else 3
