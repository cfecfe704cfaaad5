"""The simulator as its users see it: a request's way in, and the levers that make things go wrong."""

import json
import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import datetime
from email.utils import formatdate
from typing import Any, NamedTuple

from emr_reconciler.simulator import cluster_calls, pool_calls, protocol, step_calls
from emr_reconciler.simulator.account import Account
from emr_reconciler.simulator.clock import Clock, RealClock, Timings
from emr_reconciler.simulator.cluster import Cluster
from emr_reconciler.simulator.errors import ServiceError
from emr_reconciler.simulator.faults import FAULTS, LAUNCH_FAILURE, STEP_FAILURE, Delivery, Failure, Fault, Rules
from emr_reconciler.simulator.pools import Capacity
from emr_reconciler.simulator.protocol import Headers, Reply, Request
from emr_reconciler.simulator.quotas import Quotas
from emr_reconciler.simulator.server import serving
from emr_reconciler.simulator.shapes import Json, check_request
from emr_reconciler.simulator.world import Caller, World

OPERATIONS = cluster_calls.OPERATIONS | step_calls.OPERATIONS | pool_calls.OPERATIONS
_READS = ("Describe", "Get", "List")
_USUAL_TIMINGS = Timings()


class Call(NamedTuple):
    """`error` is None exactly when the request was carried out, whatever became of the reply."""

    operation: str
    params: Json
    at: float
    error: str | None


class Simulator:
    def __init__(
        self,
        clock: Clock | None = None,
        timings: Timings = _USUAL_TIMINGS,
        quotas: bool = False,
    ) -> None:
        self.clock = clock or RealClock()
        self.quotas = quotas
        self.max_active_clusters = 500
        self.page_size = 50
        self.list_lag: float = 0
        self.describe_lag: float = 0
        self.latency: float = 0
        self.trickle_seconds: float = 10
        self.revoked_keys: set[str] = set()
        self.calls: list[Call] = []
        self._world = World(self.clock, timings)
        self._account = Account(self._world)
        self._buckets = Quotas()
        self._faults: Rules[Fault] = Rules()
        self._callbacks: Rules[Callable[[], object]] = Rules()

    # Requests

    def serve(self, port: int = 0) -> AbstractContextManager[str]:
        """Listens on loopback for the length of the `with` block, which receives the URL."""
        return serving(self.respond, port)

    def respond(self, headers: Headers, body: bytes) -> Reply | None:
        """Answers one HTTP request. None means that the connection is dropped."""
        request = protocol.parse(headers, body, self.revoked_keys)
        reply = request if isinstance(request, Reply) else self._reply_to(request)
        if reply is None:
            return None
        dated = reply.headers | {"Date": formatdate(self.clock.now(), usegmt=True)}
        return reply._replace(headers=dated, latency=reply.latency + self.latency)

    def _reply_to(self, request: Request) -> Reply | None:
        # Unlocked, since a callback may itself talk to the simulator through another thread.
        for callback in self._due_callbacks(request.operation):
            callback()
        with self._world.current():
            if self._admits(request.operation):
                fault = self._faults.take(lambda key: key in (request.operation, "*"))
            else:
                fault = FAULTS["throttle"]
            if fault is None or fault.carried_out:
                reply, error = self._attempt(request)
            else:
                error = fault.answer.code if fault.answer else "ConnectionDropped"
            self.calls.append(Call(request.operation, request.params, self._world.now, error))
        if fault is None:
            return reply
        if fault.answer:
            return protocol.refusal(fault.answer)
        if fault.delivery is Delivery.TRICKLED:
            return reply._replace(seconds_per_byte=self.trickle_seconds)
        return Reply(200, {}, b"", latency=math.inf) if fault.delivery is Delivery.HUNG else None

    def call(self, operation: str, /, **params: Any) -> Json:
        """Acts as an outsider: no quota, fault or lag, and no entry in `calls`. Times are epoch seconds."""
        sent = json.loads(json.dumps(params, default=datetime.timestamp))
        with self._world.current():
            received: Json = json.loads(json.dumps(self._carry_out(operation, sent, Caller())))
        return received

    def spend(self, operation: str) -> bool:
        """Takes a quota token as a rival client would. False if there was none."""
        with self._world.current():
            return self._admits(operation)

    def _admits(self, operation: str) -> bool:
        return not self.quotas or self._buckets.take(operation, self._world.now)

    def _due_callbacks(self, operation: str) -> list[Callable[[], object]]:
        with self._world.lock:
            due = []
            while callback := self._callbacks.take(lambda key: key in (operation, "*")):
                due.append(callback)
            return due

    def _attempt(self, request: Request) -> tuple[Reply, str | None]:
        limit = self.max_active_clusters if self.quotas else None
        caller = Caller(request.region, self.list_lag, self.describe_lag, limit)
        try:
            return protocol.answer(self._carry_out(request.operation, request.params, caller)), None
        except ServiceError as error:
            return protocol.refusal(error), error.code

    def _carry_out(self, operation: str, params: Json, caller: Caller) -> Json:
        if operation not in OPERATIONS:
            raise ServiceError("UnknownOperationException", f"The simulator does not offer {operation}.")
        check_request(operation, params)
        self._world.caller = caller
        self._account.page_size = self.page_size
        return OPERATIONS[operation](self._account, params)

    # What happened

    @property
    def clusters(self) -> dict[str, Cluster]:
        """Every cluster that EMR still remembers, in launch order."""
        with self._world.current():
            return dict(self._account.clusters)

    def count(self, *operations: str) -> int:
        return sum(call.operation in operations for call in self.calls) if operations else len(self.calls)

    def writes(self) -> list[Call]:
        return [call for call in self.calls if call.error is None and not call.operation.startswith(_READS)]

    # Faults on the wire

    def inject(self, operation: str, fault: str, times: int | None = 1) -> None:
        if fault not in FAULTS:
            raise ValueError(f"unknown fault {fault!r}: use one of {', '.join(FAULTS)}")
        with self._world.lock:
            self._faults.add(FAULTS[fault], times, _known(operation))

    def before(self, operation: str, callback: Callable[[], object]) -> None:
        with self._world.lock:
            self._callbacks.add(callback, 1, _known(operation))

    def clear_faults(self) -> None:
        with self._world.lock:
            self._faults = Rules()
            self.list_lag = self.describe_lag = self.latency = 0

    # Outcomes. Each brings the world up to date first, so that no rule reaches into the past.

    def fail_steps(
        self,
        text: str,
        times: int | None = None,
        reason: str = STEP_FAILURE.reason,
        message: str = STEP_FAILURE.message,
    ) -> None:
        """Steps whose name contains `text` fail when their time is up, those already running included."""
        with self._world.current():
            self._world.outcomes.step_failures.add(Failure(reason, message), times, text)

    def step_seconds(self, text: str, seconds: float) -> None:
        """Sets the duration of matching steps that have yet to start. The latest matching rule wins."""
        with self._world.current():
            self._world.outcomes.step_seconds.pop(text, None)
            self._world.outcomes.step_seconds[text] = seconds

    def fail_launches(
        self,
        times: int | None = None,
        code: str = LAUNCH_FAILURE.reason,
        message: str = LAUNCH_FAILURE.message,
    ) -> None:
        """The next launches are accepted, and die before they are ready."""
        with self._world.current():
            self._world.outcomes.launch_failures.add(Failure(code, message), times)

    def arrest_resizes(self, times: int | None = 1) -> None:
        with self._world.current():
            self._world.outcomes.arrested_resizes.add(True, times)

    def fail_reconfigurations(self, times: int | None = 1) -> None:
        with self._world.current():
            self._world.outcomes.failed_reconfigurations.add(True, times)

    def kill(self, cluster_id: str) -> None:
        """The master is lost, protected or not."""
        with self._world.current():
            self._account.job_flow(cluster_id).fail(Failure("INSTANCE_FAILURE", "The master node was terminated."))

    def scale(self, cluster_id: str, role: str, count: int) -> None:
        """Resizes a group or fleet of this role as a scaling policy would. A fleet keeps its Spot share."""
        with self._world.current():
            cluster = self._account.job_flow(cluster_id)
            pool = next((pool for pool in cluster.pools.values() if pool.role == role.upper()), None)
            if pool is None or not cluster.is_up:
                raise ValueError(f"{cluster!r} has no running {role} group or fleet")
            spot = count * pool.requested.spot // max(sum(pool.requested), 1)
            cluster.resize(pool, Capacity(count - spot, spot), may_fail=False)


def _known(operation: str) -> str:
    if operation != "*" and operation not in OPERATIONS:
        raise ValueError(f"unknown operation {operation!r}: use '*' or one of {', '.join(OPERATIONS)}")
    return operation
